"""One end of a copy, pushed outward by frames that agree with the reference."""

import math

from cbcdmon.arrays import Array

# Silence on silence or black on black moves an edge this far past the last real agreement.
LONGEST_BLANK_S = 1.5


class Edge:
    """A cumulative-sum change detector. `direction` is 1 for the end and -1 for the start.

    The deficit that a bad patch runs up is capped at `forgiveness`, so that a short run of
    agreement carries the edge over it.
    """

    def __init__(self, stream_s: float, direction: int, forgiveness: float) -> None:
        self.direction = direction
        self._forgiveness = forgiveness
        self.move(stream_s)

    def move(self, stream_s: float) -> None:
        self.stream_s = self.examined_s = self._agreed_s = stream_s
        self._deficit = self.doubt_s = 0.0

    def push(self, outer_s: Array, gains: Array, step_s: float, patience_s: float) -> None:
        """Take frames in outward order, until they have disagreed for `patience_s`.

        A gain is positive for agreement, 0 where both sides are blank, and NaN where the frame
        says nothing. `outer_s` is the side of each frame that faces outward.
        """
        for stream_s, gain in zip(outer_s.tolist(), gains.tolist(), strict=True):
            self.examined_s = stream_s
            if math.isnan(gain):
                continue
            self._deficit = min(self._deficit - gain * step_s, self._forgiveness)
            if self._deficit > 0:
                self.doubt_s += step_s if gain < 0 else 0
                if self.doubt_s >= patience_s:
                    return
            elif gain > 0:
                self.move(stream_s)
            elif abs(stream_s - self._agreed_s) <= LONGEST_BLANK_S:
                self.stream_s = stream_s

    @property
    def unconfirmed_s(self) -> float:
        return abs(self.examined_s - self.stream_s)
