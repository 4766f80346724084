"""Packets between the thread that reads a source and the one that examines it."""

import threading
import time
from collections import deque
from dataclasses import dataclass

from cbcdmon.engine.engine import Effort
from cbcdmon.media.packets import Packet

# A full backlog makes the reader wait. Live sources never get there: they are skipped first.
MAX_BYTES = 32 << 20
MAX_PACKETS = 20_000
# Lags at which work is shed. Raising them delays alerts; lowering them sheds on an HLS burst.
REDUCE_LAG_S = 3.0
SKIP_LAG_S = 10.0
CAUGHT_UP_LAG_S = 1.0
CALM_S = 10.0


@dataclass(frozen=True, slots=True)
class Load:
    """How long a packet waited, the media seconds queued behind it, and the share of room used."""

    lag_s: float
    queued_s: float
    fullness: float


class Backlog:
    def __init__(self) -> None:
        self._waiting: deque[tuple[float, Packet]] = deque()
        self._room = threading.Condition()
        self.bytes = 0

    def put(self, packet: Packet) -> None:
        with self._room:
            self._room.wait_for(lambda: self._fullness() < 1)
            self._waiting.append((time.monotonic(), packet))
            self.bytes += packet.data.size

    def take(self) -> tuple[Packet, Load] | None:
        with self._room:
            if not self._waiting:
                return None
            fullness, newest_s = self._fullness(), self._waiting[-1][1].stream_s
            arrived, packet = self._waiting.popleft()
            self.bytes -= packet.data.size
            self._room.notify()
        return packet, Load(time.monotonic() - arrived, newest_s - packet.stream_s, fullness)

    def _fullness(self) -> float:
        return max(self.bytes / MAX_BYTES, len(self._waiting) / MAX_PACKETS)


class Governor:
    """Sheds optional work first, then whole stretches, and restores them once it has caught up."""

    def __init__(self) -> None:
        self._effort = Effort.FULL
        self._pressed_at_s = 0.0

    def effort(self, load: Load, now_s: float) -> Effort:
        # A recording that is served at full speed queues up too, yet nobody is behind on it.
        behind = load.lag_s > CAUGHT_UP_LAG_S and load.lag_s > load.queued_s / 2
        if not behind:
            calm = now_s - self._pressed_at_s > CALM_S
            if self._effort is not Effort.FULL:
                self._effort = Effort.FULL if calm else Effort.REDUCED
            return self._effort
        self._pressed_at_s = now_s
        if load.lag_s > SKIP_LAG_S or load.fullness > 0.8:
            self._effort = Effort.NONE
        elif load.lag_s > REDUCE_LAG_S and self._effort is Effort.FULL:
            self._effort = Effort.REDUCED
        return self._effort
