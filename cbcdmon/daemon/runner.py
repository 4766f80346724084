"""Keeps one stream connected, and keeps its record straight when the connection is not."""

import asyncio
import random
import sqlite3
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import structlog

from cbcdmon import events
from cbcdmon.config import StreamConfig
from cbcdmon.daemon.journal import Watched
from cbcdmon.daemon.logs import Redactor
from cbcdmon.daemon.messages import HEARTBEAT_S, Down, Emit, Job, Message, Progress, Recorded, Up
from cbcdmon.daemon.metrics import StreamMetrics
from cbcdmon.daemon.process import WorkerProcess
from cbcdmon.daemon.recorder import Recorder
from cbcdmon.daemon.status import StreamStatus
from cbcdmon.events import Event

FIRST_RETRY_S = 0.25
# A connection that lasted this long was healthy, and the backoff starts again.
HEALTHY_S = 30.0
MAX_DETAIL = 500


@dataclass(frozen=True)
class Surroundings:
    """What runners need from the supervisor. The callables follow a reloaded configuration."""

    recorder: Recorder
    redactor: Redactor
    node: str | None
    job_for: Callable[[StreamConfig, str], Job]
    max_retry_s: Callable[[], float]
    share: Callable[[str, int, Recorded], None]
    after_worker: Callable[[], object]


class StreamRunner:
    def __init__(
        self,
        stream: StreamConfig,
        status: StreamStatus,
        epoch: int | None,
        metrics: StreamMetrics,
        around: Surroundings,
    ) -> None:
        self.stream, self.status, self.epoch = stream, status, epoch
        self._metrics, self._around, self._recorder = metrics, around, around.recorder
        self._log = structlog.get_logger().bind(stream=stream.id)
        self._stopping = asyncio.Event()
        self._worker: WorkerProcess | None = None
        self._connection = ""
        self._has_been_up = False
        self._period: Watched | None = None
        self._failure: str | None = None
        self._unfinished: dict[str, Event] = {}
        self._blind_since = time.time()
        metrics.lag.set_function(self.lag_s)
        self._task = asyncio.create_task(self._run())

    def lag_s(self) -> float:
        """A worker that has gone quiet is behind by at least its silence."""
        worker = self._worker
        if worker is None or self.status.state != "up":
            return 0.0
        return max(self.status.lag_seconds, time.monotonic() - worker.heard_at_s - 2 * HEARTBEAT_S)

    async def stop(self, reason: str) -> None:
        if not self._stopping.is_set():
            self._stopping.set()
            if self._worker:
                self._worker.stop(reason)
        await asyncio.shield(self._task)
        if self.status.state == "down" and reason != events.MOVED:
            with suppress(sqlite3.Error):
                self._recorder.journal.close_gaps(self.stream.id, time.time())

    async def _run(self) -> None:
        retry_s = FIRST_RETRY_S
        while not self._stopping.is_set():
            began_s = time.monotonic()
            try:
                await self._connect()
            except Exception:  # Such as a failing disk. The stream must still be tried again.
                self._log.exception("cannot record the end of a connection")
            lasted_s = time.monotonic() - began_s
            retry_s = FIRST_RETRY_S if lasted_s > HEALTHY_S else retry_s
            retry_s = min(retry_s, self._around.max_retry_s())
            # Time spent waiting for a silent source counts, so that a UDP port is hardly ever shut.
            pause_s = retry_s * random.uniform(0.75, 1) - lasted_s
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), max(pause_s, 0.01))
                return
            retry_s *= 2
            self._metrics.reconnects.inc()
            self.status = replace(self.status, reconnects=self.status.reconnects + 1)

    async def _connect(self) -> None:
        self._connection = uuid.uuid4().hex
        job = self._around.job_for(self.stream, self._connection)
        # Playing a recording or a frozen playlist again would repeat its alerts.
        options = replace(job.options, live_only=self._has_been_up)
        self._worker = WorkerProcess(replace(job, options=options))
        try:
            down = await self._worker.run(self._on_message)
        except Exception as error:
            self._log.exception("cannot run a worker")
            down = Down(events.WORKER_DIED, f"cannot run a worker: {error}")
        self._worker = None
        self._on_down(down)
        self._around.after_worker()

    def _on_message(self, message: Message) -> None:
        match message:
            case Up():
                self._on_up(message)
            case Progress():
                self._on_progress(message)
            case Emit(event):
                self._emit(event)
            case Recorded():
                self._around.share(self.stream.id, self.epoch or 0, message)

    def _on_up(self, up: Up) -> None:
        stream, start = self.stream.id, up.started_unix_s
        since, reason = self._blindness()
        if reason and start - since >= 0.001:
            self._emit(events.gap_event(stream, since, start, reason))
        self._failure, self._has_been_up = None, True
        node = self._around.node
        self._period = Watched(self._connection, stream, start, start, time.time(), None, node)
        self._recorder.watch(self._period)
        self.status = replace(
            self.status,
            state="up",
            since=time.time(),
            error=None,
            has_picture=up.has_picture,
            has_sound=up.has_sound,
        )
        self._metrics.up.set(1)
        self._log.info("stream up", clock=up.clock, pid=self._worker and self._worker.pid)
        fields = {"started_at": events.format_unix(start), "clock": up.clock}
        self._emit(events.stream_event("up", stream=stream, key=self._connection, **fields))

    def _on_progress(self, progress: Progress) -> None:
        self.status = replace(self.status, lag_seconds=progress.lag_s)
        self._metrics.observe(progress)
        if self._period and progress.examined_unix_s is not None:
            ended_at = max(self._period.ended_at, progress.examined_unix_s)
            self._period = replace(self._period, ended_at=ended_at, seen_at=time.time())
            self._recorder.watch(self._period)

    def _on_down(self, down: Down) -> None:
        detail = self._around.redactor.clean(down.detail).strip()
        if down.reason == events.WORKER_DIED:
            self._log.error("worker died", detail=detail)
        detail = detail.rpartition("\n")[2][:MAX_DETAIL]
        unfinished, self._unfinished = self._unfinished, {}
        self._recorder.end(unfinished.values(), down.reason)
        failed = down.reason in events.FAILURES
        if self._period:
            self._recorder.watch(replace(self._period, reason=down.reason, seen_at=time.time()))
            self._recorder.flush()
            self._blind_since, self._period = self._period.ended_at, None
        if failed:
            self._failure = down.reason
        was = self.status.state
        if was == "up" or (failed and was == "connecting"):
            report = self._log.warning if failed else self._log.info
            report("stream down", reason=down.reason, detail=detail)
            since = self._blind_since if was == "up" else self._blindness()[0]
            fields = {"started_at": events.format_unix(since), "reason": down.reason}
            self._emit(
                events.stream_event(
                    "down", stream=self.stream.id, key=self._connection, detail=detail, **fields
                )
            )
            self.status = replace(self.status, state="down", since=time.time())
        self.status = replace(self.status, error=detail or None, lag_seconds=0.0)
        self._metrics.up.set(0)

    def _blindness(self) -> tuple[float, str | None]:
        """Since when nobody has watched the stream, and why. No reason: it is a new stream."""
        last = self._recorder.journal.last_watched(self.stream.id)
        if last is None or (self._failure and self._recorder.problem):
            return self._blind_since, self._failure
        died = events.DAEMON_DIED if last.node == self._around.node else events.NODE_LOST
        return last.ended_at, self._failure or last.reason or died

    def _emit(self, event: Event) -> None:
        if self._around.node is not None:
            event = event | {"node": self._around.node, "epoch": self.epoch}
        if event["type"] == "copy.ended":
            self._unfinished.pop(event["detection"], None)
        elif event["type"].startswith("copy."):
            self._unfinished[event["detection"]] = event
        self._metrics.count(event)
        self._recorder.record(event)
