"""Blank pictures, and the borders round a picture's active area."""

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.findings import Region

WHOLE = Region(0.0, 0.0, 1.0, 1.0)
# In grey levels of standard deviation. Raising it passes over dim scenes, and over noisier bars.
BLANK_SPREAD = 2.5


def is_blank(gray: Array) -> bool:
    """Black, or any other single shade."""
    return bool(cv2.meanStdDev(gray)[1][0, 0] < BLANK_SPREAD)


def active_area(gray: Array) -> Region:
    """What is left inside bars of one shade. Captions may cover a quarter of a bar."""
    smooth = cv2.blur(gray, (3, 3))
    top, bottom = _inside(smooth[:, ::8])
    left, right = _inside(smooth[top:bottom:6].T)
    height, width = gray.shape
    if min((bottom - top) / height, (right - left) / width) < 0.25:
        return WHOLE
    return Region(left / width, top / height, (right - left) / width, (bottom - top) / height)


def crop(gray: Array, region: Region) -> Array:
    height, width = gray.shape[:2]
    top, left = round(region.y * height), round(region.x * width)
    return gray[
        top : top + round(region.height * height), left : left + round(region.width * width)
    ]


def _inside(lines: Array) -> tuple[int, int]:
    """The first line that differs from the border before it, and the line after the last."""

    def border(from_edge: Array) -> int:
        shade = int(np.sort(from_edge[0])[from_edge.shape[1] // 2])
        plain = (np.abs(from_edge.astype(np.int16) - shade) <= 6).mean(axis=1) > 0.75
        first = int(plain.argmin())
        return first + 1 if first else 0  # smoothing spreads the picture by one line

    first, after = border(lines), len(lines) - border(lines[::-1])
    return (first, after) if first < after else (0, len(lines))
