"""What the cascade saw of one reference, kept so that a miss can be explained."""

from collections import deque
from dataclasses import dataclass

from cbcdmon.library.catalogue import Reference
from cbcdmon.matching.hypothesis import Hypothesis
from cbcdmon.matching.votes import FrameMatches

MOST_ITEMS = 100_000


@dataclass(frozen=True)
class Rejection:
    """A lead that failed one test of verification."""

    stream_s: float
    reference_s: float
    test: str
    score: float
    threshold: float


class Trace:
    """With no number, it keeps nothing."""

    def __init__(self, number: int | None = None) -> None:
        self._number = number
        self.rejections: deque[Rejection] = deque(maxlen=MOST_ITEMS)
        self.hypotheses: deque[Hypothesis] = deque(maxlen=MOST_ITEMS)
        self.matches: deque[FrameMatches] = deque(maxlen=MOST_ITEMS)

    def rejected(self, reference: Reference, rejection: Rejection) -> None:
        if reference.number == self._number:
            self.rejections.append(rejection)

    def opened(self, hypothesis: Hypothesis) -> None:
        if hypothesis.reference.number == self._number:
            self.hypotheses.append(hypothesis)

    def matched(self, matches: list[FrameMatches]) -> None:
        if self._number is not None:
            self.matches.extend(matches)
