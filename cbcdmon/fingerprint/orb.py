"""Upright ORB descriptors at blob centres, over a pyramid of picture sizes.

Two things differ from textbook ORB. Points are blobs (maxima of the Hessian's determinant), which
survive blur, noise and heavy compression where FAST corners do not. And the 256 binary tests are
not steered: broadcast copies are rarely turned by more than a few degrees, so upright tests are
both steadier and more telling. They sample a symmetric grid, so a mirror image costs nothing more.
"""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np

from cbcdmon.arrays import Array

LARGEST_SIDE = 480  # of level 0, in pixels
REFERENCE_SIDE = 240
LEVEL_RATIO = 2 ** (1 / 3)
LEVELS = 9
RADIUS = 10  # larger patches tell more, and fit fewer insets
EDGE = 4  # no points this close to the border
LONGEST_BLOB = 8.0  # 4 is round. Raising it admits points on edges, which all look alike
WEAKEST_BLOB = 0.01  # raising it loses dim pictures; lowering it indexes noise

# Points per level. A stream is searched at larger sizes than are indexed, to find insets.
REFERENCE_QUOTAS = (0, 0, 0, 44, 38, 32, 26, 20, 14)
STREAM_QUOTAS = (200, 170, 140, 130, 100, 70, 50, 35, 22)

_SMOOTHING = cv2.getGaussianKernel(9, 1.7, cv2.CV_32F)
_NEIGHBOURS = np.ones((5, 5), np.uint8)
_STEPS = np.arange(-RADIUS, RADIUS + 1, 2)
_SIDE = len(_STEPS)


def _tests() -> Array:
    """256 pairs of grid cells. Stored words depend on them, so they come from a fixed hash."""
    noise = np.frombuffer(hashlib.shake_128(b"orb").digest(1200), np.uint8).reshape(-1, 2)
    pairs = noise.astype(int) % _SIDE**2
    distinct: Array = pairs[pairs[:, 0] != pairs[:, 1]]
    return distinct[:256].T


_TESTS = _tests()
_MIRRORED_TESTS = _TESTS - _TESTS % _SIDE + (_SIDE - 1 - _TESTS % _SIDE)


@dataclass(frozen=True)
class Points:
    """`xy` is in shares of the picture's width and height; a descriptor is 256 booleans."""

    xy: Array
    level: Array
    descriptors: Array
    mirrored: Array

    def __len__(self) -> int:
        return len(self.level)


def _blobs(smooth: Array) -> tuple[Array, Array, Array]:
    """The local maxima of the Hessian's determinant: x, y and strength."""
    across, down = cv2.Sobel(smooth, -1, 2, 0, ksize=1), cv2.Sobel(smooth, -1, 0, 2, ksize=1)
    strength: Array = across * down
    twist = smooth[2:] - smooth[:-2]
    twist = twist[:, 2:] - twist[:, :-2]
    twist *= twist
    twist *= 1 / 16
    strength[1:-1, 1:-1] -= twist
    found = np.flatnonzero(strength >= cv2.dilate(strength, _NEIGHBOURS).clip(WEAKEST_BLOB))
    height, width = smooth.shape
    y, x = np.divmod(found, width)
    inside = (np.minimum(x, y) >= EDGE) & (x < width - EDGE) & (y < height - EDGE)
    inside &= (across.take(found) + down.take(found)) ** 2 < LONGEST_BLOB * strength.take(found)
    return x[inside], y[inside], strength.take(found[inside])


def _spread(cell: Array, strength: Array, quota: int) -> Array:
    """The strongest points, holding back crowded cells so that a caption cannot take them all."""
    if len(cell) <= quota:
        return np.arange(len(cell))
    order = np.argsort(cell - strength / (2.0 * strength.max()))
    cell = cell[order]
    rank = np.arange(len(order)) - cell.searchsorted(cell)
    merit = np.sqrt(strength[order]) / (1 + rank * (20 / quota)) ** 2
    return order[np.argpartition(-merit, quota)[:quota]]


def _patches(smooth: Array, x: Array, y: Array) -> Array:
    """Grid cells x points. Past the border, the picture's last pixel repeats."""
    height, width = smooth.shape
    rows = (y + _STEPS[:, None]).clip(0, height - 1) * width
    columns = (x + _STEPS[:, None]).clip(0, width - 1)
    samples: Array = smooth.take(rows[:, None] + columns)
    return samples.reshape(_SIDE**2, -1)


def find_points(gray: Array, quotas: tuple[int, ...], *, mirror_too: bool = False) -> Points:
    """With `mirror_too`, each point comes twice: as it is, and as a mirror would show it."""
    shape = np.array(gray.shape[::-1]) / max(gray.shape)
    places, levels, patches = [], [], []
    for level, quota in enumerate(quotas):
        if not quota:
            continue
        width, height = (shape * LARGEST_SIDE / LEVEL_RATIO**level).round().clip(3).astype(int)
        method = cv2.INTER_LINEAR if gray.shape[1] < 1.5 * width else cv2.INTER_AREA
        gray = cv2.resize(gray, (width, height), interpolation=method)
        smooth = cv2.sepFilter2D(gray.astype(np.float32), -1, _SMOOTHING, _SMOOTHING)
        x, y, strength = _blobs(smooth)
        keep = _spread(x * 5 // width * 4 + y * 4 // height, strength, quota)
        x, y = x[keep], y[keep]
        places.append(np.stack([(x + 0.5) / width, (y + 0.5) / height], axis=1))
        levels.append(np.full(len(x), level))
        patches.append(_patches(smooth, x, y))
    samples = np.concatenate(patches, axis=1)
    sides = (_TESTS, _MIRRORED_TESTS) if mirror_too else (_TESTS,)
    # The margin keeps rounding noise from deciding a test within a flat area.
    descriptors = np.hstack([samples[a] > samples[b] + 0.25 for a, b in sides]).T
    mirrored = np.arange(len(descriptors)) >= samples.shape[1]
    xy, level_of = np.concatenate(places * len(sides)), np.concatenate(levels * len(sides))
    return Points(xy, level_of, descriptors, mirrored)


def pack_places(points: Points) -> Array:
    """Each point's position and level in 16 bits: 7 across, 6 down and 3 for the level."""
    x, y = (points.xy * (128, 64)).astype(np.uint16).T
    places: Array = x << 9 | y << 3 | (LEVELS - 1 - points.level).astype(np.uint16)
    return places


def unpack_places(places: Array) -> tuple[Array, Array]:
    """Positions and levels."""
    xy = (np.stack([places >> 9, places >> 3 & 63], axis=1) + 0.5) / (128, 64)
    return xy, unpack_levels(places)


def unpack_levels(places: Array) -> Array:
    levels: Array = LEVELS - 1 - (places & 7).astype(int)
    return levels
