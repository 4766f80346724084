"""Each detector's index rows, and how two frames' rows give their similarity."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.engine.uniform.vocabularies import dense_bytes
from cbcdmon.fingerprint import dcsift, dct, keypoints, lsh, peaks, spectrum, wasf
from cbcdmon.fingerprint.vocabulary_tree import VocabularyTree, bag_similarity
from cbcdmon.library.record import Recipe
from cbcdmon.media.sound import RATE

# Bits in an LSH key. Each one more halves a lookup's work, and loses more altered copies.
DCT_KEY_BITS = 10
WASF_KEY_BITS = 7
SOUND_STEPS_S = {"wasf": 0.2, "peaks": peaks.BLOCK * spectrum.HOP_S}

# Stored vectors and weights are whole multiples of one over these.
_VECTOR_SCALE = 254
_WEIGHT_SCALE = 65535
# A near-silent block's few pairs must not count as a whole block's.
_FEWEST_PAIRS = 20

Columns = Mapping[str, Array]


@dataclass(frozen=True)
class Rows:
    """One frame's or clip's index keys, each with a value in every column.

    `later_s` is how long after the sample's own time each key occurs.
    """

    keys: Array
    columns: Columns
    later_s: Array | float = 0.0


@dataclass(frozen=True)
class Measure:
    """`compare` takes the query's and the reference's columns of each shared key.

    With `adds_up` a frame's similarity is the sum over its keys. Otherwise each key gives it whole.
    """

    compare: Callable[[Columns, Columns], Array]
    adds_up: bool


def _compare_terms(query: Columns, found: Columns) -> Array:
    return dcsift.term_similarity(query["count"], query["size"], found["count"], found["size"])


def _compare_hashes(query: Columns, found: Columns) -> Array:
    hashes = (side["hash"].view(np.uint64).reshape(-1, 4) for side in (query, found))
    return 1 - dct.dct_distance(*hashes) / dct.BITS


def _compare_clips(query: Columns, found: Columns) -> Array:
    """One less half the squared Euclidean distance, which for unit vectors is their cosine."""
    vectors = (side["vector"].view(np.int8).reshape(-1, wasf.DIMENSIONS) for side in (query, found))
    cosines: Array = np.einsum("ij,ij->i", *vectors, dtype=np.float32) / _VECTOR_SCALE**2
    return cosines


def _compare_bags(query: Columns, found: Columns) -> Array:
    return bag_similarity(query["weight"], found["weight"]) / _WEIGHT_SCALE


MEASURES = {
    "dcsift": Measure(_compare_terms, adds_up=True),
    "dct": Measure(_compare_hashes, adds_up=False),
    "sift": Measure(_compare_bags, adds_up=True),
    "orb": Measure(_compare_bags, adds_up=True),
    "wasf": Measure(_compare_clips, adds_up=False),
    "peaks": Measure(lambda query, _: query["share"], adds_up=True),
}


def table_name(detector: str) -> str:
    """The default profile has tables of the same features, with other columns."""
    return f"uniform-{detector}"


def _repeated(feature: Array, keys: Array) -> Array:
    """A whole feature as one opaque value for each of its keys."""
    return np.repeat(feature.view(f"V{feature.nbytes}"), len(keys))


class ClipDetector:
    """WASF. A clip's time is its middle, where half of it overlaps a copy's edge."""

    name = "wasf"

    def __init__(self) -> None:
        self._step_s = SOUND_STEPS_S[self.name]
        self._wasf = wasf.Wasf(self._step_s)
        self._samples = self._clips = 0

    def feed(self, samples: Array) -> list[tuple[float, Rows | None]]:
        """None stands for a silent clip."""
        clips = self._wasf.feed(samples)
        heard = dict(zip(np.rint(clips.start_s / self._step_s), clips.vectors, strict=True))
        self._samples += len(samples)
        complete = (self._samples - round(wasf.CLIP_S * RATE)) // round(self._step_s * RATE) + 1
        numbers, self._clips = range(self._clips, complete), max(complete, 0)
        return [
            (n * self._step_s + wasf.CLIP_S / 2, _clip_rows(heard[n]) if n in heard else None)
            for n in numbers
        ]


def _clip_rows(vector: Array) -> Rows:
    stored = np.clip(np.rint(vector * _VECTOR_SCALE), -127, 127).astype(np.int8)
    keys = lsh.wasf_keys(vector, WASF_KEY_BITS)
    return Rows(keys, {"vector": _repeated(stored, keys)})


class PeakDetector:
    """The default profile's peak pairs. Similarity is the share of a block's pairs that agree."""

    name = "peaks"

    def __init__(self) -> None:
        self._spectrogram = spectrum.Spectrogram()
        self._hasher = peaks.PeakHasher(peaks.REFERENCE)
        self._blocks = 0

    def feed(self, samples: Array) -> list[tuple[float, Rows | None]]:
        found: list[tuple[float, Rows | None]] = []
        for block in self._hasher.feed(self._spectrogram.feed(samples)):
            time_s = (self._blocks + 0.5) * SOUND_STEPS_S[self.name]
            self._blocks += 1
            count = len(block.pair_keys)
            share = np.full(count, 1 / max(count, _FEWEST_PAIRS), np.float16)
            later_s = block.pair_frame * spectrum.HOP_S - time_s
            found.append((time_s, Rows(block.pair_keys, {"share": share}, later_s)))
        return found


def sound_detectors(names: Sequence[str]) -> list[ClipDetector | PeakDetector]:
    return [ClipDetector() if n == "wasf" else PeakDetector() for n in names if n in SOUND_STEPS_S]


class PictureDetector:
    """`vocabulary` is None for the DCT hash, which has none."""

    def __init__(self, name: str, vocabulary: VocabularyTree | None) -> None:
        self.name, self._vocabulary = name, vocabulary

    def rows(self, bgr: Array, *, mirror_too: bool = False) -> list[Rows]:
        """For the picture as it is, then as a mirror shows it."""
        pictures = [bgr, cv2.flip(bgr, 1)] if mirror_too else [bgr]
        if self._vocabulary is None:
            return [_hash_rows(picture) for picture in pictures]
        if self.name == "dcsift":
            return [_term_rows(picture, self._vocabulary) for picture in pictures]
        if self.name == "orb":
            sets = [keypoints.orb_descriptors(picture) for picture in pictures]
        else:
            plain = keypoints.sift_descriptors(bgr)
            sets = [plain, keypoints.mirrored_sift(plain)][: len(pictures)]
        return [
            Rows(bag.keys, {"weight": np.rint(bag.weights * _WEIGHT_SCALE).astype(np.uint16)})
            for bag in map(self._vocabulary.bag, sets)
        ]


def picture_detectors(names: Sequence[str], recipe: Recipe) -> list[PictureDetector]:
    stored = recipe.vocabularies
    return [
        PictureDetector(name, VocabularyTree.from_bytes(stored[name]) if name in stored else None)
        for name in names
        if name not in SOUND_STEPS_S
    ]


def _hash_rows(bgr: Array) -> Rows:
    bits = dct.dct_hash(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY))
    keys = lsh.dct_keys(bits, DCT_KEY_BITS)
    return Rows(keys, {"hash": _repeated(bits, keys)})


def _term_rows(bgr: Array, vocabulary: VocabularyTree) -> Rows:
    dense = dcsift.describe(bgr)
    (words,) = vocabulary.paths(dense_bytes(dense)) or [np.zeros(0, np.int64)]
    terms = dcsift.terms(dense, words)
    counts, sizes = terms.counts.astype(np.uint8), terms.cell_sizes.astype(np.uint16)
    return Rows(terms.keys, {"count": counts, "size": sizes})
