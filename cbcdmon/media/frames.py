"""Decoded frames, and the one way in which references and streams are both scaled."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

import av
import cv2
import numpy as np

from cbcdmon.arrays import Array

_FULL_RANGE = 2  # AVCOL_RANGE_JPEG


@cache
def _planar_depth(pixel_format: str) -> int | None:
    """Bits per sample of a format whose planes can be viewed in place."""
    found = re.fullmatch(r"yuv[aj]?4\d\dp(?:(\d+)le)?", pixel_format)
    return int(found[1] or 8) if found else None


def _shrink(plane: Array, width: int, height: int) -> Array:
    """Bilinear to twice the size, then a 2x2 mean: near an area filter at a tenth of its cost."""
    if plane.shape == (height, width):
        return plane.copy()
    if plane.shape != (2 * height, 2 * width):
        plane = cv2.resize(plane, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)


@dataclass(frozen=True, slots=True)
class Frame:
    """A decoded frame. Every view of it is upright, 8-bit and in video range (16 to 235)."""

    stream_s: float
    duration_s: float
    aspect: float  # Width over height as displayed.
    quarter_turns: int  # Counterclockwise, to make `raw` upright.
    raw: av.VideoFrame

    def size(self, longer_side: int) -> tuple[int, int]:
        """Width and height with square pixels."""
        if self.aspect >= 1:
            return longer_side, max(2, round(longer_side / self.aspect))
        return max(2, round(longer_side * self.aspect)), longer_side

    def gray(self, longer_side: int) -> Array:
        """uint8 luma with square pixels."""
        return self._plane(self._planar(), 0, *self.size(longer_side))

    def yuv(self, width: int, height: int) -> Array:
        """uint8 I420 of shape (height * 3 / 2, width), stretched to this even size."""
        planar = self._planar()
        planes = [self._plane(planar, 0, width, height)]
        planes += [self._plane(planar, index, width // 2, height // 2) for index in (1, 2)]
        return np.concatenate([plane.ravel() for plane in planes]).reshape(-1, width)

    def bgr(self, longer_side: int) -> Array:
        """uint8 full-range colour with square pixels, for people to look at."""
        width, height = self.size(longer_side)
        if self.quarter_turns % 2:
            width, height = height, width
        scaled = self.raw.reformat(width, height, "bgr24", interpolation="AREA", threads=1)
        return np.ascontiguousarray(np.rot90(scaled.to_ndarray(), self.quarter_turns))

    def _planar(self) -> av.VideoFrame:
        if _planar_depth(self.raw.format.name):
            return self.raw
        return self.raw.reformat(format="yuv444p", dst_color_range="MPEG", threads=1)

    def _plane(self, frame: av.VideoFrame, index: int, width: int, height: int) -> Array:
        plane, depth = frame.planes[index], _planar_depth(frame.format.name) or 8
        samples = np.frombuffer(memoryview(plane), np.uint8 if depth == 8 else np.uint16)
        if self.quarter_turns % 2:
            width, height = height, width
        scaled = _shrink(samples.reshape(plane.height, -1)[:, : plane.width], width, height)
        if depth > 8:
            scaled = cv2.convertScaleAbs(scaled, alpha=2.0 ** (8 - depth))
        if frame.color_range == _FULL_RANGE:
            scaled = cv2.convertScaleAbs(scaled, alpha=(224 if index else 219) / 255, beta=16)
        if self.quarter_turns:
            return np.ascontiguousarray(np.rot90(scaled, self.quarter_turns))
        return scaled
