"""Dense colour SIFT, its visual words and its 21-cell similarity (multimodal paper, 4.2.1)."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbcdmon.arrays import Array

DIMENSIONS = 216
WORDS = 800
CELLS = 21
ORIENTATIONS = 16
SCALES = 2

# The grids' spacings are in pixels of a 320 x 240 picture, and a patch's radius is half of that.
_SPACINGS = (21, 33, 45)
_NOMINAL = (320, 240)
# Gradients come from a smaller picture: finer detail does not survive a copy.
SIZE = (128, 96)
_BINS = 8
# A patch with a mean gradient below this has a single colour. Raising it loses dim pictures.
_FLAT = 0.5
# The cosine from which two original descriptors count as identical.
_IDENTICAL = 0.8


def _pooling(axis: int, spacing: int) -> tuple[Array, Array]:
    """Grid positions as shares, and each one's three triangular windows, Gaussian-weighted."""
    count = _NOMINAL[axis] // spacing
    centres = (np.arange(count) - (count - 1) / 2) * spacing + _NOMINAL[axis] / 2
    pixels = (np.arange(SIZE[axis]) + 0.5) * _NOMINAL[axis] / SIZE[axis]
    apart = (pixels - centres[:, None, None]) / (spacing / 3)
    windows = np.maximum(1 - np.abs(apart - np.arange(-1, 2)[:, None]), 0) * np.exp(-(apart**2) / 8)
    windows /= windows.sum(axis=(1, 2), keepdims=True)
    return centres / _NOMINAL[axis], windows.reshape(-1, SIZE[axis]).astype(np.float32)


def _cells(across: Array, down: Array) -> Array:
    """Each grid point's cell in the 1 x 1, 2 x 2 and 4 x 4 divisions, numbered from 0 to 20."""
    x, y = (part.ravel() for part in np.meshgrid(across, down))
    divisions = ((1, 0), (2, 1), (4, 5))
    cells = [first + np.floor(y * n) * n + np.floor(x * n) for n, first in divisions]
    return np.stack(cells, axis=1).astype(np.int64)


_GRIDS = [(_pooling(0, spacing), _pooling(1, spacing)) for spacing in _SPACINGS]
_GRID_CELLS = [_cells(across, down) for (across, _), (down, _) in _GRIDS]
_POINT_CELLS = np.concatenate(_GRID_CELLS)
_POINT_SCALES = (np.arange(len(_POINT_CELLS)) >= len(_GRID_CELLS[0])).astype(np.int64)
_ANGLES = np.arange(_BINS) * 2 * np.pi / _BINS
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)


@dataclass(frozen=True)
class Dense:
    """Unit descriptors (n x 216), with their three cells, orientation bins and scale bins."""

    descriptors: Array
    cells: Array
    orientations: Array
    scales: Array

    def cell_sizes(self) -> Array:
        return np.bincount(self.cells.ravel(), minlength=CELLS)


@dataclass(frozen=True)
class Terms:
    """Distinct (word, orientation, scale, cell) keys, their counts and their cells' sizes."""

    keys: Array
    counts: Array
    cell_sizes: Array


def describe(bgr: Array) -> Dense:
    """3 x 3 histograms of 8 orientations for each of L, a and b, on three grids."""
    lab = cv2.cvtColor(cv2.resize(bgr, SIZE, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2Lab)
    smooth = cv2.GaussianBlur(lab.astype(np.float32), (0, 0), 0.8)
    gradients = np.stack([cv2.Sobel(smooth, -1, *d, ksize=1) for d in ((1, 0), (0, 1))], axis=-1)
    # A gradient falls into the bins within 60 degrees of it, most into the nearest.
    along = gradients.reshape(-1, 2) @ _DIRECTIONS
    along -= np.hypot(gradients[..., 0], gradients[..., 1]).reshape(-1, 1) / 2
    planes = np.maximum(along, 0, out=along).reshape(SIZE[1], -1)
    grids = []
    for (_, across), (_, down) in _GRIDS:
        pooled = across @ (down @ planes).reshape(len(down), SIZE[0], -1)
        patches = pooled.reshape(len(down) // 3, 3, len(across) // 3, 3, -1).swapaxes(1, 2)
        grids.append(patches.reshape(-1, DIMENSIONS))
    histograms = np.concatenate(grids)
    mass = histograms.sum(axis=1)
    keep = mass > _FLAT
    histograms = histograms[keep]
    x, y = (histograms.reshape(-1, 9, 3, _BINS)[:, :, 0].sum(axis=1) @ _DIRECTIONS.T).T
    # Bins are centred on the axes, where most edges lie.
    orientations = np.rint(np.arctan2(y, x) / (2 * np.pi) * ORIENTATIONS).astype(np.int64)
    return Dense(
        np.sqrt(histograms / mass[keep, None]),
        _POINT_CELLS[keep],
        orientations % ORIENTATIONS,
        _POINT_SCALES[keep],
    )


def terms(dense: Dense, words: Array) -> Terms:
    """Keys for the inverted index, given each descriptor's word. They stay below 2**20."""
    kinds = (words * ORIENTATIONS + dense.orientations) * SCALES + dense.scales
    keys, counts = np.unique(kinds[:, None] * CELLS + dense.cells, return_counts=True)
    return Terms(keys.astype(np.uint32), counts, dense.cell_sizes()[keys % CELLS])


def term_similarity(counts: Array, sizes: Array, other_counts: Array, other_sizes: Array) -> Array:
    """What each shared key adds to the frame similarity of 4.4.1."""
    shares: Array = np.minimum(counts, other_counts) / np.maximum(sizes, other_sizes) / CELLS
    return shares


def descriptor_similarity(first: Dense, second: Dense) -> float:
    """The similarity of 4.4.1 without words, for verification (4.6).

    Two descriptors are identical if they are close, and each is the other's nearest.
    """
    if not len(first.descriptors) or not len(second.descriptors):
        return 0.0
    cosines = first.descriptors @ second.descriptors.T
    own, partner = np.arange(len(cosines)), cosines.argmax(axis=1)
    identical = (cosines.argmax(axis=0)[partner] == own) & (cosines[own, partner] >= _IDENTICAL)
    shared = identical[:, None] & (first.cells == second.cells[partner])
    larger = np.maximum(np.maximum(first.cell_sizes(), second.cell_sizes()), 1)
    return float((np.bincount(first.cells[shared], minlength=CELLS) / larger).mean())
