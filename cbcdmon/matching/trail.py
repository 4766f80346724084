"""What following one track of a copy yields, whichever track it is."""

from collections import deque
from typing import NamedTuple

from cbcdmon.findings import Region, Track
from cbcdmon.library.catalogue import Reference
from cbcdmon.matching.alignment import Alignment
from cbcdmon.matching.edge import Edge

# A dropout, or blank on both sides, may last this long inside one trail.
LONGEST_DROPOUT_S = 10.0
# `level` is the mean over about this much of the latest agreement.
LEVEL_MEMORY_S = 20.0
# Two pictures with less overlap than this can both be copies at once.
SAME_REGION = 0.5


class _Stretch(NamedTuple):
    stream_s: float
    seconds: float
    level: float
    proof: float


class Trail:
    """A stretch of one track that agrees with a reference along one alignment.

    `level` is how well it agrees, from 0 to 1. `proof` counts only what changes at the same
    moment on both sides, in units where 1 is enough for an alert.
    """

    track: Track
    region: Region | None = None
    mirrored: bool | None = None
    clear_lead: float  # a rival whose level is higher by this much is plainly the better fit

    def __init__(
        self, reference: Reference, alignment: Alignment, stream_s: float, forgiveness: float
    ) -> None:
        self.reference = reference
        self.alignment = alignment
        self.start = Edge(stream_s, -1, forgiveness)
        self.end = Edge(stream_s, 1, forgiveness)
        self.reference_start_s = alignment.reference_s(stream_s)
        self.alive = True
        self.vouched_s = 0.0  # the hypothesis's other track agrees up to here
        self.missed_s = 0.0  # how much of the stream has plainly disagreed since the start
        self.level = self.proof = self._weight_s = 0.0
        self._stretches: deque[_Stretch] = deque(maxlen=48)

    @property
    def seconds(self) -> float:
        return self.end.stream_s - self.start.stream_s

    @property
    def reference_end_s(self) -> float:
        return min(self.alignment.reference_s(self.end.stream_s), self.reference.seconds)

    @property
    def limit_s(self) -> float:
        """The stream time at which the reference runs out, for now if it is live."""
        return self.alignment.stream_s(self.reference.seconds)

    def advance(self) -> None:
        """Take in what the stream has brought since the last call."""
        raise NotImplementedError

    def finish(self, now_s: float) -> None:
        """The stream has ended."""
        self.alive = False

    def yield_to(self, later: "Trail", outvoted: bool) -> None:
        """End where a later trail starts, if that fits the stream clearly better from there on.

        After an edit within one scene or one tune, the old alignment still fits a little. If its
        other track has gone over to the later alignment, it is `outvoted`, and any lead will do.
        """
        from_s = later.start.stream_s
        if not self.start.stream_s + 1 < from_s < self.end.stream_s - 0.1:
            return
        if later.end.stream_s < self.end.stream_s - 2.5:
            return
        if self.region and later.region and self.region.overlap(later.region) < SAME_REGION:
            return
        since = [stretch for stretch in self._stretches if stretch.stream_s > from_s]
        lead = 0 if outvoted else self.clear_lead
        behind = sum((later.level - lead - s.level) * s.seconds for s in since)
        if behind > 0:
            self.end.move(from_s)
            self.proof -= sum(stretch.proof for stretch in since)
            self.alive = False

    def _note(self, stream_s: float, seconds: float, level: float, proof: float = 0.0) -> None:
        """Count a stretch that agrees."""
        self._stretches.append(_Stretch(stream_s, seconds, level, proof))
        self.proof += proof
        self._weight_s = min(self._weight_s + seconds, max(LEVEL_MEMORY_S, seconds))
        self.level += (level - self.level) * seconds / max(self._weight_s, 1e-6)

    def _fix_start(self) -> None:
        """The start's place in the reference is settled while the alignment still covers it."""
        if self.seconds < LEVEL_MEMORY_S or self.reference_start_s > self.alignment.reference_s(
            self.start.stream_s + 1
        ):
            self.reference_start_s = max(self.alignment.reference_s(self.start.stream_s), 0)
