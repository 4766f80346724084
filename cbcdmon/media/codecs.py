"""Describes how a track is coded, and notices when a broadcaster changes that mid-stream."""

from __future__ import annotations

import re
from typing import Any

import av

from cbcdmon.media.packets import MAX_PIXELS, Codec

_SELF_DESCRIBING_SOUND = ("aac", "ac3", "eac3", "mp2", "mp3", "opus", "flac", "vorbis", "pcm_")
_FORMATS_WITH_ROTATION = ("mov", "matroska")
_FORMATS_IN_DECODE_ORDER = ("avi", "h264", "hevc")

# How a keyframe or sound frame starts in a transport stream, and the decoders that accept it.
_PICTURE_SIGNS = {
    re.compile(rb"\0+\x01\xb3"): ("mpeg2video", "mpeg1video"),
    re.compile(rb"\0+\x01[\x09\x67]"): ("h264",),
    re.compile(rb"\0+\x01[\x46\x40]\x01"): ("hevc",),
}
_SOUND_SIGNS = {
    re.compile(rb"\xff[\xf0\xf1\xf8\xf9]"): ("aac",),
    re.compile(rb"\x56[\xe0-\xff]"): ("aac_latm",),
    re.compile(rb"\x0b\x77"): ("eac3", "ac3"),
    re.compile(rb"\xff[\xf2-\xf5\xfa-\xfd]"): ("mp3float", "mp3", "mp2", "mp2float"),
}


def describe(
    stream: av.VideoStream | av.AudioStream, first: av.Packet[Any], previous: Codec | None
) -> Codec:
    """`previous` itself if it still applies, so that decoders carry on across HLS segments."""
    context, container = stream.codec_context, stream.container.format.name
    in_band = container == "mpegts"
    if (
        previous
        and previous.name == context.name
        and previous.extradata == context.extradata
        and not previous.borrowed
    ):
        return previous
    if isinstance(stream, av.AudioStream):
        sound = stream.codec_context
        return Codec(
            sound.name,
            sound.extradata,
            sample_rate=sound.sample_rate,
            layout=sound.layout.name if sound.channels else None,
            borrowed=None if sound.name.startswith(_SELF_DESCRIBING_SOUND) else sound,
        )
    picture = stream.codec_context
    return Codec(
        picture.name,
        picture.extradata,
        picture.codec_tag,
        picture.width,
        picture.height,
        picture.pix_fmt,
        picture.bits_per_coded_sample,
        sample_aspect=None if in_band else stream.sample_aspect_ratio or None,
        rotation=_rotation(stream, first) if container.startswith(_FORMATS_WITH_ROTATION) else 0,
        in_decode_order=container in _FORMATS_IN_DECODE_ORDER and picture.name in ("h264", "hevc"),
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


class CodingWatch:
    """PyAV keeps a PID's first codec for good, so a new one is told from the packets."""

    def __init__(self, codec: Codec, picture: bool) -> None:
        self._signs = _PICTURE_SIGNS if picture else _SOUND_SIGNS
        self._sign = next((s for s, names in self._signs.items() if codec.name in names), None)
        # Damaged sound can start with any two bytes, so one frame proves nothing.
        self._needed = 1 if picture else 3
        self._seen: list[re.Pattern[bytes]] = []

    def changed(self, data: av.Packet[Any]) -> Codec | None:
        """Call with key packets. The new codec, once it is certain."""
        if self._sign is None or self._sign.match(data):
            self._seen.clear()
            return None
        sign = next((sign for sign in self._signs if sign.match(data)), None)
        self._seen = [seen for seen in self._seen if seen is sign] + ([sign] if sign else [])
        if sign is None or len(self._seen) < self._needed:
            return None
        self._sign = sign
        return Codec(self._signs[sign][0])
