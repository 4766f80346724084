"""Hierarchical k-means vocabularies (vocabulary-tree paper, 4.3). Depth 1 is plain k-means."""

import io
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.errors import InputError

# A node with fewer training descriptors for each branch stays a leaf.
_FEWEST_PER_BRANCH = 2
# Nodes this close to the root are in nearly every picture: they cost postings and tell nothing.
_FIRST_SCORED_LEVEL = 3
# Rounding SIFT centres to multiples of this halves a tree's file, and is well below their spread.
_CENTRE_STEP = 12
# About 40 points' weight. A picture with fewer scores less, or one chance word would match it.
_LIGHTEST_BAG = 400


@dataclass(frozen=True)
class Bag:
    """A picture's nodes and their tf-idf weights, which add up to 1 unless it has few points."""

    keys: Array
    weights: Array


@dataclass(frozen=True)
class VocabularyTree:
    """Row r holds the branches of one inner node; branch b of it is node r * branching + b."""

    centres: Array  # uint8, rows x branching x bytes
    below: Array  # int32 for each node: its own row, or -1 for a leaf
    idf: Array  # float16 for each node
    binary: Array  # one bool: descriptors are bit strings, compared by Hamming distance

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez_compressed(file, **{part.name: getattr(self, part.name) for part in fields(self)})
        return file.getvalue()

    @staticmethod
    @lru_cache(maxsize=3)
    def from_bytes(data: bytes) -> "VocabularyTree":
        with np.load(io.BytesIO(data)) as arrays:
            return VocabularyTree(*(arrays[part.name] for part in fields(VocabularyTree)))

    def paths(self, descriptors: Array) -> list[Array]:
        """For each level, the nodes of the descriptors that get that far."""
        rows = np.zeros(len(descriptors), np.int32)
        levels: list[Array] = []
        while len(rows):
            centres = self.centres[rows] if levels else self.centres[0]
            nodes = rows * self.centres.shape[1] + _nearest(descriptors, centres, bool(self.binary))
            levels.append(nodes)
            rows = self.below[nodes]
            descriptors, rows = descriptors[rows >= 0], rows[rows >= 0]
        return levels

    def scored_nodes(self, descriptors: Array) -> Array:
        return np.concatenate(
            [np.zeros(0, np.int64), *self.paths(descriptors)[_FIRST_SCORED_LEVEL:]]
        )

    def bag(self, descriptors: Array) -> Bag:
        keys, counts = np.unique(self.scored_nodes(descriptors), return_counts=True)
        weights = counts * self.idf[keys].astype(np.float32)
        return Bag(keys.astype(np.uint32), weights / max(weights.sum(), _LIGHTEST_BAG))


def bag_similarity(weights: Array, other_weights: Array) -> Array:
    """What each shared node adds to 1 - s / 2, where s is formula 1 under the L1 norm."""
    shares: Array = np.minimum(weights, other_weights)
    return shares


def _nearest(descriptors: Array, centres: Array, binary: bool) -> Array:
    """`centres` is one row for all descriptors, or one for each."""
    if binary:
        words = np.ascontiguousarray(descriptors).view(np.uint64)[:, None]
        distances = np.bitwise_count(words ^ centres.view(np.uint64)).sum(axis=2)
    else:
        centres, vectors = centres.astype(np.float32), descriptors.astype(np.float32)
        dots = vectors @ centres.T if centres.ndim == 2 else np.matvec(centres, vectors)
        distances = np.vecdot(centres, centres) - 2 * dots
    branches: Array = distances.argmin(axis=1)
    return branches


def _cluster(descriptors: Array, branching: int, binary: bool) -> Array:
    """The centres of a sample. A binary centre is the majority of each bit."""
    sample = descriptors[:: 1 + len(descriptors) // (300 * branching)]
    vectors = (np.unpackbits(sample, axis=1) if binary else sample).astype(np.float32)
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 10, 0.0)
    labels = np.zeros((len(vectors), 1), np.int32)
    centres = cv2.kmeans(vectors, branching, labels, stop, 1, cv2.KMEANS_PP_CENTERS)[2]
    if binary:
        return np.packbits(centres > 0.5, axis=1)
    rounded: Array = np.minimum(np.rint(centres / _CENTRE_STEP) * _CENTRE_STEP, 255)
    return rounded.astype(np.uint8)


def train_tree(
    pictures: Sequence[Array], branching: int, depth: int, *, binary: bool = False, seed: int = 0
) -> VocabularyTree:
    """`pictures` holds each training picture's uint8 descriptors."""
    owners = np.repeat(np.arange(len(pictures)), [len(picture) for picture in pictures])
    needed = _FEWEST_PER_BRANCH * branching ** min(depth, _FIRST_SCORED_LEVEL + 1)
    if len(owners) < needed:
        raise InputError(
            f"the footage gives {len(owners)} descriptors and training needs {needed}: "
            "give it a few minutes of varied pictures"
        )
    descriptors = np.concatenate(pictures)
    cv2.setRNGSeed(seed)
    waiting = deque([(np.random.default_rng(seed).permutation(len(owners)), 1)])
    rows: list[Array] = []
    below, seen_in = [], []
    while waiting:
        members, level = waiting.popleft()
        rows.append(_cluster(descriptors[members], branching, binary))
        parts = np.array_split(members, 1 + len(members) // 20_000)
        branches = np.concatenate([_nearest(descriptors[p], rows[-1], binary) for p in parts])
        for branch in range(branching):
            inside = members[branches == branch]
            seen_in.append(len(set(owners[inside].tolist())))
            splits = level < depth and len(inside) >= _FEWEST_PER_BRANCH * branching
            below.append(len(rows) + len(waiting) if splits else -1)
            if splits:
                waiting.append((inside, level + 1))
    idf = np.log((len(pictures) + 1) / np.maximum(seen_in, 1)).astype(np.float16)
    return VocabularyTree(np.stack(rows), np.array(below, np.int32), idf, np.array(binary))
