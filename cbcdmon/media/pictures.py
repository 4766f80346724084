"""Selective decoding: a picture every two seconds to scout with, and every frame on demand."""

from __future__ import annotations

import math
from collections import OrderedDict
from dataclasses import dataclass

from av.video.frame import PictureType

from cbcdmon.arrays import Array
from cbcdmon.media.buffer import EPSILON_S, PacketBuffer
from cbcdmon.media.decoder import FrameDecoder
from cbcdmon.media.frames import Frame
from cbcdmon.media.packets import Packet

__all__ = ["Frame", "FrameDecoder", "Picture", "PictureReader"]

SCOUT_SIDE = 480
DETAIL_SIDE = 320
# Keyframes closer than this to the last scouted picture are skipped. Lowering it costs CPU.
MIN_SCOUT_STEP_S = 1.4
# Without keyframes, a picture is scouted this often. Raising it delays alerts.
SCOUT_STEP_S = 2.0
# Reaching a picture inside a GOP costs many keyframes, so one that is this regular is awaited.
PATIENCE_S = 3.1
# Frames this long before a stretch are decoded with it, as the next request often wants them.
LEAD_IN_S = 0.5
CACHED_FRAMES = 250
# After this long without a request for frames, their decoder and cache are freed: 40 MB at 1080p.
REST_S = 5.0
# No picture comes this long before one that precedes it in decode order.
_REORDER_S = 2.0


@dataclass(frozen=True, slots=True)
class Picture:
    stream_s: float
    duration_s: float
    gray: Array  # uint8 luma, upright, with square pixels.


class _Cursor:
    """A decoder that keeps its place in the buffer."""

    def __init__(self, buffer: PacketBuffer, side: int) -> None:
        self.decoder = FrameDecoder(side)
        self._buffer = buffer
        self.number = -1  # Of the next packet to feed.
        self.valid_from_s = math.inf
        self.passed_s = math.inf  # Frames up to this time have come out, or never will.

    def seek(self, stream_s: float, gradual: bool) -> None:
        """Go on from here if that leads to the frame at this time; else restart at a keyframe."""
        key = self._buffer.key_number(stream_s, earlier=2 if gradual else 0)
        if self.number < key or stream_s <= self.passed_s or stream_s < self.valid_from_s:
            self.decoder.reset()
            self.number, self.passed_s = key, -math.inf
            first = next(self._buffer.pictures_from(key), None)
            # The pictures that lead an open GOP refer to the GOP before it.
            self.valid_from_s = first.stream_s if first else math.inf

    def feed(self, packet: Packet, references_only: bool) -> list[Frame]:
        self.number += 1
        return self._passed(self.decoder.feed(packet, references_only))

    def drain(self) -> list[Frame]:
        frames = self._passed(self.decoder.flush())
        self.passed_s = math.inf
        return frames

    def _passed(self, frames: list[Frame]) -> list[Frame]:
        for frame in frames:
            self.passed_s = max(self.passed_s, frame.stream_s)
        return [frame for frame in frames if frame.stream_s >= self.valid_from_s]


class PictureReader:
    """Decodes as little of the buffer's picture track as its caller needs."""

    def __init__(self, buffer: PacketBuffer) -> None:
        self.latest: Frame | None = None  # The last scouted frame.
        self._buffer = buffer
        self._keys = FrameDecoder(SCOUT_SIDE)
        self._onward = _Cursor(buffer, SCOUT_SIDE)
        self._detail = _Cursor(buffer, DETAIL_SIDE)
        # None stands for a frame that cannot be decoded, so that it is not tried again.
        self._cache: OrderedDict[float, Picture | None] = OrderedDict()
        self._scouted_key_s = -math.inf
        self._key_s = -math.inf
        self._due_s = SCOUT_STEP_S + 0.1
        self._gradual = False  # Intra refresh: "keyframes" only start to build a picture.
        self._ended = False
        self._asked_s = math.inf

    @property
    def frames_decoded(self) -> int:
        decoders = (self._keys, self._onward.decoder, self._detail.decoder)
        return sum(decoder.frames_decoded for decoder in decoders)

    def scout(self, packet: Packet) -> Picture | None:
        """Call with each picture packet, once it is in the buffer."""
        frame = self._scout_key(packet) if packet.key else None
        if frame is None and packet.stream_s >= self._due_s:
            frame = self._scout_onward(packet)
        if frame is None:
            return None
        self.latest = frame
        return Picture(frame.stream_s, frame.duration_s, frame.gray(SCOUT_SIDE))

    def _scout_key(self, packet: Packet) -> Frame | None:
        frame = None
        since_s, gop_s = packet.stream_s - self._scouted_key_s, packet.stream_s - self._key_s
        next_will_do = since_s + gop_s < SCOUT_STEP_S + 0.02
        if since_s > MIN_SCOUT_STEP_S - EPSILON_S and not next_will_do:
            frames = self._keys.feed(packet) + self._keys.flush()
            self._gradual = not frames or frames[0].raw.pict_type == PictureType.P
            if self._gradual:
                return None
            frame, self._scouted_key_s = frames[0], packet.stream_s
        if not self._gradual:
            self._key_s = packet.stream_s
            wait_s = PATIENCE_S if gop_s < PATIENCE_S else SCOUT_STEP_S + 0.1
            self._due_s = packet.stream_s + wait_s
        return frame

    def _scout_onward(self, packet: Packet) -> Frame | None:
        cursor = self._onward
        cursor.seek(packet.stream_s, self._gradual)
        frames: list[Frame] = []
        for pending in self._buffer.pictures_from(cursor.number):
            frames = cursor.feed(pending, references_only=True) or frames
        if not frames or (self.latest and frames[-1].stream_s <= self.latest.stream_s):
            return None
        self._due_s = packet.stream_s + SCOUT_STEP_S
        return frames[-1]

    def rest(self) -> bool:
        """Free what `between` has stopped using. True if that happened just now."""
        if self._buffer.newest_s < self._asked_s + REST_S:
            return False
        self._asked_s, self._detail.number = math.inf, -1
        self._detail.decoder.close()
        self._cache.clear()
        return True

    def flush(self) -> None:
        """The input has ended, so `between` may drain the decoder for the last frames."""
        self._ended = True

    def between(self, start_s: float, end_s: float) -> list[Picture]:
        """Every frame with `start_s <= stream_s < end_s` that the buffer can give yet."""
        self._asked_s = self._buffer.newest_s
        times_s = self._frame_times_s(start_s - EPSILON_S, end_s - EPSILON_S)
        found = {time_s: self._cache[time_s] for time_s in times_s if time_s in self._cache}
        passed_s = -math.inf
        for time_s in times_s:
            if time_s not in found and time_s > passed_s:
                if not self._decode_up_to(time_s, found):
                    break
                passed_s = self._detail.passed_s
            found.setdefault(time_s, None)
        for time_s, picture in found.items():
            self._cache[time_s] = picture
            self._cache.move_to_end(time_s)
        while len(self._cache) > CACHED_FRAMES:
            self._cache.popitem(last=False)
        return [picture for time_s in times_s if (picture := found.get(time_s))]

    def _frame_times_s(self, start_s: float, end_s: float) -> list[float]:
        times_s = set()
        for packet in self._buffer.pictures_from(self._buffer.key_number(start_s)):
            if packet.stream_s > end_s + _REORDER_S:
                break
            if start_s <= packet.stream_s < end_s:
                times_s.add(packet.stream_s)
        return sorted(times_s)

    def _decode_up_to(self, time_s: float, found: dict[float, Picture | None]) -> bool:
        """Add this frame and those met on the way. False if it needs packets yet to come."""
        cursor = self._detail
        cursor.seek(time_s, self._gradual)
        lead_in_s = time_s - LEAD_IN_S
        packets = self._buffer.pictures_from(cursor.number)
        while cursor.passed_s < time_s:
            if packet := next(packets, None):
                skip = packet.stream_s < lead_in_s
                if skip:
                    cursor.valid_from_s = max(cursor.valid_from_s, packet.stream_s + EPSILON_S)
                frames = cursor.feed(packet, references_only=skip)
            elif self._ended:
                frames = cursor.drain()
            else:
                return False
            for frame in frames:
                gray = frame.gray(DETAIL_SIDE)
                found[frame.stream_s] = Picture(frame.stream_s, frame.duration_s, gray)
        return True
