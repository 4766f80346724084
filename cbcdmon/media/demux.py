"""Turns an open container's packets into packets on the timeline."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard

from cbcdmon.errors import InputError
from cbcdmon.media.codecs import CodingWatch, describe
from cbcdmon.media.options import Selection
from cbcdmon.media.packets import MAX_PIXELS, TICKS_PER_S, TIME_BASE, Codec, Packet, Track
from cbcdmon.media.selection import awaits_service_names, choose_tracks
from cbcdmon.media.timeline import Stamp, Timeline

Coded = tuple["av.Packet[Any]", Codec]

# Options for every container. Probing is kept short, since frames tell their own properties.
DEMUX_OPTIONS = {
    "analyzeduration": "1500000",
    "fpsprobesize": "0",
    "merge_pmt_versions": "1",
    "max_pixels": str(MAX_PIXELS),
    "skip_frame": "all",
    "threads": "1",
}

_USUAL_FRAME_S = 0.04
# DVB repeats service names every 2 s at the most; a programme has about 75 packets a second.
_PACKETS_PER_TRACK_FOR_NAMES = 150


class _TrackReader:
    """Reads one track's timestamps, and fills in the durations that the container leaves out."""

    def __init__(self, stream: av.VideoStream | av.AudioStream, codecs: dict[str, Codec]) -> None:
        self._stream, self._codecs = stream, codecs
        self._picture = isinstance(stream, av.VideoStream)
        self._tick_s = float(stream.time_base or TIME_BASE)
        self._rebase = stream.time_base != TIME_BASE
        self._codec: Codec | None = None
        self._watch: CodingWatch | None = None
        self._position = 0
        self._last_s: float | None = None
        self._duration_s = _USUAL_FRAME_S

    def is_leftover(self, data: av.Packet[Any]) -> bool:
        """A PID's last frame comes out only when that PID returns, which may be hours later."""
        if self._watch is None or (position := data.pos) is None:
            return False
        if position < self._position:
            return True
        self._position = position
        return False

    def stamp(self, data: av.Packet[Any]) -> Stamp[Coded]:
        key, codec = data.is_keyframe, self._codec or self._describe(data)
        if key and self._watch and (changed := self._watch.changed(data)):
            codec = self._codec = changed
        tick_s, dts, pts, duration = self._tick_s, data.dts, data.pts, data.duration
        decode_s = None if dts is None else dts * tick_s
        present_s = None if pts is None or codec.in_decode_order else pts * tick_s
        if duration and duration > 0:
            self._duration_s = duration * tick_s
        elif decode_s is not None and self._last_s is not None and 0 < decode_s - self._last_s < 1:
            self._duration_s = decode_s - self._last_s
        self._last_s = decode_s
        if self._rebase:
            data.time_base = TIME_BASE
        shown = not data.is_discard
        return Stamp(
            self._picture, decode_s, present_s, self._duration_s, key, (data, codec), shown
        )

    def _describe(self, first: av.Packet[Any]) -> Codec:
        kind = self._stream.type
        self._codec = self._codecs[kind] = describe(self._stream, first, self._codecs.get(kind))
        if self._stream.container.format.name == "mpegts":
            self._watch = CodingWatch(self._codec, self._picture)
        return self._codec


class Demuxer:
    """The selected tracks of one container. Raises InputError if they cannot be used.

    Containers that continue each other, as HLS segments do, share one `codecs`.
    """

    def __init__(
        self,
        container: InputContainer,
        selection: Selection,
        codecs: dict[str, Codec] | None = None,
    ) -> None:
        self.container = container
        self._codecs = {} if codecs is None else codecs
        self._packets = self._read()
        self._read_ahead: deque[av.Packet[Any]] = deque()
        try:
            self.tracks = choose_tracks(container, selection)
        except InputError:
            self.await_service_names()
            self.tracks = choose_tracks(container, selection)
        if picture := self.tracks.picture:
            width, height = picture.codec_context.width, picture.codec_context.height
            if width * height > MAX_PIXELS:
                raise InputError(f"its picture, {width}x{height}, is over the 4096x2304 limit")

    def await_service_names(self) -> None:
        """The table of names may come later than the tracks do. Call before `stamps`."""
        batch = 10 * len(self.container.streams)
        with contextlib.suppress(av.FFmpegError):
            for _ in range(_PACKETS_PER_TRACK_FOR_NAMES // 10):
                if not awaits_service_names(self.container):
                    break
                self._read_ahead.extend(islice(self._packets, batch))

    def stamps(self) -> Iterator[Stamp[Coded]]:
        """The tracks' packets, with source times. FFmpeg skips all other tracks."""
        readers = {
            stream.index: _TrackReader(stream, self._codecs)
            for stream in (self.tracks.picture, self.tracks.sound)
            if stream is not None
        }
        for stream in self.container.streams:
            if stream.index not in readers:
                stream.discard = Discard.all
        early = (self._read_ahead.popleft() for _ in range(len(self._read_ahead)))
        for packets in (early, self._packets):
            for data in packets:
                reader = readers.get(data.stream_index)
                if reader and not reader.is_leftover(data):
                    yield reader.stamp(data)

    def _read(self) -> Iterator[av.Packet[Any]]:
        # After the last packet PyAV raises IndexError if PIDs were added on the way.
        with contextlib.suppress(IndexError):
            for data in self.container.demux():
                if data.size:
                    yield data


def place(stamps: Iterable[Stamp[Coded]], timeline: Timeline[Coded]) -> Iterator[Packet]:
    for stamp in stamps:
        for placed in timeline.feed(stamp):
            yield to_packet(placed)
    yield from map(to_packet, timeline.flush())


def to_packet(stamp: Stamp[Coded]) -> Packet:
    data, codec = stamp.payload
    data.pts = pts = round((stamp.present_s or 0.0) * TICKS_PER_S)
    data.dts = round((stamp.decode_s or 0.0) * TICKS_PER_S)
    data.duration = round(stamp.duration_s * TICKS_PER_S)
    track: Track = "picture" if stamp.picture else "sound"
    return Packet(track, pts / TICKS_PER_S, stamp.duration_s, stamp.key, data, codec)
