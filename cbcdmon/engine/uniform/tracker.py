"""Makes one detection of each airing out of the claims of many moments."""

from collections import deque
from collections.abc import Callable
from typing import Literal

from cbcdmon.engine.uniform.claims import Moment
from cbcdmon.engine.uniform.track import SAME_OFFSET_S, Track
from cbcdmon.findings import CONTENT_CHANGED, REFERENCE_FINISHED, SUPERSEDED, Finding
from cbcdmon.library.catalogue import Reference
from cbcdmon.matching.frame_matches import Assertion
from cbcdmon.matching.result_fusion import Claim, Thresholds, accepts

# A track ends after this long with no claim. Raising it bridges longer dropouts, and delays ends.
HOLD_S = 3.0
MOST_TRACKS = 32
# A rival is an alternative above this share of a detection's total, and replaces it above 1 / this.
_CLOSE = 0.95
# A claim below this share of the score of one that holds at the same moment starts nothing.
SILENCED = 0.9


class Tracker:
    """As in both papers, a stretch of stream is a copy of one reference: the best-scoring."""

    def __init__(
        self,
        thresholds: Thresholds,
        verify: Callable[[Assertion], float],
        find: Callable[[int], Reference | None],
    ) -> None:
        self._thresholds, self._verify, self._find = thresholds, verify, find
        self._open: list[Track] = []
        self._ended: deque[Track] = deque(maxlen=4)
        self._detections = 0
        self._stream_time = 0.0

    def feed(self, moment: Moment, stream_time: float) -> list[Finding]:
        self._stream_time = stream_time
        self._assign(moment)
        findings = []
        for track in sorted(self._open, key=lambda track: -track.total):
            if track.number and moment.stream_s - track.supported_s > HOLD_S:
                findings.append(self._end(track, None))
        self._open = [t for t in self._open if moment.stream_s - t.supported_s <= HOLD_S]
        for track in sorted(self._open, key=lambda track: -track.total):
            if not track.number:
                findings += self._announce(track)
            elif track.end_s > track.reported_s:
                findings.append(self._report(track, "updated"))
        return findings

    def finish(self, reason: str) -> list[Finding]:
        findings = [self._end(track, reason) for track in list(self._open) if track.number]
        self._open.clear()
        return findings

    def _assign(self, moment: Moment) -> None:
        """T1 is enough to continue a track. A new one has to pass the fusion rule."""
        claims = [c for claim in moment.claims if (c := claim.candidates(self._thresholds))]
        taken: set[int] = set()
        strongest = 0.0
        for claim in claims:
            if claim.best.reference in taken:
                continue
            track = self._continued_by(claim)
            if not track and claim.best.score >= SILENCED * strongest:
                track = self._opened_by(claim)
            if track:
                track.extend(claim, moment.stream_s)
                taken.add(claim.best.reference)
                strongest = max(strongest, claim.best.score)

    def _opened_by(self, claim: Claim) -> Track | None:
        reference = self._find(claim.best.reference)
        if not reference or len(self._open) >= MOST_TRACKS:
            return None
        if not accepts(claim.scores, self._thresholds, lambda: self._verify(claim.best)):
            return None
        self._open.append(track := Track(reference, claim))
        return track

    def _continued_by(self, claim: Claim) -> Track | None:
        """In a still scene the offset wanders, but then the claim overlaps what is known."""
        start_s, end_s = claim.span()
        for track in reversed(self._open):
            if track.reference.number == claim.best.reference:
                in_step = abs(track.offset_s - claim.best.offset_s) <= SAME_OFFSET_S
                if in_step or track.end_s - start_s > (end_s - start_s) / 2:
                    return track
        return None

    def _announce(self, track: Track) -> list[Finding]:
        rivals = [t for t in (*self._open, *self._ended) if t.number and track.covered_by(t)]
        if not rivals:
            return [self._start(track)]
        rival = rivals[0]
        if len(rivals) > 1 or rival in self._ended or track.total * _CLOSE <= rival.total:
            return []
        if track.reference.id not in rival.named_at_start:
            return [self._end(rival, SUPERSEDED), self._start(track)]
        track.number, track.named_at_start, rival.number = rival.number, rival.named_at_start, 0
        return [self._report(track, "updated")]

    def _start(self, track: Track) -> Finding:
        self._detections += 1
        track.number = self._detections
        finding = self._report(track, "started")
        track.named_at_start = (finding.reference, *finding.alternatives)
        return finding

    def _end(self, track: Track, reason: str | None) -> Finding:
        finding = self._report(track, "ended", reason)
        self._open.remove(track)
        self._ended.append(track)
        return finding

    def _report(
        self, track: Track, kind: Literal["started", "updated", "ended"], reason: str | None = None
    ) -> Finding:
        track.reported_s = track.end_s
        reference, (speed, intercept_s) = track.reference, track.line()
        if reference.epoch is not None:
            reference = self._find(reference.number) or reference
        start_s = max(track.start_s, -intercept_s / speed, 0.0)
        end_s = min(track.end_s, (reference.seconds - intercept_s) / speed, self._stream_time)
        start_s = min(start_s, end_s)
        first_s, last_s = (max(speed * time_s + intercept_s, 0.0) for time_s in (start_s, end_s))
        if kind == "ended" and not reason:
            reason = REFERENCE_FINISHED if last_s > reference.seconds - 1 else CONTENT_CHANGED
        close = _CLOSE if kind == "ended" else _CLOSE**4
        rivals = [t for t in self._open if t.covered_by(track) and t.total >= close * track.total]
        return Finding(
            kind=kind,
            number=track.number,
            reference=reference.id,
            metadata=reference.metadata,
            stream_start=start_s,
            stream_end=end_s,
            stream_time=self._stream_time,
            reference_start=first_s,
            reference_end=last_s,
            reference_seconds=reference.seconds,
            coverage=min((last_s - first_s) / max(reference.seconds, 1e-9), 1.0),
            score=max(track.scores.values()),
            detectors=dict(track.scores),
            alterations=track.alterations(),
            alternatives=tuple(sorted({t.reference.id for t in rivals} - {reference.id})),
            reason=reason,
            score_history=track.score_history() if kind == "ended" else (),
            reference_epoch=reference.epoch,
        )
