"""A reference's picture as a tiny H.264 film, which verification, edges and stills all read."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice

import av
import cv2
import numpy as np

from cbcdmon.arrays import Array

WIDTH, HEIGHT = 160, 90  # whatever the reference's shape
FPS = 25
CHUNK_FRAMES = 50
# Lowering `crf` or raising the rate limit (kb/s) keeps fainter motion, and costs disk.
_X264 = (
    f"keyint={CHUNK_FRAMES}:min-keyint={CHUNK_FRAMES}:scenecut=0:crf=24:vbv-maxrate=42:"
    "vbv-bufsize=192:bframes=3:chroma-qp-offset=6:rc-lookahead=8:psy=0:no-deblock=1"
)


class ProxyWriter:
    """Takes one I420 frame per 1/FPS seconds, and gives chunks that each decode alone."""

    def __init__(self) -> None:
        self._encoder = encoder = av.VideoCodecContext.create("libx264", "w")
        encoder.width, encoder.height, encoder.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        encoder.time_base, encoder.framerate = Fraction(1, FPS), Fraction(FPS)
        encoder.thread_count = 1
        encoder.options = {"preset": "veryfast", "x264-params": _X264}
        self.frames = 0
        self._packets: list[bytes] = []

    def feed(self, i420: Array) -> list[bytes]:
        frame = av.VideoFrame.from_ndarray(i420, format="yuv420p")
        frame.pts = self.frames
        self.frames += 1
        return self._collect(frame)

    def flush(self) -> list[bytes]:
        chunks = self._collect(None) if self.frames else []
        return [*chunks, b"".join(self._packets)] if self._packets else chunks

    def _collect(self, frame: av.VideoFrame | None) -> list[bytes]:
        chunks = []
        for packet in self._encoder.encode(frame):
            self._packets.append(bytes(packet))
            if len(self._packets) == CHUNK_FRAMES:
                chunks.append(b"".join(self._packets))
                self._packets = []
        return chunks


def frames(chunk: bytes) -> Iterator[av.VideoFrame]:
    decoder = av.VideoCodecContext.create("h264", "r")
    decoder.thread_count = 1
    for packet in (*decoder.parse(chunk), *decoder.parse(None), None):
        yield from decoder.decode(packet)


class GrayChunk:
    """A chunk's luma, decoded only as far as it is asked for."""

    def __init__(self, chunk: bytes) -> None:
        self._frames = frames(chunk)
        self._gray = np.empty((CHUNK_FRAMES, HEIGHT, WIDTH), np.uint8)
        self._count = 0

    def take(self, within: Array) -> Array:
        """Past the end of a short chunk, its last frame repeats."""
        for frame in islice(self._frames, max(within.max() + 1 - self._count, 0)):
            plane = np.frombuffer(memoryview(frame.planes[0]), np.uint8)
            self._gray[self._count] = plane.reshape(HEIGHT, -1)[:, :WIDTH]
            self._count += 1
        if self._count == CHUNK_FRAMES:
            self._frames = iter(())  # frees the decoder
        return self._gray[: self._count].take(within, 0, mode="clip")


def still(chunk: bytes, within: int, aspect: float) -> Array:
    """One frame as BGR, twice enlarged and in the reference's own shape."""
    frame = list(frames(chunk))[: within + 1][-1]
    size = (round(2 * WIDTH * min(aspect, 1)), round(2 * WIDTH / max(aspect, 1)))
    return cv2.resize(frame.to_ndarray(format="bgr24"), size, interpolation=cv2.INTER_CUBIC)
