"""Temporal pyramid matching over a sliding window (multimodal paper, 4.5)."""

import math


class Pyramid:
    """The score of one hypothesis over the last `window_s`, which moves by one finest cell.

    Matches are summed for each pair of finest cells, so the state has at most 2 * 4**levels
    numbers however long the hypothesis lives. `single_level` scores the finest level alone, which
    is the baseline of the paper's table III.
    """

    __slots__ = ("_cell_s", "_cells", "_frames", "_newest", "_single_level", "_sums")

    def __init__(self, window_s: float, levels: int = 3, *, single_level: bool = False) -> None:
        self._cells = 1 << levels
        self._cell_s = window_s / self._cells
        self._single_level = single_level
        self._newest = -(2**62)
        self._frames: dict[int, int] = {}
        self._sums: dict[tuple[int, int], float] = {}

    def sample(self, stream_s: float) -> None:
        """Count one query frame, whether or not anything matches it."""
        cell = self._reach(stream_s)
        if cell > self._newest - self._cells:
            self._frames[cell] = self._frames.get(cell, 0) + 1

    def match(self, stream_s: float, aligned_s: float, similarity: float) -> None:
        """`aligned_s` is the matched reference time, mapped to stream time by the hypothesis."""
        cell, aligned = self._reach(stream_s), math.floor(aligned_s / self._cell_s)
        if min(cell, aligned) > self._newest - self._cells and aligned - cell < self._cells:
            self._sums[cell, aligned] = self._sums.get((cell, aligned), 0.0) + similarity

    def score(self) -> float:
        """Formulas 4 to 6. It exceeds 1 only if a query frame has several matches.

        A match counts on every level down to the one where its two cells part. The weights of
        those levels add up to one half for each level that it fails to reach.
        """
        frames = sum(self._frames.values())
        oldest = self._newest - self._cells + 1
        total = 0.0
        for (cell, aligned), similarity in self._sums.items():
            if cell == aligned:
                total += similarity
            elif aligned <= self._newest and not self._single_level:
                total += similarity / (1 << ((cell - oldest) ^ (aligned - oldest)).bit_length())
        return total / frames if frames else 0.0

    def _reach(self, stream_s: float) -> int:
        """The cell of this time. The window moves on to hold it."""
        cell = math.floor(stream_s / self._cell_s)
        if cell > self._newest:
            self._newest, gone = cell, cell - self._cells
            self._frames = {at: count for at, count in self._frames.items() if at > gone}
            self._sums = {pair: total for pair, total in self._sums.items() if min(pair) > gone}
        return cell
