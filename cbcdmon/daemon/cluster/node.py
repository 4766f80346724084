"""This machine as one node of a cluster. It is the supervisor's roster."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace

import structlog

from cbcdmon import events
from cbcdmon.config import MAX_STREAMS, Config, StreamConfig
from cbcdmon.daemon import kafka
from cbcdmon.daemon.cluster import definitions, history
from cbcdmon.daemon.cluster.bus import OFFSETS_SCHEMA, Bus
from cbcdmon.daemon.cluster.group import Group, Share
from cbcdmon.daemon.cluster.parts import Parts
from cbcdmon.daemon.cluster.plan import Member
from cbcdmon.daemon.cluster.references import References
from cbcdmon.daemon.database import open_for_writing
from cbcdmon.daemon.messages import Recorded
from cbcdmon.daemon.publisher import raise_if_cancelled
from cbcdmon.daemon.recorder import Recorder
from cbcdmon.daemon.roster import Entry
from cbcdmon.library.store import Library

FORMAT = 1
SCHEMA = f"""{OFFSETS_SCHEMA}; {definitions.SCHEMA}; {history.MARK_SCHEMA};
CREATE TABLE share (stream TEXT PRIMARY KEY, epoch INTEGER NOT NULL)"""
TICK_S = 0.5
RETRY_S = 1.0
# After this long without the broker, a node goes by what it last knew.
ALONE_S = 10.0
# How long a former owner has to end a detection itself, with the true end, before we do.
HANDOVER_S = 5.0

log = structlog.get_logger()


class Node:
    def __init__(
        self, config: Config, library: Library, live: Library | None, recorder: Recorder
    ) -> None:
        assert config.kafka and config.cluster and config.node  # noqa: PT018
        self.changed = asyncio.Event()
        self._config, self._name, self._recorder = config, config.node, recorder
        self._bus = bus = Bus(config.kafka, config.cluster)
        path = config.state / f"{config.cluster.name}.cluster.sqlite"
        self._store = open_for_writing(path, SCHEMA, FORMAT)
        self._definitions = definitions.Definitions(bus, self._store, self._name, self.changed.set)
        self._history = history.History(bus, self._store, self._name, recorder)
        self._references = References(bus, library)
        self._parts = live and Parts(bus, self._store, self._name, live, self.entries)
        self._share: Share | None = None
        self._epochs: dict[str, int] = {}
        self._orphans: dict[str, float] = {}
        self._errors: dict[str, tuple[float, str]] = {}
        self._started_at = events.format_unix(time.time())
        self.configure(config)

    def entries(self) -> Mapping[str, Entry]:
        return {
            name: replace(entry, is_ours=name in self._epochs, epoch=self._epochs.get(name))
            for name, entry in self._definitions.entries().items()
        }

    def capacity(self) -> int:
        return MAX_STREAMS

    def configure(self, config: Config) -> None:
        self._config = config
        self._definitions.declare_file(config.streams)

    def add(self, stream: StreamConfig) -> None:
        self._definitions.add(stream)

    def remove(self, stream_id: str) -> None:
        self._definitions.remove(stream_id)

    def share(self, stream: str, epoch: int, recorded: Recorded) -> None:
        if self._parts:
            self._parts.offer(stream, epoch, recorded)

    def problems(self) -> list[str]:
        if self._bus.silence_s() > ALONE_S:
            return ["the broker does not answer; this node keeps the streams that it had"]
        if self._definitions.has_wrong_secret():
            return ["cluster.secret differs from the other nodes'"]
        recent_s = time.monotonic() - 5 * RETRY_S
        problems = [f"{duty}: {text}" for duty, (at, text) in self._errors.items() if at > recent_s]
        if self._share is None:
            problems.append("this node is catching up, and has not joined the cluster yet")
        elif self._share.has_namesake:
            problems.append(f"another node is also named {self._name!r}")
        elif self._share.unwatched:
            problems.append(f"no node has room for {self._share.unwatched} of the streams")
        return problems

    async def run(self) -> None:
        with closing(self._store), closing(self._references.store):
            async with asyncio.TaskGroup() as duties:
                duties.create_task(self._persist("upkeep", self._keep_up))
                await self._persist("topics", self._bus.create_topics)
                duties.create_task(self._persist("streams", self._definitions.follow))
                duties.create_task(self._persist("history", self._history.follow))
                await self._definitions.caught_up.wait()
                while self._definitions.has_wrong_secret():  # noqa: ASYNC110
                    await asyncio.sleep(RETRY_S)
                duties.create_task(self._persist("references", self._references.follow))
                duties.create_task(self._persist("publishing", self._publish))
                duties.create_task(self._persist("sharing references", self._publish_references))
                if self._parts:
                    duties.create_task(self._persist("live references", self._parts.follow))
                    duties.create_task(self._persist("sharing feeds", self._publish_parts))
                # With half a library, a node would report airings as absent.
                await self._references.caught_up.wait()
                await self._history.caught_up.wait()
                group = Group(
                    self._bus, self._member, lambda: list(self.entries()), self._take_share
                )
                await self._persist("group", group.attend)

    async def _persist(self, duty: str, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await work()
            except (Exception, asyncio.CancelledError) as error:
                raise_if_cancelled()
                text = str(error) or type(error).__name__
                if self._errors.get(duty, (0, ""))[1] != text:
                    log.warning("a cluster duty failed; retrying", duty=duty, error=text)
                self._errors[duty] = (time.monotonic(), text)
            await asyncio.sleep(RETRY_S)

    async def _publish(self) -> None:
        self._definitions.declare_file(self._config.streams)
        async with kafka.producing(self._bus.options) as producer:
            try:
                while True:
                    await self._definitions.publish(producer)
                    await self._history.publish(producer)
                    await asyncio.sleep(TICK_S)
            except asyncio.CancelledError:
                with suppress(Exception):
                    last_word = self._history.publish(producer, now=True)
                    await asyncio.wait_for(last_word, kafka.STOP_TIMEOUT_S)
                raise

    async def _publish_references(self) -> None:
        async with kafka.producing(self._bus.options) as producer:
            while True:
                await self._references.publish(producer)
                await asyncio.sleep(TICK_S)

    async def _publish_parts(self) -> None:
        async with kafka.producing(self._bus.options) as producer:
            if self._parts:
                await self._parts.publish(producer)

    async def _keep_up(self) -> None:
        while True:
            if self._bus.silence_s() > ALONE_S:
                self._go_it_alone()
            elif self._share:
                self._end_orphans()
            await asyncio.sleep(TICK_S)

    def _member(self) -> Member:
        return Member(self._name, self._config.sources.max_streams, self._epochs)

    def _take_share(self, share: Share) -> None:
        log.info("streams dealt", nodes=share.nodes, ours=len(share.epochs))
        self._share, self._epochs = share, share.epochs
        self.changed.set()
        with suppress(sqlite3.Error), self._store:
            self._store.execute("DELETE FROM share")
            self._store.executemany("INSERT INTO share VALUES (?, ?)", share.epochs.items())

    def _go_it_alone(self) -> None:
        """Watching a stream twice is better than not at all."""
        remembered = {} if self._share else dict(self._store.execute("SELECT * FROM share"))
        epochs = dict.fromkeys(self._definitions.unsent(), 0) | remembered | self._epochs
        epochs = dict(list(epochs.items())[-self._config.sources.max_streams :])
        if len(epochs) > len(self._epochs):
            log.warning("watching streams without the broker's word", ours=len(epochs))
            self._epochs = epochs
            self.changed.set()

    def _end_orphans(self) -> None:
        """Ends what a former owner of our streams left open."""
        now_s, orphans = time.monotonic(), {}
        unfinished = self._recorder.journal.open_detections()
        defined = self._definitions.entries() if unfinished else {}
        for last in unfinished:
            epoch = self._epochs.get(last["stream"])
            if last.get("node") == self._name:
                is_orphan = last["emitted_at"] < self._started_at
            else:
                superseded = epoch is not None and epoch > last.get("epoch", 0)
                is_orphan = superseded or last["stream"] not in defined
            if not is_orphan:
                continue
            orphans[last["id"]] = self._orphans.get(last["id"], now_s)
            if now_s - orphans[last["id"]] > HANDOVER_S and not self._recorder.problem:
                stamp = {"node": self._name, "epoch": epoch or last.get("epoch", 0)}
                self._recorder.end([last], events.NODE_LOST, stamp)
        self._orphans = orphans
