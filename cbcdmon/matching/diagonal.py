"""The diagonal sequence matcher (vocabulary-tree paper, 5.3)."""

from collections import deque
from dataclasses import dataclass, field

from cbcdmon.matching.frame_matches import Assertion, Pair, Sample, assertion

SHORTEST_RUN = 2
# A run that scores less than this share of the best one is not worth joining.
_WEAKEST_RUN = 0.2
# Runs join across this many inserted or deleted frames, and this many that match nothing.
_LARGEST_SLIP = 1
_LONGEST_GAP = 3
_REFERENCES = 3


@dataclass
class _Run:
    """Consecutive non-zero cells of one diagonal of one reference's match matrix."""

    diagonal: int
    first_row: int
    pairs: list[Pair] = field(default_factory=list)
    score: float = 0.0

    @property
    def end_row(self) -> int:
        return self.first_row + len(self.pairs)


class DiagonalMatcher:
    """Finds runs in the window, drops the short and the weak, and joins neighbours."""

    def __init__(self, window_s: float, step_s: float) -> None:
        self._step_s = step_s
        self._frames = round(window_s / step_s)
        self._window: deque[Sample] = deque(maxlen=self._frames)

    def feed(self, sample: Sample) -> None:
        self._window.append(sample)

    def assertions(self) -> list[Assertion]:
        chains = sorted(map(_best_chain, self._runs().values()), key=lambda chain: -chain[0])
        return [
            assertion(self._window[-1].detector, score / self._frames, pairs, self._step_s)
            for score, pairs in chains[:_REFERENCES]
        ]

    def _runs(self) -> dict[int, list[_Run]]:
        """For each reference, in order of their first rows."""
        latest: dict[tuple[int, int], _Run] = {}
        runs = []
        for row, sample in enumerate(self._window):
            for match in sample.matches:
                diagonal = round(match.reference_s / self._step_s) - row
                run = latest.get((match.reference, diagonal))
                if run is None or run.end_row < row:
                    run = latest[match.reference, diagonal] = _Run(diagonal, row)
                    runs.append(run)
                if run.end_row == row:
                    run.pairs.append((sample.stream_s, match))
                    run.score += match.similarity
        runs = [run for run in runs if len(run.pairs) >= SHORTEST_RUN]
        weakest = _WEAKEST_RUN * max((run.score for run in runs), default=0)
        by_reference: dict[int, list[_Run]] = {}
        for run in runs:
            if run.score >= weakest:
                by_reference.setdefault(run.pairs[0][1].reference, []).append(run)
        return by_reference


def _best_chain(runs: list[_Run]) -> tuple[float, list[Pair]]:
    """Where two joined runs share rows, the earlier one keeps them."""
    chains: list[tuple[float, list[Pair]]] = []
    for run in runs:
        best = run.score, run.pairs
        for before, (score, pairs) in zip(runs, chains, strict=False):
            near = abs(before.diagonal - run.diagonal) <= _LARGEST_SLIP
            if near and run.first_row - _LONGEST_GAP <= before.end_row < run.end_row:
                added = run.pairs[max(0, before.end_row - run.first_row) :]
                score += sum(match.similarity for _, match in added)
                if score > best[0]:
                    best = score, pairs + added
        chains.append(best)
    return max(chains, key=lambda chain: chain[0])
