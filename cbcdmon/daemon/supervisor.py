"""Runs a worker for each stream that this machine should watch. The API's view of the daemon."""

import asyncio
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from cbcdmon import events
from cbcdmon.config import Config, StreamConfig
from cbcdmon.daemon.evidence import EvidenceLimits
from cbcdmon.daemon.feeds import check_feeds, terms_of
from cbcdmon.daemon.logs import Redactor
from cbcdmon.daemon.messages import Job
from cbcdmon.daemon.metrics import Metrics, StreamMetrics
from cbcdmon.daemon.publisher import Publisher
from cbcdmon.daemon.recorder import Recorder
from cbcdmon.daemon.roster import Entry, Roster
from cbcdmon.daemon.runner import StreamRunner, Surroundings
from cbcdmon.daemon.status import StreamStatus
from cbcdmon.errors import InputError, UsageError
from cbcdmon.library.store import Library
from cbcdmon.media.urls import redact

# No exception reports a broker outage, so the daemon is unhealthy once an event has waited so long.
MAX_OUTBOX_AGE_S = 60.0
# Another node's stream counts as up while it was last seen examining this recently.
PRESENCE_S = 15.0


class Supervisor:
    """Its methods belong to the event loop's thread. `registry` and `library` serve any thread."""

    def __init__(
        self,
        config: Config,
        library: Library,
        live: Library | None,
        roster: Roster,
        recorder: Recorder,
        publisher: Publisher,
        redactor: Redactor,
    ) -> None:
        self.config, self.library = config, library
        self._live = live
        self.ready = False
        self.metrics = Metrics({"state": config.state, "library": config.library})
        self.metrics.references.set_function(library.count)
        self.registry = self.metrics.registry
        self._roster, self._recorder, self._publisher = roster, recorder, publisher
        self._runners: dict[str, StreamRunner] = {}
        self._aligning = asyncio.Lock()
        self._closed = False
        self._around = Surroundings(
            recorder=recorder,
            redactor=redactor,
            node=config.node,
            job_for=self._job_for,
            max_retry_s=lambda: self.config.sources.max_retry_seconds,
            share=roster.share,
            after_worker=library.release_stale_readers,
        )

    def streams(self) -> list[StreamStatus]:
        """In a cluster, those of all nodes."""
        return [self._status(entry) for _, entry in sorted(self._roster.entries().items())]

    def health(self) -> list[str]:
        """What is wrong with the daemon itself. A stream that is down is not."""
        problems = [self._recorder.problem] if self._recorder.problem else []
        if (age_s := self._publisher.oldest_age_s()) > MAX_OUTBOX_AGE_S:
            cause = self._publisher.error or "the receiver does not answer"
            problems.append(f"an event has waited {age_s:.0f} s for delivery: {cause}")
        return [self._around.redactor.clean(text) for text in problems + self._roster.problems()]

    async def changed(self) -> None:
        """Returns when the journal next gains events."""
        await self._recorder.changed()

    async def add_stream(self, stream: StreamConfig) -> None:
        entries = self._roster.entries()
        if stream.id in entries:
            raise InputError(f"there is already a stream with the id {stream.id!r}")
        if len(entries) >= self._roster.capacity():
            raise InputError(f"the limit of {self._roster.capacity()} streams is reached")
        try:
            check_feeds([stream], self.library)
        except UsageError as error:
            raise InputError(str(error)) from None
        with _storing():
            self._roster.add(stream)
        await self.align()

    async def remove_stream(self, stream_id: str) -> None:
        entry = self._roster.entries().get(stream_id)
        if entry is None:
            raise InputError(f"there is no stream with the id {stream_id!r}")
        if entry.origin == "config":
            raise InputError(f"{stream_id!r} is in the configuration file; remove it there")
        with _storing():
            self._roster.remove(stream_id)
        await self.align()

    async def reconfigure(self, config: Config) -> None:
        check_feeds(config.streams, self.library)
        self.config = config
        self._roster.configure(config)
        await self.align()

    async def follow_roster(self) -> None:
        while True:
            await self._roster.changed.wait()
            self._roster.changed.clear()
            await self.align()

    async def align(self) -> None:
        """Stops and starts runners to match the roster. Unchanged streams are not touched."""
        async with self._aligning:
            entries = self._roster.entries()
            await asyncio.gather(*(self._retire(name, entries.get(name)) for name in self._runners))
            if self._closed:
                return
            self._around.redactor.learn(self.config, [e.stream for e in entries.values()])
            for name, entry in entries.items():
                if name in self._runners:
                    self._runners[name].epoch = entry.epoch
                elif entry.is_ours:
                    metrics = StreamMetrics(self.metrics, name)
                    self._runners[name] = StreamRunner(
                        entry.stream, self._new_status(entry), entry.epoch, metrics, self._around
                    )

    async def close(self) -> None:
        self._closed, self.ready = True, False
        await asyncio.gather(*(runner.stop(events.SHUTDOWN) for runner in self._runners.values()))

    async def _retire(self, name: str, entry: Entry | None) -> None:
        runner = self._runners[name]
        if entry and entry.is_ours and entry.stream == runner.stream:
            return
        if entry is None:
            await runner.stop(events.STREAM_REMOVED)
        else:
            await runner.stop(events.RECONFIGURED if entry.is_ours else events.MOVED)
        del self._runners[name]
        if not (entry and entry.is_ours):
            self.metrics.forget(name)

    def _status(self, entry: Entry) -> StreamStatus:
        if runner := self._runners.get(entry.stream.id):
            return replace(runner.status, origin=entry.origin, lag_seconds=runner.lag_s())
        status = replace(self._new_status(entry), node=None)
        last = self._recorder.journal.last_watched(entry.stream.id)
        if last is None or entry.is_ours:
            return status
        if last.reason is None and time.time() - last.seen_at < PRESENCE_S:
            return replace(status, state="up", since=last.started_at, node=last.node)
        reason = last.reason or events.NODE_LOST
        return replace(status, state="down", since=last.ended_at, error=reason, node=last.node)

    def _new_status(self, entry: Entry) -> StreamStatus:
        stream, node = entry.stream, self._around.node
        url = redact(stream.url)
        return StreamStatus(
            stream.id, url, entry.origin, stream.role, "connecting", time.time(), node=node
        )

    def _job_for(self, stream: StreamConfig, connection: str) -> Job:
        config, kept = self.config, self.config.evidence
        limits = EvidenceLimits(int(kept.max_gb * 1e9), kept.lead_seconds, kept.max_clip_seconds)
        return Job(
            stream=stream.id,
            connection=connection,
            url=stream.url,
            options=stream.source_options(config.sources),
            library=config.library,
            live=self._live.path if self._live else None,
            state=config.state,
            stall_s=config.sources.stall_seconds,
            evidence=limits if kept.enabled else None,
            feed=terms_of(stream),
            in_cluster=config.cluster is not None,
        )


@contextmanager
def _storing() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(f"the change cannot be stored: {error}") from None
