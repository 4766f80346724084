"""Upright ORB descriptors at blob centres, over a pyramid of picture sizes.

Blobs (maxima of the Hessian's determinant) survive blur, noise and heavy compression, where ORB's
own FAST corners do not. Broadcast copies are rarely turned by more than a few degrees, so the
descriptors stay upright, which makes them both steadier and more telling.
"""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from cbcdmon.arrays import Array

LARGEST_SIDE = 480  # of level 0, in pixels
REFERENCE_SIDE = 240
LEVEL_RATIO = 2 ** (1 / 3)
LEVELS = 9
PATCH = 21  # larger patches tell more, and fit fewer insets
MARGIN = 13  # round each level in the atlas, so that no patch sees another level
EDGE = 4  # no points this close to the border
SMOOTHING = 1.6
WEAKEST_BLOB = 1.0  # raising it loses dim pictures; lowering it indexes noise

# Points per level. A stream is searched at larger sizes than are indexed, to find insets.
REFERENCE_QUOTAS = (0, 0, 0, 50, 40, 32, 26, 20, 14)
STREAM_QUOTAS = (130, 110, 100, 100, 80, 60, 45, 30, 20)


@dataclass(frozen=True)
class Points:
    """`xy` is in shares of the picture's width and height; descriptors are 32 bytes each."""

    xy: Array
    level: Array
    descriptors: Array
    mirrored: Array

    def __len__(self) -> int:
        return len(self.level)


@dataclass(frozen=True)
class _Tile:
    level: int
    left: int
    top: int
    width: int
    height: int

    def of(self, atlas: Array, margin: int = 0) -> Array:
        return atlas[
            self.top - margin : self.top + self.height + margin,
            self.left - margin : self.left + self.width + margin,
        ]


@functools.lru_cache(maxsize=16)
def _layout(height: int, width: int, first_level: int) -> tuple[list[_Tile], tuple[int, int]]:
    """Shelve the levels into one image, so that each filter is one call."""
    tiles: list[_Tile] = []
    left = top = shelf = atlas_width = 0
    for level in range(first_level, LEVELS):
        scale = LARGEST_SIDE / LEVEL_RATIO**level / max(height, width)
        w, h = max(round(width * scale), 1), max(round(height * scale), 1)
        atlas_width = atlas_width or round(w * 1.8) + 4 * MARGIN + 2
        if left + w + 2 * MARGIN > atlas_width:
            left, top, shelf = 0, top + shelf, 0
        tiles.append(_Tile(level, left + MARGIN, top + MARGIN, w, h))
        left, shelf = left + w + 2 * MARGIN, max(shelf, h + 2 * MARGIN)
    return tiles, (top + shelf, atlas_width)


def _atlas(gray: Array, first_level: int) -> tuple[Array, list[_Tile]]:
    tiles, shape = _layout(*gray.shape[:2], first_level)
    atlas = np.zeros(shape, np.uint8)
    for tile in tiles:
        gentle = gray.shape[1] < 1.5 * tile.width
        method = cv2.INTER_LINEAR if gentle else cv2.INTER_AREA
        gray = cv2.resize(gray, (tile.width, tile.height), interpolation=method)
        tile.of(atlas, MARGIN)[:] = cv2.copyMakeBorder(gray, *[MARGIN] * 4, cv2.BORDER_REPLICATE)
    return atlas, tiles


def _blob_strength(atlas: Array) -> Array:
    """The Hessian's determinant at its local maxima, and 0 elsewhere."""
    smooth = cv2.GaussianBlur(atlas.astype(np.float32), (9, 9), SMOOTHING)
    xx = cv2.Sobel(smooth, -1, 2, 0, ksize=1)
    yy = cv2.Sobel(smooth, -1, 0, 2, ksize=1)
    xy = cv2.Sobel(smooth, -1, 1, 1, ksize=3, scale=0.25)
    xx *= yy
    xy *= xy
    xx -= xy
    strength: Array = xx
    strength *= strength >= cv2.dilate(strength, np.ones((5, 5), np.uint8))
    return strength


def _spread(x: Array, y: Array, strength: Array, tile: _Tile, quota: int) -> Array:
    """The strongest points, holding back crowded cells so that a caption cannot take them all."""
    if len(x) <= quota:
        return np.arange(len(x))
    cell = x * 5 // tile.width * 4 + y * 4 // tile.height
    order = np.lexsort((-strength, cell))
    rank = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
    merit = np.sqrt(strength[order]) / (1 + rank * 20 / quota) ** 2
    return order[np.argpartition(-merit, quota)[:quota]]


@functools.cache
def _describer() -> cv2.ORB:
    return cv2.ORB.create(nlevels=1, edgeThreshold=0, patchSize=PATCH)


def _describe(atlas: Array, x: Array, y: Array) -> Array:
    spots = [cv2.KeyPoint(a, b, PATCH, 0) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    descriptors: Array | None = _describer().compute(atlas, spots)[1] if spots else None
    return np.zeros((0, 32), np.uint8) if descriptors is None else descriptors


def find_points(gray: Array, quotas: tuple[int, ...], *, mirror_too: bool = False) -> Points:
    """With `mirror_too`, each point comes twice: as it is, and as a mirror would show it."""
    atlas, tiles = _atlas(gray, next(level for level, quota in enumerate(quotas) if quota))
    strength = _blob_strength(atlas)
    found = []
    for tile in tiles:
        inside = tile.of(strength, -EDGE)
        y, x = np.divmod(np.flatnonzero(inside > (WEAKEST_BLOB / 10) ** 2), max(inside.shape[1], 1))
        keep = _spread(x + EDGE, y + EDGE, inside[y, x], tile, quotas[tile.level])
        x, y = x[keep] + EDGE, y[keep] + EDGE
        shares = ((x + 0.5) / tile.width, (y + 0.5) / tile.height)
        found.append(np.stack([x + tile.left, y + tile.top, *shares, np.full(len(x), tile.level)]))
    rows = np.concatenate(found, axis=1)
    descriptors = _describe(atlas, rows[0], rows[1])
    mirrored = np.zeros(len(descriptors), bool)
    if mirror_too:
        flipped = _describe(cv2.flip(atlas, 1), atlas.shape[1] - 1 - rows[0], rows[1])
        descriptors = np.concatenate([descriptors, flipped])
        mirrored = np.concatenate([mirrored, ~mirrored])
        rows = np.tile(rows, 2)
    return Points(rows[2:4].T.astype(np.float32), rows[4].astype(np.int8), descriptors, mirrored)


def pack_places(points: Points) -> Array:
    """Each point's position and level in 16 bits: 7 across, 6 down and 3 for the level."""
    x, y = (points.xy * (128, 64)).astype(np.uint16).T
    places: Array = x << 9 | y << 3 | (LEVELS - 1 - points.level).astype(np.uint16)
    return places


def unpack_places(places: Array) -> tuple[Array, Array]:
    """Positions and levels."""
    xy = (np.stack([places >> 9, places >> 3 & 63], axis=1) + 0.5) / (128, 64)
    return xy, LEVELS - 1 - (places & 7).astype(int)
