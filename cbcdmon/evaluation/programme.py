"""Composes a programme from pieces of footage, and encodes it as a media file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import av
import numpy as np

from cbcdmon.arrays import Array

SAMPLE_RATE = 32000

Size = tuple[int, int]
# (BGR frame, seconds into the piece) -> BGR frame of the same size.
PictureAlteration = Callable[[Array, float], Array]
# All of a piece's samples -> as many samples.
SoundAlteration = Callable[[Array], Array]


class Source(Protocol):
    """Footage that can be read from any position."""

    def frames(self, times_s: Iterable[float], size: Size) -> Iterator[Array]:
        """One BGR frame of (width, height) for each time. The times ascend."""

    def samples(self, start_s: float, seconds: float) -> Array:
        """Mono float32 sound at SAMPLE_RATE."""


@dataclass(frozen=True)
class Piece:
    """`seconds` of a programme, which play `seconds * speed` of the source from `start_s`.

    `dub` replaces the source's sound. Speed changes the pitch too, as a fast tape does.
    """

    source: Source
    seconds: float
    start_s: float = 0.0
    speed: float = 1.0
    dub: Source | None = None
    alter_picture: PictureAlteration | None = None
    alter_sound: SoundAlteration | None = None

    def frames(self, size: Size, fps: int) -> Iterator[Array]:
        times_s = [number / fps for number in range(round(self.seconds * fps))]
        frames = self.source.frames((self.start_s + t * self.speed for t in times_s), size)
        for time_s, frame in zip(times_s, frames, strict=True):
            yield self.alter_picture(frame.copy(), time_s) if self.alter_picture else frame

    def samples(self, fps: int) -> Array:
        """As long as the piece's whole frames, so that the tracks never drift apart."""
        count = round(round(self.seconds * fps) / fps * SAMPLE_RATE)
        sound = (self.dub or self.source).samples(self.start_s, self.seconds * self.speed)
        played = np.interp(np.arange(count) * self.speed, np.arange(len(sound)), sound)
        sound = played.astype(np.float32)
        return self.alter_sound(sound) if self.alter_sound else sound


@dataclass(frozen=True)
class Encoding:
    """A codec of None leaves that track out. `options` go to the picture encoder."""

    size: Size = (320, 180)
    fps: int = 25
    gop: int = 50
    picture_codec: str | None = "libx264"
    sound_codec: str | None = "aac"
    options: Mapping[str, str] = field(default_factory=dict)


# B-frames and a fixed GOP, as broadcast encoders make them, at little cost.
_PICTURE_OPTIONS = {
    "libx264": {"preset": "superfast", "crf": "24", "sc_threshold": "0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
}
_SOUND_OPTIONS = {"aac": {"aac_coder": "fast"}}


def write_programme(path: Path, pieces: Sequence[Piece], encoding: Encoding | None = None) -> Path:
    """The suffix picks the container. A `.wav` file holds the sound alone."""
    encoding = encoding or Encoding()
    if path.suffix == ".wav":
        encoding = Encoding(fps=encoding.fps, picture_codec=None, sound_codec="pcm_s16le")
    frames = (frame for piece in pieces for frame in piece.frames(encoding.size, encoding.fps))
    sound = [piece.samples(encoding.fps) for piece in pieces if encoding.sound_codec]
    return write_tracks(path, frames, np.concatenate(sound or [np.zeros(0)]), encoding)


def write_tracks(path: Path, frames: Iterable[Array], sound: Array, encoding: Encoding) -> Path:
    """Encode BGR frames and mono samples, interleaved."""
    with av.open(str(path), "w") as container:
        video = _add_picture(container, encoding) if encoding.picture_codec else None
        audio = _add_sound(container, encoding.sound_codec) if encoding.sound_codec else None
        written = 0

        def write_sound(until: int) -> None:
            nonlocal written
            if audio and len(part := sound[written:until]):
                block = np.clip(part, -1, 1).astype(np.float32)[None]
                frame = av.AudioFrame.from_ndarray(block, format="flt", layout="mono")
                frame.sample_rate, frame.pts = SAMPLE_RATE, written
                container.mux(audio.encode(frame))
            written = until

        if video:
            for number, bgr in enumerate(frames):
                picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(bgr), format="bgr24")
                picture.pts = number
                container.mux(video.encode(picture))
                write_sound((number + 1) * SAMPLE_RATE // encoding.fps)
            container.mux(video.encode(None))
        if audio:
            write_sound(len(sound))
            container.mux(audio.encode(None))
    return path


def _add_picture(container: Any, encoding: Encoding) -> Any:
    codec = encoding.picture_codec or ""
    options = {**_PICTURE_OPTIONS.get(codec, {"b": "1500k"}), **encoding.options}
    stream = container.add_stream(codec, rate=encoding.fps, options=options)
    stream.width, stream.height = encoding.size
    stream.pix_fmt = "yuv420p"
    stream.codec_context.gop_size = encoding.gop
    stream.codec_context.thread_count = 1
    return stream


def _add_sound(container: Any, codec: str) -> Any:
    stream = container.add_stream(
        codec, rate=SAMPLE_RATE, layout="mono", options=_SOUND_OPTIONS.get(codec, {})
    )
    stream.bit_rate = 64000
    return stream
