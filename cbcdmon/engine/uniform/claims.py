"""Sequence-level matching: samples in, and twice a second the detectors' fused claims out."""

import math
from dataclasses import dataclass

from cbcdmon.engine.uniform.profile import WINDOW_S, Profile
from cbcdmon.matching.equalisation import equalise
from cbcdmon.matching.frame_matches import Sample
from cbcdmon.matching.result_fusion import Claim, fuse

TICK_S = 0.5


@dataclass(frozen=True)
class Moment:
    stream_s: float
    claims: list[Claim]


class Claimer:
    def __init__(self, profile: Profile) -> None:
        self._equalisation = profile.equalisation
        self._matchers = {name: profile.make_matcher(name) for name in profile.detectors}
        self._newest_s: dict[str, float] = {}
        self._tick = -1

    def feed(self, sample: Sample) -> Moment | None:
        """A moment is weighed when the first sample after it arrives, so that it is complete."""
        tick = math.floor(sample.stream_s / TICK_S)
        moment = self.weigh() if tick > self._tick else None
        self._tick = max(tick, self._tick)
        self._newest_s[sample.detector] = sample.stream_s
        table = self._equalisation.get(sample.detector)
        self._matchers[sample.detector].feed(equalise(sample, table))
        return moment

    def weigh(self) -> Moment:
        """A detector whose track has stopped has no say."""
        now_s = max(self._newest_s.values(), default=0.0)
        current = [name for name, time_s in self._newest_s.items() if time_s > now_s - 2 * WINDOW_S]
        return Moment(now_s, fuse(a for name in current for a in self._matchers[name].assertions()))
