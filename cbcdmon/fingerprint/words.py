"""The vocabulary tree that turns an ORB descriptor into a word and a 64-bit signature.

A descriptor is first projected onto the directions that alterations disturb least. The tree's root
then branches by k-means, and each level below it halves a cell with one hyperplane. Hyperplanes
give four million leaves from little training footage, and a descriptor's distance from each one
says which other leaves are worth a look.
"""

import functools
import io
import zipfile
from dataclasses import dataclass, fields
from importlib import resources

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.errors import UsageError

VOCABULARY_FILE = "orb-words.npz"
WORD_BITS = 22
ROOT_BITS = 8
SPLITS = WORD_BITS - ROOT_BITS
DOUBTFUL_SPLITS = 2  # a query also tries the other side of this many; each doubles the lookups


@dataclass(frozen=True)
class Words:
    """`keys[i]` holds descriptor i's word, then its next likeliest; `doubt` is 0 for the first."""

    keys: Array
    doubt: Array
    signatures: Array


@dataclass(frozen=True)
class Vocabulary:
    projection: Array  # 256 x dimensions
    centres: Array  # cells x dimensions
    planes: Array  # dimensions x (splits + 64 signature bits)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, **{field.name: getattr(self, field.name) for field in fields(self)})
        return file.getvalue()

    @staticmethod
    @functools.lru_cache(maxsize=1)
    def from_bytes(data: bytes) -> "Vocabulary":
        try:
            with np.load(io.BytesIO(data)) as arrays:
                return Vocabulary(*(arrays[field.name] for field in fields(Vocabulary)))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise UsageError("the ORB vocabulary is not one that `cbcdmon train` wrote") from None

    def words(self, descriptors: Array, doubtful_splits: int = 0) -> Words:
        vectors = signs(descriptors) @ self.projection
        cell = nearest(vectors, self.centres)
        sides = (vectors - self.centres[cell]) @ self.planes
        signatures = np.packbits(sides[:, SPLITS:] > 0, axis=1).view(np.uint64).ravel()
        word = cell << SPLITS | (sides[:, :SPLITS] > 0) @ (1 << np.arange(SPLITS))
        keys, doubt = word[:, None], np.zeros((len(word), 1), np.float32)
        margins = np.abs(sides[:, :SPLITS])
        for split in np.argsort(margins, axis=1).T[:doubtful_splits, :, None]:
            keys = np.hstack([keys, keys ^ 1 << split])
            doubt = np.hstack([doubt, doubt + np.take_along_axis(margins, split, axis=1)])
        return Words(keys.astype(np.uint32), doubt, signatures)


def signs(descriptors: Array) -> Array:
    """Bits as -0.5 and 0.5."""
    values: Array = descriptors.astype(np.float32)
    values -= 0.5
    return values


def nearest(vectors: Array, centres: Array) -> Array:
    closeness = vectors @ centres.T
    closeness -= (centres**2).sum(axis=1) / 2
    cell: Array = closeness.argmax(axis=1)
    return cell


@functools.cache
def packaged_vocabulary() -> bytes:
    return (resources.files("cbcdmon") / "data" / VOCABULARY_FILE).read_bytes()
