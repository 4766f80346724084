"""Hough voting for hypotheses, each scored by a temporal pyramid (multimodal paper, 4.5)."""

from collections import Counter, deque

from cbcdmon.matching.frame_matches import Assertion, FrameMatch, Pair, Sample, assertion
from cbcdmon.matching.tpm import Pyramid

HYPOTHESES = 10


class _Hypothesis:
    """A reference and an offset. Each query frame lends it one match, the best in step with it."""

    def __init__(self, reference: int, offset_s: float, pyramid: Pyramid, frames: int) -> None:
        self.reference, self.offset_s, self.pyramid = reference, offset_s, pyramid
        self.pairs: deque[Pair | None] = deque(maxlen=frames)

    def feed(self, stream_s: float, by_reference: dict[int, list[FrameMatch]]) -> None:
        self.pyramid.sample(stream_s)
        matches, due_s = by_reference.get(self.reference), stream_s - self.offset_s
        if not matches:
            self.pairs.append(None)
            return
        best = max(matches, key=lambda m: m.similarity / (1 + 2 * abs(m.reference_s - due_s)))
        self.pyramid.match(stream_s, best.reference_s + self.offset_s, best.similarity)
        self.pairs.append((stream_s, best) if abs(best.reference_s - due_s) <= 1 else None)


class PyramidMatcher:
    """The ten (reference, offset) bins with most votes keep a pyramid each while they lead."""

    def __init__(self, window_s: float, step_s: float, levels: int, single_level: bool) -> None:
        self._window_s, self._step_s = window_s, step_s
        self._levels, self._single_level = levels, single_level
        self._frames = round(window_s / step_s)
        self._window: deque[tuple[Sample, dict[int, list[FrameMatch]]]] = deque()
        self._votes: Counter[tuple[int, int]] = Counter()
        self._hypotheses: dict[tuple[int, int], _Hypothesis] = {}

    def feed(self, sample: Sample) -> None:
        by_reference: dict[int, list[FrameMatch]] = {}
        for match in sample.matches:
            by_reference.setdefault(match.reference, []).append(match)
        self._window.append((sample, by_reference))
        self._vote(sample, 1)
        if len(self._window) > self._frames:
            self._vote(self._window.popleft()[0], -1)
        for hypothesis in self._hypotheses.values():
            hypothesis.feed(sample.stream_s, by_reference)

    def assertions(self) -> list[Assertion]:
        leaders = [key for key, _ in self._votes.most_common(HYPOTHESES)]
        self._hypotheses = {key: self._hypotheses.get(key) or self._start(*key) for key in leaders}
        found = []
        for hypothesis in self._hypotheses.values():
            if pairs := [pair for pair in hypothesis.pairs if pair]:
                detector = self._window[-1][0].detector
                found.append(assertion(detector, hypothesis.pyramid.score(), pairs, self._step_s))
        return found

    def _vote(self, sample: Sample, sign: int) -> None:
        """Votes are whole numbers, so that taking them back leaves nothing behind."""
        for match in sample.matches:
            key = match.reference, round((sample.stream_s - match.reference_s) / self._step_s)
            self._votes[key] += sign * (1 + int(match.similarity * 1000))
            if not self._votes[key]:
                del self._votes[key]

    def _start(self, reference: int, steps: int) -> _Hypothesis:
        pyramid = Pyramid(self._window_s, self._levels, single_level=self._single_level)
        hypothesis = _Hypothesis(reference, steps * self._step_s, pyramid, self._frames)
        # A stream's first frames must not pass for a whole window.
        for missing in range(self._frames - len(self._window), 0, -1):
            pyramid.sample(self._window[0][0].stream_s - missing * self._step_s)
        for sample, by_reference in self._window:
            hypothesis.feed(sample.stream_s, by_reference)
        return hypothesis
