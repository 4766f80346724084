"""Carries live references from the node that records each to all the others."""

import asyncio
import json
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Mapping

import structlog
from aiokafka import AIOKafkaProducer, ConsumerRecord

from cbcdmon.daemon import kafka
from cbcdmon.daemon.cluster.bus import Bus
from cbcdmon.daemon.feeds import terms_of
from cbcdmon.daemon.messages import Recorded
from cbcdmon.daemon.roster import Entry
from cbcdmon.daemon.tasks import store_feed_part
from cbcdmon.engine.live_feed import Part
from cbcdmon.library.record import Record
from cbcdmon.library.store import Library

# Parts of 2 s that wait out a broker outage. Beyond this the oldest go, and other nodes lack them.
MAX_WAITING = 1000
MAX_PART_BYTES = 900_000

log = structlog.get_logger()


class Parts:
    def __init__(
        self,
        bus: Bus,
        store: sqlite3.Connection,
        node: str,
        live: Library,
        entries: Callable[[], Mapping[str, Entry]],
    ) -> None:
        self._bus, self._store, self._live, self._entries = bus, store, live, entries
        self._node = node
        self._waiting: deque[tuple[str, int, Recorded]] = deque(maxlen=MAX_WAITING)
        self._offered = asyncio.Event()
        self._newest_epochs: dict[str, int] = {}
        if not live.count():
            with store:
                store.execute("DELETE FROM offsets WHERE topic = ?", (bus.topic("live"),))

    def offer(self, stream: str, epoch: int, recorded: Recorded) -> None:
        if len(recorded.record) > MAX_PART_BYTES:
            log.warning("a part of a live reference is too large to share", stream=stream)
            return
        self._newest_epochs[stream] = max(epoch, self._newest_epochs.get(stream, 0))
        self._waiting.append((stream, epoch, recorded))
        self._offered.set()

    async def publish(self, producer: AIOKafkaProducer) -> None:
        while True:
            while self._waiting:
                stream, epoch, recorded = first = self._waiting[0]
                about = {
                    "node": self._node,
                    "epoch": epoch,
                    "started_unix_s": recorded.started_unix_s,
                }
                headers = [("cbcdmon", json.dumps(about).encode())]
                topic = self._bus.topic("live")
                await kafka.send(producer, topic, stream, recorded.record, headers=headers)
                if self._waiting[0] is first:
                    self._waiting.popleft()
            self._offered.clear()
            await self._offered.wait()

    async def follow(self) -> None:
        await self._bus.follow([self._bus.topic("live")], self._store, self._apply, asyncio.Event())

    async def _apply(self, records: list[ConsumerRecord]) -> None:
        entries = self._entries()
        self._newest_epochs = {k: v for k, v in self._newest_epochs.items() if k in entries}
        for record in records:
            try:
                await self._store_part(record, entries.get(record.key.decode()))
            except Exception as error:  # A feed goes on: waiting for one part would lose the rest.
                log.warning("skipping a part of a live reference", error=repr(error))

    async def _store_part(self, record: ConsumerRecord, entry: Entry | None) -> None:
        if entry is None or not (terms := terms_of(entry.stream)):
            return
        name, about = entry.stream.id, json.loads(dict(record.headers)["cbcdmon"])
        # What a former owner sends late must not be taken for yet another connection.
        is_stale = about["epoch"] < self._newest_epochs.get(name, 0)
        if (
            is_stale
            or about["node"] == self._node
            or time.time() - record.timestamp / 1000 > terms.window_s
        ):
            return
        self._newest_epochs[name] = about["epoch"]

        def store() -> None:
            part = Part(name, about["started_unix_s"], Record.from_bytes(record.value))
            store_feed_part(self._live, part, terms)

        await asyncio.to_thread(store)
