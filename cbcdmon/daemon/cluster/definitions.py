"""The cluster's streams: a compacted topic, mirrored on disk so that it outlasts an outage.

A key is `api/STREAM` or `config:NODE/STREAM`, and a stream exists while any key declares it.
Values are encrypted and authenticated, as URLs and headers hold credentials.
"""

import asyncio
import base64
import hashlib
import sqlite3
from collections.abc import Callable, Iterable

from aiokafka import AIOKafkaProducer, ConsumerRecord
from cryptography.fernet import Fernet, InvalidToken

from cbcdmon.config import StreamConfig
from cbcdmon.daemon import kafka
from cbcdmon.daemon.cluster.bus import Bus
from cbcdmon.daemon.roster import Entry, parse_stream

SCHEMA = "CREATE TABLE declarations (key TEXT PRIMARY KEY, token BLOB, unsent INTEGER NOT NULL)"


class Definitions:
    def __init__(
        self, bus: Bus, store: sqlite3.Connection, node: str, on_change: Callable[[], None]
    ) -> None:
        self._bus, self._store, self._on_change = bus, store, on_change
        self._ours = f"config:{node}/"
        salt = f"cbcdmon/{bus.cluster.name}".encode()
        key = hashlib.scrypt(bus.cluster.secret.encode(), salt=salt, n=2**14, r=8, p=1, dklen=32)
        self._cipher = Fernet(base64.urlsafe_b64encode(key))
        self._declared: dict[str, StreamConfig | None] = {}
        self.caught_up = asyncio.Event()
        for name, token in store.execute("SELECT key, token FROM declarations"):
            self._note(name, token)

    def entries(self) -> dict[str, Entry]:
        """A file's declaration wins over the API's, and the last node by name over the others."""
        return {
            stream.id: Entry(stream, "api" if key.startswith("api/") else "config", is_ours=False)
            for key, stream in sorted(self._declared.items())
            if stream
        }

    def unsent(self) -> list[str]:
        """The ids of streams that only this node knows of."""
        streams = (self._declared.get(key) for key, _ in self._unsent_rows())
        return [stream.id for stream in streams if stream]

    def has_wrong_secret(self) -> bool:
        unsent = {key for key, _ in self._unsent_rows()}
        shared = [stream for key, stream in self._declared.items() if key not in unsent]
        return bool(shared) and not any(shared)

    def declare_file(self, streams: Iterable[StreamConfig]) -> None:
        wanted = {self._ours + stream.id: stream for stream in streams}
        for key in {key for key in self._declared if key.startswith(self._ours)} | set(wanted):
            if self._declared.get(key) != wanted.get(key):
                self._declare(key, wanted.get(key))

    def add(self, stream: StreamConfig) -> None:
        self._declare(f"api/{stream.id}", stream)

    def remove(self, stream_id: str) -> None:
        self._declare(f"api/{stream_id}", None)

    async def follow(self) -> None:
        topics = [self._bus.topic("streams")]
        await self._bus.follow(topics, self._store, self._apply, self.caught_up)

    async def publish(self, producer: AIOKafkaProducer) -> None:
        for key, token in self._unsent_rows():
            await kafka.send(producer, self._bus.topic("streams"), key, token)
            with self._store:
                self._store.execute(
                    "UPDATE declarations SET unsent = 0 WHERE key = ? AND token IS ?", (key, token)
                )

    async def _apply(self, records: list[ConsumerRecord]) -> None:
        # An unsent change will land after these records, so it is the one that counts.
        unsent = {key for key, _ in self._unsent_rows()}
        changes = {r.key.decode(errors="replace"): r.value for r in records if r.key}
        self._keep({key: token for key, token in changes.items() if key not in unsent}, False)

    def _declare(self, key: str, stream: StreamConfig | None) -> None:
        text = stream.model_dump_json(exclude_defaults=True) if stream else None
        self._keep({key: self._cipher.encrypt(text.encode()) if text else None}, True)

    def _keep(self, tokens: dict[str, bytes | None], unsent: bool) -> None:
        with self._store:
            rows = [(key, token, unsent) for key, token in tokens.items()]
            self._store.executemany("REPLACE INTO declarations VALUES (?, ?, ?)", rows)
            self._store.execute("DELETE FROM declarations WHERE token IS NULL AND NOT unsent")
        for key, token in tokens.items():
            self._note(key, token)
        self._on_change()

    def _note(self, key: str, token: bytes | None) -> None:
        if token is None:
            self._declared.pop(key, None)
            return
        try:
            self._declared[key] = parse_stream(self._cipher.decrypt(token))
        except InvalidToken:
            self._declared[key] = None

    def _unsent_rows(self) -> list[tuple[str, bytes | None]]:
        return self._store.execute("SELECT key, token FROM declarations WHERE unsent").fetchall()
