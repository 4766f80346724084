"""Learns the ORB vocabulary from pictures and altered copies of them."""

from collections.abc import Iterable

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.errors import InputError
from cbcdmon.fingerprint import orb
from cbcdmon.fingerprint.words import ROOT_BITS, SPLITS, Vocabulary, nearest, signs

DIMENSIONS = 40  # more tell descriptors apart better, and admit more noise
MOST_PAIRS = 200_000
FEWEST_PAIRS = 5_000


def _altered(gray: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """A degraded, slightly warped copy, and the warp."""
    height, width = gray.shape
    warp = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 2.5), 1)
    warp[:, :2] *= np.exp(rng.normal(0, 0.07, (2, 1)))
    copy: Array = cv2.warpAffine(gray, warp, (width, height), borderMode=cv2.BORDER_REPLICATE)
    copy = cv2.GaussianBlur(copy, (0, 0), rng.uniform(0.3, 2.5))
    copy = 255 * (copy / 255) ** np.exp(rng.normal(0, 0.4))
    copy = np.clip(copy + rng.normal(0, rng.uniform(0, 8), copy.shape), 0, 255).astype(np.uint8)
    jpeg = cv2.imencode(".jpg", copy, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(10, 70))])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)), warp


def _pairs(gray: Array, rng: np.random.Generator) -> Array:
    """Descriptors of the same blobs before and after an alteration: pairs x 2 x 256."""
    copy, warp = _altered(gray, rng)
    before, after = (orb.find_points(image, orb.REFERENCE_QUOTAS) for image in (gray, copy))
    size = np.array(gray.shape[::-1])
    moved = (before.xy * size) @ warp[:, :2].T + warp[:, 2]
    apart = np.linalg.norm(moved[:, None] - after.xy * size, axis=2)
    reach = 1.6 * orb.LEVEL_RATIO ** before.level[:, None] * size.max() / orb.LARGEST_SIDE
    i, j = np.nonzero((apart < reach) & (before.level[:, None] == after.level))
    return np.stack([before.descriptors[i], after.descriptors[j]], axis=1)


def _steady_directions(first: Array, second: Array) -> Array:
    """Directions by falling ratio of spread to disturbance, scaled to unit disturbance."""
    disturbance = np.cov((first - second).T) / 2
    disturbance += np.eye(len(disturbance)) * np.trace(disturbance) / len(disturbance) * 0.05
    whiten = np.linalg.inv(np.linalg.cholesky(disturbance)).T
    directions: Array = whiten @ np.linalg.eigh(np.cov((first @ whiten).T))[1][:, ::-1]
    return directions.astype(np.float32)


def train_vocabulary(pictures: Iterable[Array], seed: int = 0) -> Vocabulary:
    rng = np.random.default_rng(seed)
    pairs = np.concatenate([np.zeros((0, 2, 256), bool), *(_pairs(p, rng) for p in pictures)])
    if len(pairs) < FEWEST_PAIRS:
        raise InputError(
            f"the footage gives {len(pairs)} steady points and training needs {FEWEST_PAIRS}: "
            "give it a few minutes of varied pictures"
        )
    pairs = rng.permutation(pairs)[:MOST_PAIRS]
    first, second = signs(pairs[:, 0]), signs(pairs[:, 1])
    projection = _steady_directions(first, second)[:, :DIMENSIONS]
    vectors = first @ projection
    cv2.setRNGSeed(seed)
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 15, 0.0)
    labels = np.zeros((len(vectors), 1), np.int32)
    centres = cv2.kmeans(vectors, 1 << ROOT_BITS, labels, stop, 1, cv2.KMEANS_PP_CENTERS)[2]
    residuals = vectors - centres[nearest(vectors, centres)]
    axes = np.linalg.eigh(np.cov(residuals.T))[1][:, ::-1]
    spin = np.linalg.qr(rng.normal(size=(64, 64)))[0][:DIMENSIONS]
    planes = np.hstack([axes[:, :SPLITS], spin]).astype(np.float32)
    return Vocabulary(np.ascontiguousarray(projection), centres, planes)
