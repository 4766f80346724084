"""SIFT and ORB descriptors at interest points, as the vocabulary-tree paper uses them (4.2)."""

import functools

import cv2
import numpy as np

from cbcdmon.arrays import Array

# More points find smaller parts of a picture, and cost as much more index and search time.
MOST_POINTS = 300
# SIFT doubles the picture before it looks for points, so it starts from a smaller one.
_SIFT_SIDE = 208
_ORB_SIDE = 288
_ORB_PATCH = 23

# In a mirror a SIFT patch keeps its main direction, while its rows and its angles are reversed.
_MIRRORED_SIFT = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


@functools.cache
def _sift() -> cv2.SIFT:
    return cv2.SIFT.create(MOST_POINTS, contrastThreshold=0.015)


@functools.cache
def _orb() -> cv2.ORB:
    return cv2.ORB.create(
        MOST_POINTS, nlevels=6, edgeThreshold=12, patchSize=_ORB_PATCH, fastThreshold=6
    )


def _gray(bgr: Array, longer_side: int) -> Array:
    scale = longer_side / max(bgr.shape)
    size = [max(32, round(side * scale)) for side in bgr.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), size, interpolation=method)


def sift_descriptors(bgr: Array) -> Array:
    """uint8, n x 128. Their square roots are taken, so that no one strong edge rules a distance."""
    found = _sift().detectAndCompute(_gray(bgr, _SIFT_SIDE), None)[1]
    if found is None:
        return np.zeros((0, 128), np.uint8)
    roots: Array = np.sqrt(found / np.maximum(found.sum(axis=1, keepdims=True), 1))
    return np.asarray(np.minimum(np.rint(roots * 512), 255), np.uint8)


def mirrored_sift(descriptors: Array) -> Array:
    """The descriptors of the mirrored picture, without looking at it."""
    return descriptors[:, _MIRRORED_SIFT]


def orb_descriptors(bgr: Array) -> Array:
    """uint8, n x 32, at FAST corners."""
    gray = cv2.GaussianBlur(_gray(bgr, _ORB_SIDE), (0, 0), 0.8)
    found: Array | None = _orb().detectAndCompute(gray, None)[1]
    return np.zeros((0, 32), np.uint8) if found is None else found
