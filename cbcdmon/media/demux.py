"""Turns an open container's packets into packets on the timeline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard

from cbcdmon.errors import InputError
from cbcdmon.media.packets import MAX_PIXELS, TICKS_PER_S, TIME_BASE, Codec, Packet
from cbcdmon.media.selection import Tracks
from cbcdmon.media.timeline import Stamp, Timeline

Coded = tuple["av.Packet[Any]", Codec]

# Options for every container. Probing is kept short, since frames tell their own properties.
DEMUX_OPTIONS = {
    "analyzeduration": "1500000",
    "fpsprobesize": "0",
    "merge_pmt_versions": "1",
    "max_pixels": str(MAX_PIXELS),
    "threads": "1",
}

_SELF_DESCRIBING_SOUND = ("aac", "ac3", "eac3", "mp2", "mp3", "opus", "flac", "vorbis", "pcm_")
_FORMATS_WITH_ROTATION = ("mov", "matroska")
_FORMATS_IN_DECODE_ORDER = ("avi", "h264", "hevc")
_USUAL_FRAME_S = 0.04


def check_picture_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"its picture, {width}x{height}, is over the limit of 4096x2304 pixels")


class _TrackReader:
    """Reads one track's timestamps, and fills in the durations that the container leaves out."""

    def __init__(self, stream: av.VideoStream | av.AudioStream) -> None:
        self._stream = stream
        self._picture = isinstance(stream, av.VideoStream)
        self._tick_s = float(stream.time_base or TIME_BASE)
        self._rebase = stream.time_base != TIME_BASE
        self._codec: Codec | None = None
        self._last_s: float | None = None
        self._duration_s = _USUAL_FRAME_S

    def stamp(self, data: av.Packet[Any]) -> Stamp[Coded]:
        if self._codec is None:
            self._codec = self._describe(data)
        tick_s, dts, pts, duration = self._tick_s, data.dts, data.pts, data.duration
        decode_s = None if dts is None else dts * tick_s
        present_s = None if pts is None or self._codec.in_decode_order else pts * tick_s
        if duration and duration > 0:
            self._duration_s = duration * tick_s
        elif decode_s is not None and self._last_s is not None and 0 < decode_s - self._last_s < 1:
            self._duration_s = decode_s - self._last_s
        self._last_s = decode_s
        if self._rebase:
            data.time_base = TIME_BASE
        return Stamp(
            self._picture,
            decode_s,
            present_s,
            self._duration_s,
            data.is_keyframe,
            (data, self._codec),
            not data.is_discard,
        )

    def _describe(self, first: av.Packet[Any]) -> Codec:
        if isinstance(self._stream, av.VideoStream):
            return _picture_codec(self._stream, first)
        context = self._stream.codec_context
        return Codec(
            context.name,
            context.extradata,
            sample_rate=context.sample_rate,
            layout=context.layout.name if context.channels else None,
            borrowed=None if context.name.startswith(_SELF_DESCRIBING_SOUND) else context,
        )


def _picture_codec(stream: av.VideoStream, first: av.Packet[Any]) -> Codec:
    context, container = stream.codec_context, stream.container.format.name
    aspect = stream.sample_aspect_ratio
    return Codec(
        context.name,
        context.extradata,
        context.codec_tag,
        context.width,
        context.height,
        context.pix_fmt,
        context.bits_per_coded_sample,
        sample_aspect=aspect if aspect and container != "mpegts" else None,
        rotation=_rotation(stream, first) if container.startswith(_FORMATS_WITH_ROTATION) else 0,
        in_decode_order=container in _FORMATS_IN_DECODE_ORDER,
    )


def _rotation(stream: av.VideoStream, first: av.Packet[Any]) -> int:
    """PyAV shows the container's rotation only on frames from the container's own decoder."""
    context = stream.codec_context
    context.thread_count = 1
    context.options = {"skip_loop_filter": "all", "max_pixels": str(MAX_PIXELS)}
    whole = av.Packet(bytes(first))  # Without the flag by which an edit list hides it.
    try:
        frames = context.decode(whole) + context.decode(None)
    except av.FFmpegError:
        return 0
    context.flush_buffers()
    return frames[0].rotation if frames else 0


def read_stamps(container: InputContainer, tracks: Tracks) -> Iterator[Stamp[Coded]]:
    """The chosen tracks' packets, with source times. The demuxer skips all other tracks."""
    readers = {
        stream.index: _TrackReader(stream)
        for stream in (tracks.picture, tracks.sound)
        if stream is not None
    }
    for stream in container.streams:
        if stream.index not in readers:
            stream.discard = Discard.all
    remaining = len(readers)
    for data in container.demux(tracks.streams):
        if data.size:
            yield readers[data.stream_index].stamp(data)
        elif data.pts is None:
            # PyAV ends each track with an empty packet, and fails after them if PIDs were added.
            remaining -= 1
            if not remaining:
                return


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
    return Packet(
        "picture" if stamp.picture else "sound",
        pts / TICKS_PER_S,
        stamp.duration_s,
        stamp.key,
        data,
        codec,
    )
