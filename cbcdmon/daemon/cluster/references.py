"""Keeps the library equal to a compacted topic, in both directions.

A reference is its record in chunks, then a head that names them. Whatever changes the library (the
API, or `cbcdmon add` beside the daemon) is noticed by comparing it with what was last exchanged.
That memory lies in the library's folder, so that a lost library is fetched again instead of being
taken for the removal of everything.
"""

import asyncio
import hashlib
import json
import time

import structlog
from aiokafka import AIOKafkaProducer, ConsumerRecord
from pydantic import BaseModel

from cbcdmon.daemon import kafka
from cbcdmon.daemon.cluster.bus import OFFSETS_SCHEMA, Bus
from cbcdmon.daemon.database import open_for_writing
from cbcdmon.errors import UsageError
from cbcdmon.library.catalogue import Policy, Reference
from cbcdmon.library.record import Record
from cbcdmon.library.store import Library

FORMAT = 1
# Half of the size that brokers accept by default.
CHUNK_BYTES = 500_000
ORPHAN_CHUNK_S = 86_400
SCHEMA = f"""{OFFSETS_SCHEMA};
CREATE TABLE heads (id TEXT PRIMARY KEY, head TEXT NOT NULL);
CREATE TABLE chunks (key TEXT PRIMARY KEY, received_at REAL NOT NULL, data BLOB NOT NULL)
"""

log = structlog.get_logger()


class Head(BaseModel):
    format: int = FORMAT
    id: str
    profile: str
    recipe: str
    digest: str
    metadata: dict[str, str]
    policy: Policy
    sha256: str
    chunks: int

    def describes(self, reference: "Reference | Head | None") -> bool:
        return reference is not None and (self.digest, self.metadata, self.policy) == (
            reference.digest,
            reference.metadata,
            reference.policy,
        )

    def chunk_keys(self) -> list[str]:
        return [json.dumps([self.id, self.sha256, number]) for number in range(self.chunks)]


class References:
    def __init__(self, bus: Bus, library: Library) -> None:
        self._bus, self._library, self._topic = bus, library, bus.topic("references")
        self.store = open_for_writing(library.path / f"{self._topic}.sqlite", SCHEMA, FORMAT)
        if not library.count():
            self.store.executescript("DELETE FROM heads; DELETE FROM offsets; DELETE FROM chunks")
        rows = self.store.execute("SELECT id, head FROM heads")
        self._heads = {name: Head.model_validate_json(text) for name, text in rows}
        self._turn = asyncio.Lock()
        self._compared_version: int | None = None
        self.caught_up = asyncio.Event()

    async def follow(self) -> None:
        await self._bus.follow([self._topic], self.store, self._apply, self.caught_up)

    async def publish(self, producer: AIOKafkaProducer) -> None:
        version = self._library.version()
        if not self.caught_up.is_set() or version == self._compared_version:
            return
        async with self._turn:
            everything = await asyncio.to_thread(self._library.references)
            local = {r.id: r for r in everything if r.epoch is None}  # Files, not live feeds.
            for name in sorted(local.keys() | self._heads.keys()):
                old = self._heads.get(name)
                if not (old and old.describes(local.get(name))):
                    await self._publish_one(producer, name, local.get(name), old)
        self._compared_version = version

    async def _publish_one(
        self, producer: AIOKafkaProducer, name: str, reference: Reference | None, old: Head | None
    ) -> None:
        head = None
        if reference:
            head, data = await asyncio.to_thread(self._pack, reference)
            for number, key in enumerate(head.chunk_keys()):
                chunk = data[number * CHUNK_BYTES : (number + 1) * CHUNK_BYTES]
                await kafka.send(producer, self._topic, key, chunk)
        value = head.model_dump_json().encode() if head else None
        await kafka.send(producer, self._topic, json.dumps([name]), value)
        if old and not (head and head.sha256 == old.sha256):
            for key in old.chunk_keys():
                await kafka.send(producer, self._topic, key, None)
        self._remember(name, head)

    def _pack(self, reference: Reference) -> tuple[Head, bytes]:
        data = self._library.export(reference.id).to_bytes()
        head = Head(
            id=reference.id,
            profile=self._library.profile,
            recipe=self._library.recipe_digest,
            digest=reference.digest,
            metadata=dict(reference.metadata),
            policy=reference.policy,
            sha256=hashlib.sha256(data).hexdigest(),
            chunks=-(-len(data) // CHUNK_BYTES),
        )
        return head, data

    async def _apply(self, records: list[ConsumerRecord]) -> None:
        for record in records:
            try:
                name, *chunk = json.loads(record.key)
                head = None if chunk or not record.value else _parse_head(record.value)
            except (ValueError, TypeError):
                log.warning("skipping a record", topic=self._topic, offset=record.offset)
                continue
            if chunk:
                self._hold(record.key.decode(), record.value)
            else:
                async with self._turn:
                    await self._apply_head(str(name), head)

    def _hold(self, key: str, data: bytes | None) -> None:
        now = time.time()
        with self.store:
            self.store.execute(
                "DELETE FROM chunks WHERE key = ? OR received_at < ?", (key, now - ORPHAN_CHUNK_S)
            )
            if data:
                self.store.execute("INSERT INTO chunks VALUES (?, ?, ?)", (key, now, data))

    async def _apply_head(self, name: str, head: Head | None) -> None:
        library, known, local = self._library, self._heads.get(name), self._library.get(name)
        if head and head.recipe != library.recipe_digest:
            raise UsageError(
                f"this library's profile or vocabulary is not the cluster's ({head.profile!r})"
            )
        if known and not known.describes(local):
            pass  # A local change is still to be published. It lands later, so it wins.
        elif head is None:
            if known:
                await asyncio.to_thread(library.remove, name)
        elif local and local.digest == head.digest:
            if not head.describes(local):
                await asyncio.to_thread(library.edit, name, head.metadata, head.policy)
        elif data := self._assemble(head):
            if local and not known:
                log.warning("replacing a reference with the cluster's", reference=name)
            await asyncio.to_thread(
                lambda: library.add(name, Record.from_bytes(data), head.metadata, head.policy, True)
            )
        else:
            return  # Compaction took its chunks: a later head or a removal follows.
        self._remember(name, head)
        self._compared_version = None
        with self.store:
            used = [(key,) for key in head.chunk_keys()] if head else []
            self.store.executemany("DELETE FROM chunks WHERE key = ?", used)

    def _assemble(self, head: Head) -> bytes | None:
        data = b"".join(
            chunk
            for key in head.chunk_keys()
            for (chunk,) in self.store.execute("SELECT data FROM chunks WHERE key = ?", (key,))
        )
        return data if hashlib.sha256(data).hexdigest() == head.sha256 else None

    def _remember(self, name: str, head: Head | None) -> None:
        with self.store:
            self.store.execute("DELETE FROM heads WHERE id = ?", (name,))
            if head:
                self.store.execute(
                    "INSERT INTO heads VALUES (?, ?)", (name, head.model_dump_json())
                )
        self._heads.pop(name, None)
        if head:
            self._heads[name] = head


def _parse_head(value: bytes) -> Head:
    fields = dict(json.loads(value))
    if fields.get("format", FORMAT) > FORMAT:
        raise UsageError("a newer cbcdmon has written to the references topic; upgrade this node")
    return Head.model_validate(fields)
