"""A profile's detectors, matcher and thresholds, as a library stores them."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace

from cbcdmon.engine.uniform.detectors import SOUND_STEPS_S
from cbcdmon.errors import UsageError
from cbcdmon.matching.diagonal import DiagonalMatcher
from cbcdmon.matching.frame_matches import SequenceMatcher
from cbcdmon.matching.histogram import HistogramMatcher
from cbcdmon.matching.hough_tpm import PyramidMatcher
from cbcdmon.matching.result_fusion import Thresholds

FORMAT = 1
MATCHERS = ("tpm", "histogram", "weighted", "diagonal")
MOST_LEVELS = 4
# A sequence is scored over this much stream. More finds fainter copies, and misses short ones.
WINDOW_S = 4.0
# The vocabulary-tree paper uses its scores as they are.
UNEQUALISED = ("sift", "orb")
# Most matches of unrelated frames score less than this, on either scale.
_CHANCE_SCORE, _CHANCE_EQUALISED = 0.05, 0.6


@dataclass(frozen=True)
class Profile:
    fps: float
    detectors: tuple[str, ...]
    matcher: str
    levels: int = 3
    single_level: bool = False
    inset: bool = True
    background: bool = False
    mirror: bool = True
    thresholds: Thresholds = field(default_factory=lambda: Thresholds({}, {}))
    equalisation: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    @property
    def verifies(self) -> bool:
        return "dcsift" in self.detectors

    @property
    def scoring(self) -> str:
        """Thresholds carry over between profiles that agree on this."""
        return f"tpm{self.levels}" if self.matcher == "tpm" else self.matcher

    @property
    def fusion_rule(self) -> Thresholds:
        """Where there is verification, a picture detector alone must pass it. It cannot hear."""
        if not self.verifies or self.thresholds.verified is None:
            return replace(self.thresholds, verified=None)
        alone = {name: t for name, t in self.thresholds.alone.items() if name in SOUND_STEPS_S}
        return replace(self.thresholds, alone=alone)

    def step_s(self, detector: str) -> float:
        return SOUND_STEPS_S.get(detector, 1 / self.fps)

    def make_matcher(self, detector: str) -> SequenceMatcher:
        step_s = self.step_s(detector)
        if self.matcher == "tpm":
            return PyramidMatcher(WINDOW_S, step_s, self.levels, self.single_level)
        if self.matcher == "diagonal":
            return DiagonalMatcher(WINDOW_S, step_s)
        chance = _CHANCE_SCORE if detector in UNEQUALISED else _CHANCE_EQUALISED
        return HistogramMatcher(WINDOW_S, step_s, chance, weighted=self.matcher == "weighted")

    def to_bytes(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Profile":
        stored = json.loads(data)
        if (found := stored.pop("format")) > FORMAT:
            raise UsageError(f"the library's profile has format {found}: upgrade cbcdmon")
        stored["detectors"] = tuple(stored["detectors"])
        stored["thresholds"] = Thresholds(**stored["thresholds"])
        stored["equalisation"] = {name: tuple(t) for name, t in stored["equalisation"].items()}
        return cls(**stored)


PAPERS = {
    "multimodal": Profile(3, ("dcsift", "dct", "wasf"), "tpm"),
    "tree": Profile(2, ("sift", "orb"), "diagonal", background=True),
}
