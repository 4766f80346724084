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
# A query also tries the other sides of its closest splits, as long as their distances add up to
# under MOST_DOUBT. Raising that finds fainter copies, for more lookups.
DOUBTFUL_SPLITS = 5
MOST_DOUBT = 1.2
_CROSSINGS = (np.arange(1 << DOUBTFUL_SPLITS) >> np.arange(DOUBTFUL_SPLITS)[:, None] & 1).astype(
    np.float32
)


@dataclass(frozen=True)
class Words:
    """A row for each word that descriptor `point` may have. Its likeliest has no `doubt`."""

    point: Array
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

    def words(self, descriptors: Array, *, probe: bool = False) -> Words:
        """One row for each descriptor, in order; with `probe`, its next likeliest words too."""
        vectors = signs(descriptors) @ self.projection
        cell = nearest(vectors, self.centres)
        sides = (vectors - self.centres[cell]) @ self.planes
        signatures = np.packbits(sides[:, SPLITS:] > 0, axis=1).view(np.uint64).ravel()
        word = cell << SPLITS | (sides[:, :SPLITS] > 0) @ (1 << np.arange(SPLITS))
        word = word.astype(np.uint32)
        if not probe:
            return Words(np.arange(len(word)), word, np.zeros(len(word), np.float32), signatures)
        margins = np.abs(sides[:, :SPLITS])
        closest = margins.argsort(axis=1)[:, :DOUBTFUL_SPLITS]
        doubt = np.take_along_axis(margins, closest, axis=1) @ _CROSSINGS
        flips = (1 << closest).astype(np.float32) @ _CROSSINGS
        rows = np.flatnonzero(doubt <= MOST_DOUBT)
        point = rows >> DOUBTFUL_SPLITS
        keys = word[point] ^ flips.take(rows).astype(np.uint32)
        return Words(point, keys, doubt.take(rows), signatures[point])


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
