"""What a worker does with a stream's packets. A stream's `role` picks the task."""

from collections.abc import Callable, Mapping
from typing import Protocol

from cbcdmon.daemon.evidence import EvidenceKeeper, WallPicture
from cbcdmon.daemon.messages import Job
from cbcdmon.engine.engine import Effort, Engine
from cbcdmon.events import Event, copy_event
from cbcdmon.findings import Finding
from cbcdmon.library.store import Library
from cbcdmon.media.clock import StreamClock
from cbcdmon.media.packets import Packet


class Task(Protocol):
    @property
    def frames_decoded(self) -> int:
        """The watchdog drops a connection on which this stops rising."""

    def feed(self, packet: Packet, effort: Effort) -> list[Event]: ...

    def finish(self, reason: str) -> list[Event]: ...


class Monitor:
    """Looks for copies, and keeps proof of them."""

    def __init__(self, job: Job, clock: StreamClock) -> None:
        self._job = job
        self._clock = clock
        library = Library.open(job.library)
        self._engine = Engine(library, job.stream, now=clock.utc)
        self._wall = WallPicture(job.state, job.stream)
        self._keeper = job.evidence and EvidenceKeeper(
            job.state, job.evidence, self._engine, library
        )

    @property
    def frames_decoded(self) -> int:
        return self._engine.frames_decoded

    def feed(self, packet: Packet, effort: Effort) -> list[Event]:
        self._engine.effort = effort
        findings = self._engine.feed(packet)
        if self._keeper:
            self._keeper.feed(packet)
        if effort is Effort.FULL:
            self._wall.offer(self._engine.latest)
        return [self._event(finding) for finding in findings]

    def finish(self, reason: str) -> list[Event]:
        ends = [self._event(finding) for finding in self._engine.finish(reason)]
        if self._keeper:
            self._keeper.close()
        return ends

    def _event(self, finding: Finding) -> Event:
        job, clock = self._job, self._clock
        event = copy_event(
            finding, stream=job.stream, connection=job.connection, utc=clock.utc, clock=clock.name
        )
        if self._keeper:
            shed = self._engine.effort is not Effort.FULL
            event["evidence"] = self._keeper.record(finding, event["detection"], shed=shed)
        return event


TASKS: Mapping[str, Callable[[Job, StreamClock], Task]] = {"monitor": Monitor}
