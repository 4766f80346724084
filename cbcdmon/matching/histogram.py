"""The histogram sequence matchers (vocabulary-tree paper, 5.1 and 5.2)."""

from collections import Counter, deque

from cbcdmon.matching.frame_matches import TOP_MATCHES, Assertion, Pair, Sample, assertion


class HistogramMatcher:
    """The reference with most matches in the window, or the largest sum of their scores.

    Matches below `chance` do not count, or a library's only reference would always win in full.
    """

    def __init__(self, window_s: float, step_s: float, chance: float, *, weighted: bool) -> None:
        self._step_s, self._chance, self._weighted = step_s, chance, weighted
        self._frames = round(window_s / step_s)
        self._window: deque[Sample] = deque(maxlen=self._frames)

    def feed(self, sample: Sample) -> None:
        matches = [match for match in sample.matches if match.similarity >= self._chance]
        self._window.append(Sample(sample.detector, sample.stream_s, matches))

    def assertions(self) -> list[Assertion]:
        totals: dict[int, float] = {}
        for sample in self._window:
            for match in sample.matches:
                weight = match.similarity if self._weighted else 1.0
                totals[match.reference] = totals.get(match.reference, 0.0) + weight
        if not totals:
            return []
        reference = max(totals, key=totals.__getitem__)
        score = totals[reference] / (self._frames * TOP_MATCHES)
        return [assertion(self._window[-1].detector, score, self._locate(reference), self._step_s)]

    def _locate(self, reference: int) -> list[Pair]:
        """The paper names a reference and stops. Events need times: take the heaviest offset."""
        by_offset: dict[int, list[Pair]] = {}
        votes: Counter[int] = Counter()
        for sample in self._window:
            for match in sample.matches:
                if match.reference == reference:
                    steps = round((sample.stream_s - match.reference_s) / self._step_s)
                    by_offset.setdefault(steps, []).append((sample.stream_s, match))
                    votes[steps] += int(match.similarity * 1e6)
        return by_offset[votes.most_common(1)[0][0]]
