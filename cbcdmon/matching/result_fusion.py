"""Result-level fusion of the detectors' assertions (multimodal paper, 4.6)."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from cbcdmon.matching.frame_matches import Assertion

# Only the strongest few claims of a moment are weighed, which bounds the cost of verifying them.
MOST_CLAIMS = 4


@dataclass(frozen=True)
class Thresholds:
    """Lowering any of them misses fewer copies, and risks false alarms.

    `candidate` is each detector's T1, and `verified` is T2. `alone` is the higher T1 that the
    paper's Kraken variant uses in place of verification: a detector that has one needs no other.
    """

    candidate: Mapping[str, float]
    alone: Mapping[str, float]
    verified: float | None = None


@dataclass(frozen=True)
class Claim:
    """Overlapping assertions of one reference, at most one for each detector, strongest first."""

    assertions: tuple[Assertion, ...]

    @property
    def best(self) -> Assertion:
        return self.assertions[0]

    @property
    def scores(self) -> dict[str, float]:
        return {found.detector: found.score for found in self.assertions}

    def span(self) -> tuple[float, float]:
        """Formula 9: the stretch of stream that all of them assert."""
        starts_s, ends_s = zip(
            *((a.stream_start, a.stream_end) for a in self.assertions), strict=True
        )
        return max(starts_s), min(ends_s)

    def candidates(self, thresholds: Thresholds) -> "Claim | None":
        """Without the assertions that fall short of T1."""
        kept = tuple(a for a in self.assertions if a.score >= thresholds.candidate[a.detector])
        return Claim(kept) if kept else None


def fuse(assertions: Iterable[Assertion]) -> list[Claim]:
    """Strongest first. An assertion that only repeats its own detector's better one is dropped."""
    groups: list[list[Assertion]] = []
    for found in sorted(assertions, key=lambda a: -a.score):
        for group in groups:
            twin = next((other for other in group if other.detector == found.detector), None)
            if twin and twin.overlaps(found):
                break
            if not twin and all(found.overlaps(other) for other in group):
                group.append(found)
                break
        else:
            if len(groups) < MOST_CLAIMS:
                groups.append([found])
    return [Claim(tuple(group)) for group in groups]


def accepts(
    scores: Mapping[str, float], thresholds: Thresholds, verify: Callable[[], float]
) -> bool:
    """Two detectors agree, or one is sure, or the original descriptors bear one out."""
    asserting = [name for name, score in scores.items() if score >= thresholds.candidate[name]]
    if len(asserting) != 1:
        return bool(asserting)
    (name,) = asserting
    if name in thresholds.alone and scores[name] >= thresholds.alone[name]:
        return True
    return thresholds.verified is not None and verify() >= thresholds.verified
