"""A single-threaded picture decoder that survives damage and changes of coding."""

from __future__ import annotations

import contextlib
from collections import deque
from typing import Any, cast

import av

from cbcdmon.media.frames import Frame
from cbcdmon.media.packets import MAX_PIXELS, TICKS_PER_S, Codec, Packet

# These can decode straight to a half or a quarter of their size.
_LOWRES_CODECS = ("mpeg1video", "mpeg2video", "mjpeg")


class FrameDecoder:
    """Decodes every packet that it is fed. Damaged packets give no frame and no error.

    `rough_side` trades exactness for speed, for frames that are shrunk to that size anyway.
    """

    def __init__(self, rough_side: int | None = None) -> None:
        self.frames_decoded = 0
        self._rough_side = rough_side
        self._codec: Codec | None = None
        self._context: av.VideoCodecContext | None = None
        self._skipping = False
        self._rotation, self._pixel_aspect = 0, 1.0
        self._packet_times_s: deque[float] = deque(maxlen=32)

    def feed(self, packet: Packet, references_only: bool = False) -> list[Frame]:
        """The frames that are now due, in presentation order."""
        frames = []
        if packet.codec is not self._codec or self._context is None:
            frames = self.flush()
            self._codec, self._context = packet.codec, self._open(packet.codec)
            self._skipping = False
        if packet.codec.in_decode_order:
            self._packet_times_s.append(packet.stream_s)
        elif references_only != self._skipping:
            self._skipping = references_only
            self._context.skip_frame = "NONREF" if references_only else "DEFAULT"
        return frames + self._decode(packet.data)

    def flush(self) -> list[Frame]:
        """The frames still held for reordering. The next packet should be a keyframe."""
        frames = self._decode(None)
        self.reset()
        return frames

    def reset(self) -> None:
        self._packet_times_s.clear()
        if self._context is not None:
            self._context.flush_buffers()

    def close(self) -> None:
        """Frees the decoder's pictures. It opens anew with the next packet."""
        self.reset()
        self._context = None

    def _open(self, codec: Codec) -> av.VideoCodecContext:
        context = cast("av.VideoCodecContext", av.CodecContext.create(codec.name, "r"))
        context.thread_count = 1
        context.extradata, context.codec_tag = codec.extradata, codec.tag
        context.width, context.height = codec.width, codec.height
        context.bits_per_coded_sample = codec.bits_per_coded_sample
        if codec.pixel_format:
            context.pix_fmt = codec.pixel_format
        options = {"max_pixels": str(MAX_PIXELS)}
        if self._rough_side:
            options["skip_loop_filter"] = "all"
            if codec.name in _LOWRES_CODECS and codec.width >= 2 * self._rough_side:
                # Scouted frames become proof too, so a quarter must leave some to spare.
                options["lowres"] = "2" if codec.width >= 5 * self._rough_side else "1"
        context.options = options
        # Opened now, as some decoders would keep for good the `skip_frame` that they open with.
        with contextlib.suppress(av.FFmpegError):
            context.open()
        return context

    def _decode(self, data: av.Packet[Any] | None) -> list[Frame]:
        if self._context is None or self._codec is None:
            return []
        try:
            decoded = self._context.decode(data)
        except av.FFmpegError:
            return []
        self.frames_decoded += len(decoded)
        timed = (raw for raw in decoded if raw.pts is not None)
        return [self._describe(raw, self._codec, self._context) for raw in timed]

    def _describe(self, raw: av.VideoFrame, codec: Codec, context: av.VideoCodecContext) -> Frame:
        # After a change of size, the context runs ahead of the frames that it still holds.
        if (raw.width, raw.height) == (context.width, context.height):
            self._pixel_aspect = float(codec.sample_aspect or context.sample_aspect_ratio or 1)
        if raw.key_frame:  # A rotation in the bitstream is stated on keyframes alone.
            self._rotation = codec.rotation or raw.rotation
        turns = round((codec.rotation or self._rotation) / 90) % 4
        aspect = raw.width * self._pixel_aspect / raw.height
        times_s = self._packet_times_s
        stream_s = times_s.popleft() if times_s else (raw.pts or 0) / TICKS_PER_S
        duration_s = raw.duration / TICKS_PER_S
        return Frame(stream_s, duration_s, 1 / aspect if turns % 2 else aspect, turns, raw)
