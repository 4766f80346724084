"""A small H.264 copy of a clip that browsers cannot play. It is no part of the proof."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av

from cbcdmon.arrays import Array
from cbcdmon.media.decoder import FrameDecoder
from cbcdmon.media.files import MediaFile
from cbcdmon.media.frames import Frame
from cbcdmon.media.packets import TICKS_PER_S, TIME_BASE
from cbcdmon.media.sound import RATE, SoundDecoder

SIDE = 640
X264_OPTIONS = {"preset": "ultrafast", "crf": "26", "threads": "1", "g": "50"}


class _Preview:
    def __init__(self, out: av.container.OutputContainer, first: Frame | None, sound: bool) -> None:
        self._out = out
        self._picture = self._sound = None
        self._last_pts, self._samples = -1, 0
        if first:
            self._picture = out.add_stream("libx264", options=X264_OPTIONS, time_base=TIME_BASE)
            self._picture.width, self._picture.height = (n + n % 2 for n in first.size(SIDE))
        if sound:
            self._sound = out.add_stream("aac", RATE, layout="mono")

    def add_frames(self, frames: list[Frame]) -> None:
        for frame in frames:
            pts = round(frame.stream_s * TICKS_PER_S)
            if self._picture and pts > self._last_pts:
                planes = frame.yuv(self._picture.width, self._picture.height)
                small = av.VideoFrame.from_ndarray(planes, "yuv420p")
                small.pts, small.time_base, self._last_pts = pts, TIME_BASE, pts
                self._out.mux(self._picture.encode(small))

    def add_samples(self, samples: Array) -> None:
        if self._sound and len(samples):
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "fltp", "mono")
            frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), self._samples
            self._samples += len(samples)
            self._out.mux(self._sound.encode(frame))

    def flush(self) -> None:
        if self._picture:
            self._out.mux(self._picture.encode(None))
        if self._sound:
            self._out.mux(self._sound.encode(None))


def write_preview(clip: Path, destination: Path) -> None:
    """The sound is what the detectors heard: mono, at telephone bandwidth."""
    pictures, sound = FrameDecoder(SIDE), SoundDecoder()
    options = {"movflags": "faststart"}
    first = _first_frame(clip)
    with MediaFile(clip) as media, av.open(destination, "w", "mp4", options) as out:
        preview = _Preview(out, first, media.has_sound)
        for packet in media.packets():
            if packet.track == "picture":
                preview.add_frames(pictures.feed(packet))
            else:
                preview.add_samples(sound.feed(packet))
        preview.add_frames(pictures.flush())
        preview.add_samples(sound.flush())
        preview.flush()


def _first_frame(clip: Path) -> Frame | None:
    decoder = FrameDecoder(SIDE)
    with MediaFile(clip) as media, suppress(StopIteration):
        pictures = (packet for packet in media.packets() if packet.track == "picture")
        return next(frame for packet in pictures for frame in decoder.feed(packet))
    return None
