"""A (reference, offset) hypothesis: its trails, each detector's pyramid, and their fusion."""

import math
from typing import Literal

from cbcdmon.findings import Alterations, Finding, Region, Track
from cbcdmon.library.catalogue import Reference
from cbcdmon.matching.tpm import Pyramid
from cbcdmon.matching.trail import Trail
from cbcdmon.matching.votes import FrameMatches

LONGEST_SLIP_S = 1.0  # a longer jump within the reference is a new detection
SHORTEST_S = 1.4  # raising it delays alerts; lowering it reports shared stings
TPM_WINDOW_S = 8.0
AGREEING_TPM = 0.1  # a detector whose pyramid reaches this asserts the copy
# Where two detectors assert a copy, verification needs only this share of the usual proof.
SECONDED_PROOF = 0.85
MOST_TRAILS = 16
HISTORY_POINTS = 120
# Picture edges are exact. They stand unless the sound goes on for this much longer.
SOUND_SLACK_S = 0.65


class Pyramids:
    """Each detector's incremental TPM score for one reference, and the best that it has reached."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._pyramids: dict[str, Pyramid] = {}
        self.best: dict[str, float] = {}

    def observe(self, matches: FrameMatches, expected_s: float) -> None:
        """Take a detector's best frame match near the reference time that is expected."""
        pyramid = self._pyramids.setdefault(matches.detector, Pyramid(TPM_WINDOW_S))
        pyramid.sample(matches.stream_s)
        for row in (matches.reference == self._number).nonzero()[0].tolist():
            first_s, last_s = matches.reference_s[row].tolist()
            late_s = min(max(expected_s, first_s), last_s) - expected_s
            if abs(late_s) <= LONGEST_SLIP_S:
                aligned_s = matches.stream_s + (late_s if abs(late_s) > 0.1 else 0)
                pyramid.match(matches.stream_s, aligned_s, float(matches.similarity[row]))
                break
        self.best[matches.detector] = max(self.best.get(matches.detector, 0), pyramid.score())


class Hypothesis:
    """Trails of one reference that lie within a slip of each other make one unbroken alignment."""

    def __init__(self, trail: Trail) -> None:
        self.reference: Reference = trail.reference
        self.trails = [trail]
        self.number = 0  # of its detection, once it has been announced
        self.searches: dict[Track, int] = {"picture": 0, "sound": 0}
        self._pyramids = Pyramids(trail.reference.number)
        self._history: list[tuple[float, float]] = []
        self._history_step_s = 0.5

    def of(self, track: Track) -> list[Trail]:
        return [trail for trail in self.trails if trail.track == track]

    @property
    def newest(self) -> Trail:
        return max(self.trails, key=lambda trail: trail.end.stream_s)

    @property
    def alive(self) -> bool:
        return any(trail.alive for trail in self.trails)

    def admits(self, trail: Trail) -> bool:
        """Whether the trail continues this alignment, or is its other track."""
        if trail.reference.number != self.reference.number:
            return False
        rivals = [t for t in self.of(trail.track) if _shared_s(t, trail) > 0.7 * trail.seconds]
        at_s = min(max(trail.start.stream_s, self.newest.end.stream_s), trail.end.stream_s)
        slip_s = abs(self.newest.alignment.reference_s(at_s) - trail.alignment.reference_s(at_s))
        # Music repeats within a slip, and each repeat is a rival rather than a continuation.
        return slip_s <= (0.1 if rivals and trail.track == "sound" else LONGEST_SLIP_S)

    def add(self, trail: Trail) -> None:
        for known in self.of(trail.track):
            if _shared_s(known, trail) > trail.seconds - 0.3 and known.level > trail.level - 0.03:
                return
            # After an edit within one tune, the old alignment fits faintly now and then.
            if trail.proof < 1 and known.level > 2 * trail.level:
                return
        for known in self.of(trail.track):
            known.alive &= not trail.alive or known.end.stream_s > trail.end.stream_s + 0.1
        self.trails.append(trail)
        if len(self.trails) > MOST_TRAILS:  # the first and the latest hold the edges
            self.trails.remove(min(self.trails[2:], key=lambda t: (t.alive, t.end.stream_s)))

    def advance(self, track: Track) -> None:
        for trail in self.of(track):
            if trail.alive:
                others = (other for other in self.trails if other.track != track)
                trail.vouched_s = max((other.end.stream_s for other in others), default=0.0)
                trail.advance()

    def observe(self, matches: FrameMatches) -> None:
        if matches.stream_s >= self.start_s:
            self._pyramids.observe(matches, self.newest.alignment.reference_s(matches.stream_s))

    @property
    def detectors(self) -> dict[str, float]:
        """Those that assert the copy."""
        return {name: score for name, score in self._pyramids.best.items() if score >= AGREEING_TPM}

    @property
    def proof(self) -> float:
        tracks = self.reference.tracks
        return sum(max([0.0, *(trail.proof for trail in self.of(track))]) for track in tracks)

    @property
    def proven(self) -> bool:
        """Result-level fusion (multimodal paper, 4.6), except that every result is verified."""
        needed = SECONDED_PROOF if len(self.detectors) >= 2 else 1.0
        return self.proof >= needed and self.end_s - self.start_s >= SHORTEST_S

    def span_s(self, track: Track) -> tuple[float, float] | None:
        trails = self.of(track)
        if not trails:
            return None
        return min(t.start.stream_s for t in trails), max(t.end.stream_s for t in trails)

    def _outermost(self, sign: int) -> Trail:
        def reach_s(trail: Trail) -> float:
            edge = trail.end if sign > 0 else trail.start
            return sign * edge.stream_s - (SOUND_SLACK_S if trail.track == "sound" else 0)

        return max(self.trails, key=reach_s)

    @property
    def start_s(self) -> float:
        return max(self._outermost(-1).start.stream_s, 0.0)

    @property
    def reference_start_s(self) -> float:
        """In a pan, a wrong frame fits at a wrong place, so a later trail may know better."""
        first = self._outermost(-1)
        early = (t for t in self.of(first.track) if t.start.stream_s < first.start.stream_s + 1)
        best = max(early, key=lambda t: t.level + first.clear_lead * (t is first))
        late_s = (best.start.stream_s - first.start.stream_s) * best.alignment.speed
        return max(best.reference_start_s - late_s, 0.0)

    @property
    def end_s(self) -> float:
        last = self._outermost(1)
        return last.end.stream_s if not self.alive else self.newest.end.stream_s

    @property
    def region(self) -> Region | None:
        pictures = self.of("picture")
        return max(pictures, key=lambda trail: trail.seconds).region if pictures else None

    @property
    def coverage(self) -> float:
        aired_s = self._outermost(1).reference_end_s - self.reference_start_s
        return min(max(aired_s / self.reference.seconds, 0), 1)

    @property
    def standing(self) -> float:
        """What it explains, in seconds: the longer, closer and more complete, the higher."""
        total = self.coverage
        for track in self.reference.tracks:
            if span := self.span_s(track):
                seconds, trails = span[1] - span[0], self.of(track)
                level = max(trails, key=lambda trail: trail.seconds).level
                total += seconds + 2 * level * min(seconds, 15)
                total -= min(trail.missed_s for trail in trails)
        return total

    @property
    def score(self) -> float:
        """One minus the product of every detector's and every verified track's doubt."""
        levels = {trail.track: max(trail.level, 0) for trail in self.trails}
        return 1 - math.prod(1 - s for s in (*levels.values(), *self.detectors.values()))

    def remember_score(self) -> None:
        if not self._history or self.end_s >= self._history[-1][0] + self._history_step_s:
            self._history.append((round(self.end_s, 2), round(self.score, 4)))
        if len(self._history) > HISTORY_POINTS:
            self._history, self._history_step_s = self._history[::2], 2 * self._history_step_s

    def finding(
        self,
        kind: Literal["started", "updated", "ended"],
        stream_time: float,
        alternatives: tuple[str, ...],
        reason: str | None = None,
    ) -> Finding:
        longest = max(self.trails, key=lambda trail: trail.seconds + 2 * (trail.track == "sound"))
        mirrored = next((trail.mirrored for trail in self.of("picture")), None)
        tracks = tuple(track for track in self.reference.tracks if self.of(track))
        speed = round(longest.alignment.measured_speed, 3)
        last = self.newest if self.alive else self._outermost(1)
        return Finding(
            kind=kind,
            number=self.number,
            reference=self.reference.id,
            metadata=self.reference.metadata,
            stream_start=self.start_s,
            stream_end=self.end_s,
            stream_time=stream_time,
            reference_start=self.reference_start_s,
            reference_end=last.reference_end_s,
            reference_seconds=self.reference.seconds,
            coverage=self.coverage,
            score=self.score,
            detectors=self.detectors,
            alterations=Alterations(speed, mirrored, self.region, tracks),
            alternatives=alternatives,
            reason=reason,
            score_history=tuple(self._history) if kind == "ended" else (),
            reference_tracks=self.reference.tracks,
            reference_epoch=self.reference.epoch,
        )


def _shared_s(a: Trail, b: Trail) -> float:
    return min(a.end.stream_s, b.end.stream_s) - max(a.start.stream_s, b.start.stream_s)
