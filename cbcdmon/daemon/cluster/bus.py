"""The cluster's topics, and reading them from where a node left off."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import NoError, TopicAlreadyExistsError, for_code

from cbcdmon.config import MAX_WINDOW_MINUTES, ClusterConfig, KafkaConfig
from cbcdmon.daemon import kafka

OFFSETS_SCHEMA = """
CREATE TABLE offsets (topic TEXT, partition INTEGER, next INTEGER, PRIMARY KEY (topic, partition))
"""
YEAR_MS = str(365 * 86_400_000)
# A node that is away for longer than a tombstone lives would keep what was deleted.
_COMPACTED = {"cleanup.policy": "compact", "delete.retention.ms": YEAR_MS}
TOPICS = {
    "streams": _COMPACTED,
    "references": _COMPACTED,
    "live": {"retention.ms": str(MAX_WINDOW_MINUTES * 60_000), "segment.ms": "600000"},
    "coverage": {
        "cleanup.policy": "compact,delete",
        "retention.ms": YEAR_MS,
        "segment.ms": "3600000",
    },
}
PROBE_EVERY_S = 3.0
# More than this would keep the event loop from other work for too long.
MAX_RECORDS = 200


class Bus:
    def __init__(self, config: KafkaConfig, cluster: ClusterConfig) -> None:
        self.cluster = cluster
        self.alerts = config.topic
        self.options = kafka.client_options(config)
        self._heard_at_s = time.monotonic()
        self._stopping: set[asyncio.Task[None]] = set()

    def topic(self, kind: str) -> str:
        return f"{self.cluster.name}.{kind}"

    def silence_s(self) -> float:
        """How long ago the broker last answered."""
        return time.monotonic() - self._heard_at_s

    async def create_topics(self) -> None:
        """Only those that are missing, with the broker's default replication."""
        wanted = {self.topic(kind): settings for kind, settings in TOPICS.items()}
        wanted[self.alerts] = {}
        admin = AIOKafkaAdminClient(**self.options)
        try:
            await admin.start()
            self._heard_at_s = time.monotonic()
            for name in wanted.keys() - set(await admin.list_topics()):
                topic = NewTopic(name, 1, 1, topic_configs=wanted[name])
                topic.replication_factor = -1  # The constructor refuses "the broker's default".
                ((_, code, *message),) = (await admin.create_topics([topic])).topic_errors
                if for_code(code) not in (NoError, TopicAlreadyExistsError):
                    raise for_code(code)(f"cannot create the topic {name}: {message}")
        finally:
            await admin.close()

    @asynccontextmanager
    async def consuming(self, **more: Any) -> AsyncIterator[AIOKafkaConsumer]:
        options = self.options | more
        consumer = AIOKafkaConsumer(
            **options, enable_auto_commit=False, auto_offset_reset="earliest"
        )
        try:
            await consumer.start()
            yield consumer
        finally:
            # In mid-rebalance `stop` takes long, so it may finish in the background.
            stopping = asyncio.create_task(_stop(consumer))
            self._stopping.add(stopping)
            stopping.add_done_callback(self._stopping.discard)
            await asyncio.wait([stopping], timeout=2 * kafka.STOP_TIMEOUT_S)

    async def follow(
        self,
        topics: list[str],
        store: sqlite3.Connection,
        apply: Callable[[list[ConsumerRecord]], Awaitable[None]],
        caught_up: asyncio.Event,
    ) -> None:
        """Applies every record at least once. `store` remembers how far that has come."""
        async with self.consuming() as consumer:
            partitions = await _partitions(consumer, topics)
            consumer.assign(partitions)
            for topic, number, offset in store.execute("SELECT * FROM offsets").fetchall():
                if TopicPartition(topic, number) in partitions:
                    consumer.seek(TopicPartition(topic, number), offset)
            ends, probed_at_s = {}, -PROBE_EVERY_S
            while True:
                if time.monotonic() - probed_at_s > PROBE_EVERY_S:
                    # Fetching hides an outage, whereas this raises.
                    ends = await consumer.end_offsets(partitions)
                    probed_at_s = self._heard_at_s = time.monotonic()
                if not caught_up.is_set() and all(
                    [await consumer.position(p) >= ends[p] for p in partitions]
                ):
                    caught_up.set()
                batches = await consumer.getmany(timeout_ms=1000, max_records=MAX_RECORDS)
                for partition, records in batches.items():
                    await apply(records)
                    with store:
                        position = (*partition, records[-1].offset + 1)
                        store.execute("REPLACE INTO offsets VALUES (?, ?, ?)", position)


async def _stop(consumer: AIOKafkaConsumer) -> None:
    # During an outage, `stop` lets the cancellation of its own fetches escape, and stops short.
    with suppress(Exception, asyncio.CancelledError):
        await consumer.stop()
    await consumer._client.close()


async def _partitions(consumer: AIOKafkaConsumer, topics: list[str]) -> list[TopicPartition]:
    # The public `topics()` returns the names alone and does not keep what it fetched.
    metadata = await consumer._client.fetch_all_metadata()
    found = {topic: metadata.partitions_for_topic(topic) for topic in topics}
    if missing := [topic for topic, numbers in found.items() if not numbers]:
        raise LookupError(f"the topic {missing[0]} does not exist yet")
    return [TopicPartition(topic, number) for topic, numbers in found.items() for number in numbers]
