"""The latest compressed packets."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from itertools import islice

from cbcdmon.media.packets import Packet

# Times that differ by less than this are the same time, rounded differently.
EPSILON_S = 1e-4
# Enough for a stream that runs ahead of a live reference. It is much of a worker's memory.
BUFFER_S = 42.0
# What a packet costs beside its data. It also bounds the count where time stands still.
_OVERHEAD_BYTES = 400


class PacketBuffer:
    """Drops its oldest packets once it spans more than `seconds` or holds more than `max_bytes`.

    Picture packets are numbered in decode order, so that a decoder can keep its place.
    """

    def __init__(self, seconds: float = BUFFER_S, max_bytes: int = 192 << 20) -> None:
        self.seconds, self.max_bytes = seconds, max_bytes
        self.size_bytes = 0
        self.newest_s = 0.0
        self.first_number = 0
        self.next_number = 0
        self._packets: deque[Packet] = deque()
        self._pictures: deque[Packet] = deque()
        self._keys: deque[tuple[float, int]] = deque()

    @property
    def oldest_s(self) -> float:
        return self._packets[0].stream_s if self._packets else self.newest_s

    def append(self, packet: Packet) -> None:
        packets = self._packets
        packets.append(packet)
        self.size_bytes += packet.data.size + _OVERHEAD_BYTES
        if packet.stream_s > self.newest_s:
            self.newest_s = packet.stream_s
        if packet.track == "picture":
            if packet.key:
                self._keys.append((packet.stream_s, self.next_number))
            self._pictures.append(packet)
            self.next_number += 1
        horizon_s = self.newest_s - self.seconds
        while packets and (packets[0].stream_s < horizon_s or self.size_bytes > self.max_bytes):
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        oldest = self._packets.popleft()
        self.size_bytes -= oldest.data.size + _OVERHEAD_BYTES
        if oldest.track == "picture":
            self._pictures.popleft()
            self.first_number += 1
            if oldest.key:
                self._keys.popleft()

    def key_number(self, stream_s: float, earlier: int = 0) -> int:
        """The keyframe at or before this time, or `earlier` keyframes before that one.

        Failing that, the oldest keyframe; with no keyframe at all, the oldest picture.
        """
        if not self._keys:
            return self.first_number
        after = bisect_right(self._keys, (stream_s + EPSILON_S, 0))
        return self._keys[max(0, after - 1 - earlier)][1]

    def pictures_from(self, number: int) -> Iterator[Packet]:
        """Picture packets in decode order. Nothing may be appended while this is in use."""
        return islice(self._pictures, max(0, number - self.first_number), None)

    def between(self, start_s: float, end_s: float) -> list[Packet]:
        """Both tracks in order of arrival, from the keyframe at or before `start_s`.

        A few pictures past `end_s` are included where earlier ones need them to be decoded.
        """
        pictures = list(self.pictures_from(self.key_number(start_s)))
        while pictures and pictures[-1].stream_s >= end_s - EPSILON_S:
            pictures.pop()
        from_s = min(start_s, pictures[0].stream_s) if pictures else start_s
        chosen = set(map(id, pictures))
        return [
            packet
            for packet in self._packets
            if id(packet) in chosen
            or (packet.track == "sound" and from_s - packet.duration_s < packet.stream_s < end_s)
        ]
