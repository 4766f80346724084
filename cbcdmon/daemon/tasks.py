"""What a worker does with a stream's packets. A stream's `role` picks the task."""

from typing import Protocol

from cbcdmon.arrays import Array
from cbcdmon.daemon.evidence import EvidenceKeeper, WallPicture
from cbcdmon.daemon.messages import Emit, FeedTerms, Job, Message, Recorded
from cbcdmon.engine.engine import Effort, Engine
from cbcdmon.engine.live_feed import FeedRecorder, Part, store_part
from cbcdmon.errors import UsageError
from cbcdmon.events import copy_event
from cbcdmon.findings import Finding
from cbcdmon.library.catalogue import Policy
from cbcdmon.library.store import Library
from cbcdmon.media.clock import StreamClock
from cbcdmon.media.packets import Packet


class Task(Protocol):
    @property
    def frames_decoded(self) -> int:
        """The watchdog drops a connection on which this stops rising."""

    def feed(self, packet: Packet, effort: Effort) -> list[Message]: ...

    def finish(self, reason: str) -> list[Message]: ...


class Monitor:
    """Looks for copies, and keeps proof of them."""

    def __init__(self, job: Job, clock: StreamClock) -> None:
        self._job = job
        self._clock = clock
        self._library = Library.open(job.library)
        self._live = Library.open(job.live) if job.live else None
        self._engine = Engine(self._library, job.stream, now=clock.utc, live=self._live)
        self._wall = WallPicture(job.state, job.stream)
        self._keeper = job.evidence and EvidenceKeeper(job.state, job.evidence, self._engine, self)

    @property
    def frames_decoded(self) -> int:
        return self._engine.frames_decoded

    def feed(self, packet: Packet, effort: Effort) -> list[Message]:
        self._engine.effort = effort
        findings = self._engine.feed(packet)
        if self._keeper:
            self._keeper.feed(packet)
        if effort is Effort.FULL:
            self._wall.offer(self._engine.latest)
        return [self._event(finding) for finding in findings]

    def finish(self, reason: str) -> list[Message]:
        ends = [self._event(finding) for finding in self._engine.finish(reason)]
        if self._keeper:
            self._keeper.close()
        return ends

    def still(self, reference: str, reference_s: float) -> Array | None:
        """For the proof: the picture of a file, or else of a live feed."""
        library = self._live if self._live and not self._library.get(reference) else self._library
        return library.still(reference, reference_s)

    def _event(self, finding: Finding) -> Message:
        job, clock = self._job, self._clock
        event = copy_event(
            finding, stream=job.stream, connection=job.connection, utc=clock.utc, clock=clock.name
        )
        if self._keeper:
            shed = self._engine.effort is not Effort.FULL
            event["evidence"] = self._keeper.record(finding, event["detection"], shed=shed)
        return Emit(event)


class Feed:
    """Fingerprints the stream into the live library, where every monitor sees it."""

    def __init__(self, job: Job, clock: StreamClock, terms: FeedTerms) -> None:
        if job.live is None:
            raise UsageError("a live reference needs a library with the default profile")
        self._in_cluster, self._terms = job.in_cluster, terms
        self._live = Library.open(job.live)
        self._recorder = FeedRecorder(
            self._live.recipe, job.stream, job.connection, lambda: clock.utc(0).timestamp()
        )
        self._wall = WallPicture(job.state, job.stream)

    @property
    def frames_decoded(self) -> int:
        return self._recorder.frames_decoded

    def feed(self, packet: Packet, effort: Effort) -> list[Message]:
        if effort is Effort.NONE:
            return []
        part = self._recorder.feed(packet)
        if part and effort is Effort.FULL:
            self._wall.offer(self._recorder.latest)
        return self._keep(part)

    def finish(self, reason: str) -> list[Message]:
        return self._keep(self._recorder.finish())

    def _keep(self, part: Part | None) -> list[Message]:
        if part is None:
            return []
        store_feed_part(self._live, part, self._terms)
        return [Recorded(part.epoch, part.record.to_bytes())] if self._in_cluster else []


def store_feed_part(live: Library, part: Part, terms: FeedTerms) -> None:
    policy = Policy(licensed_streams=terms.licensed_streams)
    store_part(live, part, terms.window_s, terms.metadata, policy)


def make_task(job: Job, clock: StreamClock) -> Task:
    return Feed(job, clock, job.feed) if job.feed else Monitor(job, clock)
