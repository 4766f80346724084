"""The straight line that maps stream time to reference time, refitted as a copy runs."""

from collections import deque

ANCHORS = 60  # raising it steadies the speed, and follows a drifting clock more slowly


class Alignment:
    """A least-squares line through recent anchors, pulled towards the speed it started with.

    `stiffness_s2` weighs that pull against the anchors' spread. It fades as they grow apart.
    """

    def __init__(
        self, stream_s: float, reference_s: float, speed: float = 1.0, stiffness_s2: float = 4.0
    ) -> None:
        self._anchors: deque[tuple[float, float]] = deque(maxlen=ANCHORS)
        self._first_speed = self.speed = speed
        self._stiffness_s2 = stiffness_s2
        self._stream_s = self._reference_s = self._span_s = 0.0
        self.anchor(stream_s, reference_s)

    def anchor(self, stream_s: float, reference_s: float) -> None:
        self._anchors.append((stream_s, reference_s))
        streams, references = zip(*self._anchors, strict=True)
        self._stream_s = mean_s = sum(streams) / len(streams)
        self._reference_s = sum(references) / len(streams)
        spread = sum((s - mean_s) ** 2 for s in streams)
        together = sum((s - mean_s) * (r - self._reference_s) for s, r in self._anchors)
        self._span_s = max(streams) - min(streams)
        pull = self._stiffness_s2 / (1 + (self._span_s / 2) ** 2)
        self.speed = (together + pull * self._first_speed) / (spread + pull)

    def reference_s(self, stream_s: float) -> float:
        return self._reference_s + (stream_s - self._stream_s) * self.speed

    def stream_s(self, reference_s: float) -> float:
        return self._stream_s + (reference_s - self._reference_s) / self.speed

    @property
    def measured_speed(self) -> float:
        """Exactly 1 unless the anchors can tell it from 1."""
        return 1.0 if abs(self.speed - 1) * max(self._span_s, 3) < 0.05 else self.speed
