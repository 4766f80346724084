"""Maps stream time to UTC, so that times follow the media and not the moment of processing."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

# The fastest drift between the sender's clock and ours that is followed. Raising it lets a long
# backlog pull times later: by this share of the backlog's length.
MAX_DRIFT = 500e-6
# A delay that stays the same for two such windows, with no backlog, is a step in the source.
WINDOW_S = 4.0
STEP_S = 0.2
_KNOT_EVERY_S = 60.0
_KNOTS = 2880


@dataclass(slots=True)
class _Knot:
    stream_s: float
    offset_s: float  # Unix time minus stream time, from `stream_s` on.


@dataclass(slots=True)
class _Window:
    opened_unix_s: float
    least_offset_s: float = math.inf
    waited_s: float = 0.0


class StreamClock:
    """Uses the source's own dates if it states any, and else the times at which packets arrive.

    A packet can be late but never early, so the least delayed packets set the arrival clock.
    """

    def __init__(self, now: Callable[[], float] = time.time) -> None:
        self.burst_s = 0.0  # Media that normally arrives all at once, as a segment does.
        self._now = now
        self._arrivals: deque[_Knot] = deque(maxlen=_KNOTS)
        self._dates: deque[_Knot] = deque(maxlen=_KNOTS)
        self._window = self._previous = _Window(now())
        self._knot_unix_s = self._window.opened_unix_s
        self._late_from_s: float | None = None
        self._newest_s = 0.0

    @property
    def name(self) -> str:
        return "program-date-time" if self._dates else "arrival"

    def utc(self, stream_s: float) -> datetime:
        knots = (self._dates or self._arrivals).copy()  # Another thread may be reading packets.
        if not knots:
            return datetime.fromtimestamp(self._now(), UTC)
        knot = next((knot for knot in reversed(knots) if knot.stream_s <= stream_s), knots[0])
        return datetime.fromtimestamp(stream_s + knot.offset_s, UTC)

    def lag_s(self, stream_s: float | None = None) -> float:
        """How long ago this position, by default the newest, could have been read."""
        if not self._arrivals:
            return 0.0
        position_s = self._newest_s if stream_s is None else stream_s
        return max(0.0, self._now() - position_s - self._arrivals[-1].offset_s - self.burst_s)

    def date(self, stream_s: float, utc: datetime) -> None:
        """The source says that this position aired at this time."""
        offset_s = utc.timestamp() - stream_s
        if not self._dates or abs(offset_s - self._dates[-1].offset_s) > 0.01:
            self._dates.append(_Knot(stream_s, offset_s))

    def arrive(self, stream_s: float, waited_s: float) -> None:
        """A packet due at this stream time has just been read, after this long a wait."""
        now_s, window = self._now(), self._window
        offset_s = now_s - stream_s
        if not self._arrivals:
            self._arrivals.append(_Knot(stream_s, offset_s))
        knot = self._arrivals[-1]
        if offset_s < knot.offset_s + STEP_S:
            self._late_from_s = None
            if offset_s < knot.offset_s:
                knot.offset_s = offset_s
        elif self._late_from_s is None:
            self._late_from_s = stream_s
        if offset_s < window.least_offset_s:
            window.least_offset_s = offset_s
        if stream_s > self._newest_s:
            self._newest_s = stream_s
        window.waited_s += waited_s
        if abs(now_s - window.opened_unix_s) >= WINDOW_S + 2 * self.burst_s:
            self._close_window(now_s)

    def _close_window(self, now_s: float) -> None:
        window, previous, knot = self._window, self._previous, self._arrivals[-1]
        elapsed_s = abs(now_s - window.opened_unix_s)
        steady = window is not previous and (
            abs(window.least_offset_s - previous.least_offset_s) < STEP_S / 2
        )
        if self._late_from_s is not None and steady and window.waited_s > elapsed_s / 4:
            self._arrivals.append(_Knot(self._late_from_s, window.least_offset_s))
            self._knot_unix_s, self._late_from_s = now_s, None
        else:
            knot.offset_s = min(window.least_offset_s, knot.offset_s + MAX_DRIFT * elapsed_s)
            if self._late_from_s is None and now_s - self._knot_unix_s >= _KNOT_EVERY_S:
                self._arrivals.append(_Knot(self._newest_s, knot.offset_s))
                self._knot_unix_s = now_s
        self._previous, self._window = window, _Window(now_s)
