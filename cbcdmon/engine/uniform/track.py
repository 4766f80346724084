"""One reference's alignment with the stream, as claims extend it."""

from collections import Counter

import numpy as np

from cbcdmon.engine.uniform.detectors import SOUND_STEPS_S
from cbcdmon.findings import Alterations
from cbcdmon.findings import Track as Kind
from cbcdmon.fingerprint.wasf import CLIP_S
from cbcdmon.library.catalogue import Reference
from cbcdmon.matching.frame_matches import View
from cbcdmon.matching.result_fusion import Claim

# A claim whose offset is further from the track's is another airing, or a slip in a still scene.
SAME_OFFSET_S = 1.0
_HISTORY = 120
_MOST_VIEWS = 64
# Less drift than this over a whole copy is the sampling's doing, and no change of speed.
_LEAST_DRIFT_S = 0.5
_LARGEST_SPEED_CHANGE = 0.15


class Track:
    """`number` is 0 until the track is announced as a detection."""

    def __init__(self, reference: Reference, claim: Claim) -> None:
        self.reference = reference
        self.number = 0
        self.scores: dict[str, float] = {}
        self.start_s, self.end_s = self._span(claim)
        self.offset_s = claim.best.offset_s
        self.supported_s = self.reported_s = self.end_s
        self.total = 0.0
        self.named_at_start: tuple[str, ...] = ()
        self._claims = 0
        self._stride = 1
        self._history: list[tuple[float, float, float]] = []  # stream seconds, offset, score
        self._views: Counter[View] = Counter()

    def extend(self, claim: Claim, now_s: float) -> None:
        start_s, end_s = self._span(claim)
        if self._claims < 4:
            self.start_s = min(self.start_s, start_s)
        self.end_s, self.supported_s = max(self.end_s, end_s), now_s
        self.offset_s = claim.best.offset_s
        self.total += sum(claim.scores.values())
        for name, score in claim.scores.items():
            self.scores[name] = max(score, self.scores.get(name, 0.0))
        if self._claims % self._stride == 0:
            self._history.append(((start_s + end_s) / 2, self.offset_s, claim.best.score))
        if len(self._history) >= _HISTORY:
            self._history, self._stride = self._history[::2], self._stride * 2
        self._claims += 1
        self._views.update(m.view for found in claim.assertions for _, m in found.pairs if m.view)
        if len(self._views) > _MOST_VIEWS:
            self._views = Counter(dict(self._views.most_common(_MOST_VIEWS // 2)))

    def _span(self, claim: Claim) -> tuple[float, float]:
        """No WASF clip has its middle within 2 s of a reference's ends, so others place edges."""
        if others := tuple(found for found in claim.assertions if found.detector != "wasf"):
            return Claim(others).span()
        if self.scores.keys() - {"wasf"}:
            return claim.span()
        (start_s, end_s), zero_s = claim.span(), claim.best.offset_s
        last_s, reach_s = zero_s + self.reference.seconds, CLIP_S / 2 + SOUND_STEPS_S["wasf"]
        return (
            zero_s if start_s < zero_s + reach_s else start_s,
            last_s if end_s > last_s - reach_s else end_s,
        )

    def covered_by(self, other: "Track") -> bool:
        common_s = min(self.end_s, other.end_s) - max(self.start_s, other.start_s)
        return common_s > (self.end_s - self.start_s) / 2

    def line(self) -> tuple[float, float]:
        """The speed and the intercept that give reference time from stream time (Theil-Sen)."""
        times_s, offsets_s, _ = np.array(self._history).T
        i, j = np.nonzero(times_s[:, None] - times_s > 2)
        drift = (
            np.median((offsets_s[i] - offsets_s[j]) / (times_s[i] - times_s[j])) if len(i) else 0
        )
        if abs(drift) * np.ptp(times_s) < _LEAST_DRIFT_S or abs(drift) > _LARGEST_SPEED_CHANGE:
            drift = 0
        return float(1 - drift), -float(
            np.quantile(offsets_s - drift * times_s, 0.5, method="lower")
        )

    def score_history(self) -> tuple[tuple[float, float], ...]:
        return tuple(sorted((time_s, score) for time_s, _, score in self._history))

    def alterations(self) -> Alterations:
        heard = {name in SOUND_STEPS_S for name in self.scores}
        kinds: dict[Kind, bool] = {"picture": False in heard, "sound": True in heard}
        view = self._views.most_common(1)[0][0] if self._views else None
        return Alterations(
            self.line()[0],
            view.mirrored if view else None,
            view.region if view else None,
            tuple(kind for kind, matched in kinds.items() if matched),
        )
