"""Feeds a task within its means, and accounts for every second: examined, or reported as a gap."""

from collections.abc import Callable

from cbcdmon import events
from cbcdmon.daemon.backlog import Governor, Load
from cbcdmon.daemon.messages import Emit, Message, Progress
from cbcdmon.daemon.tasks import Task
from cbcdmon.engine.engine import Effort
from cbcdmon.media.clock import StreamClock
from cbcdmon.media.packets import Packet

# A hole in both tracks that is longer than this is a gap. Lowering it reports packet loss.
MAX_HOLE_S = 3.0
# Lasting overload is reported in pieces of this length.
MAX_UNREPORTED_S = 30.0
_LEVELS = {Effort.NONE: 0, Effort.REDUCED: 1, Effort.FULL: 2}


class Examiner:
    def __init__(
        self, stream: str, task: Task, clock: StreamClock, send: Callable[[Message], None]
    ) -> None:
        self._stream, self._task, self._clock, self._send = stream, task, clock, send
        self._governor = Governor()
        self._effort = Effort.FULL
        self._newest_s = 0.0
        self._track_seen_s: dict[str, float] = {}
        self._skipping_since_s: float | None = None
        self._frames = 0
        self._lag_s = 0.0
        self._spent_s = dict.fromkeys(Effort, 0.0)

    def feed(self, packet: Packet, load: Load, now_s: float) -> None:
        self._effort = self._governor.effort(load, now_s)
        self._lag_s = max(self._lag_s, load.lag_s)
        skip = self._effort is Effort.NONE
        since_s = self._skipping_since_s
        if since_s is not None and (not skip or self._newest_s - since_s > MAX_UNREPORTED_S):
            self._report_skipped()
        if skip and self._skipping_since_s is None:
            self._skipping_since_s = self._newest_s
        if not skip and packet.stream_s - self._newest_s > MAX_HOLE_S:
            self._report_gap(self._newest_s, packet.stream_s, events.NO_DATA)
        newest_s = max(self._newest_s, packet.stream_s + packet.duration_s)
        self._spent_s[self._effort] += newest_s - self._newest_s
        self._newest_s = self._track_seen_s[packet.track] = newest_s
        for message in self._task.feed(packet, self._effort):
            self._send(message)

    def finish(self, reason: str) -> None:
        self._report_skipped()
        for message in self._task.finish(reason):
            self._send(message)

    def progress(self, backlog_bytes: int) -> Progress:
        frames, since_s = self._task.frames_decoded, self._skipping_since_s
        examined_s = self._newest_s if since_s is None else since_s
        report = Progress(
            examined_unix_s=self._unix_s(examined_s) if frames else None,
            lag_s=max(self._lag_s, self._clock.lag_s(self._newest_s)),
            effort=_LEVELS[self._effort],
            backlog_bytes=backlog_bytes,
            frames_decoded=frames - self._frames,
            skipped_s=self._spent_s[Effort.NONE],
            reduced_s=self._spent_s[Effort.REDUCED],
        )
        self._frames, self._lag_s, self._spent_s = frames, 0.0, dict.fromkeys(Effort, 0.0)
        return report

    def starved_track(self, patience_s: float) -> str | None:
        """A track that has had packets, but none while the other played for this long."""
        seen = self._track_seen_s.items()
        return next((track for track, at_s in seen if self._newest_s - at_s > patience_s), None)

    def _unix_s(self, stream_s: float) -> float:
        return self._clock.utc(stream_s).timestamp()

    def _report_skipped(self) -> None:
        if self._skipping_since_s is not None:
            self._report_gap(self._skipping_since_s, self._newest_s, events.OVERLOAD)
        self._skipping_since_s = None

    def _report_gap(self, start_s: float, end_s: float, reason: str) -> None:
        start_unix_s, end_unix_s = self._unix_s(start_s), self._unix_s(end_s)
        if end_unix_s > start_unix_s:
            self._send(Emit(events.gap_event(self._stream, start_unix_s, end_unix_s, reason)))
