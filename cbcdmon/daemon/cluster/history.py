"""Copies every node's events and coverage into this node's journal, so that any can report."""

import asyncio
import json
import sqlite3
import time
from dataclasses import asdict

import structlog
from aiokafka import AIOKafkaProducer, ConsumerRecord

from cbcdmon.daemon import kafka
from cbcdmon.daemon.cluster.bus import Bus
from cbcdmon.daemon.journal import Watched
from cbcdmon.daemon.recorder import Recorder
from cbcdmon.events import SCHEMA

# Raising this saves writes on every node, and adds as much to the recorded gap of a dead node.
PUBLISH_EVERY_S = 2.0
# Longer than a period can wait in memory between being stamped and being committed.
OVERLAP_S = 2.0
MARK_SCHEMA = "CREATE TABLE coverage_sent (seen_at REAL); INSERT INTO coverage_sent VALUES (0)"
_MALFORMED = (ValueError, TypeError, LookupError, sqlite3.IntegrityError, sqlite3.ProgrammingError)


class History:
    def __init__(self, bus: Bus, store: sqlite3.Connection, node: str, recorder: Recorder) -> None:
        self._bus, self._store, self._node, self._recorder = bus, store, node, recorder
        self._published_at = 0.0
        self.caught_up = asyncio.Event()

    async def follow(self) -> None:
        topics = [self._bus.alerts, self._bus.topic("coverage")]
        await self._bus.follow(topics, self._store, self._apply, self.caught_up)

    async def publish(self, producer: AIOKafkaProducer, *, now: bool = False) -> None:
        started_at = time.time()
        if self._recorder.problem or (
            started_at - self._published_at < PUBLISH_EVERY_S and not now
        ):
            return
        (sent_at,) = self._store.execute("SELECT seen_at FROM coverage_sent").fetchone()
        periods = self._recorder.journal.watched_since(self._node, sent_at - OVERLAP_S)
        topic = self._bus.topic("coverage")
        for period in periods:
            value = json.dumps({"schema": SCHEMA, "period": asdict(period)}).encode()
            await kafka.send(producer, topic, period.connection, value)
        self._published_at = started_at
        if periods:
            with self._store:
                self._store.execute("UPDATE coverage_sent SET seen_at = ?", (started_at,))

    async def _apply(self, records: list[ConsumerRecord]) -> None:
        try:
            self._write(records)
        except _MALFORMED as error:
            if len(records) == 1:
                place = {"topic": records[0].topic, "offset": records[0].offset}
                structlog.get_logger().warning("skipping a record", **place, error=repr(error))
                return
            for record in records:
                await self._apply([record])

    def _write(self, records: list[ConsumerRecord]) -> None:
        values = [json.loads(record.value) for record in records]
        if any(value["schema"] != SCHEMA for value in values):
            raise ValueError("it is from a newer cbcdmon")
        if records[0].topic == self._bus.alerts:
            # Events without a node are from daemons that only share the topic.
            self._recorder.journal.write([e for e in values if "node" in e], local=False)
            self._recorder.notify()
        else:
            periods = [Watched(**value["period"]) for value in values]
            self._recorder.journal.write(periods=periods, local=False)
