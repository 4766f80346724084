"""The default profile's postings: ORB words, DCT hashes, peak pairs and triples, and WASF."""

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.engine.recorder import Rows
from cbcdmon.fingerprint import lsh, orb, peaks
from cbcdmon.fingerprint.borders import is_blank
from cbcdmon.fingerprint.dct import dct_hash
from cbcdmon.fingerprint.spectrum import HOP_S
from cbcdmon.fingerprint.wasf import Wasf
from cbcdmon.fingerprint.words import Vocabulary
from cbcdmon.library.record import CHUNK_S, Postings
from cbcdmon.matching.sound_scout import WASF_TABLES
from cbcdmon.media.pictures import Frame

LOOK_STEP_S = 0.16
# Every third look is indexed. So is any other in which under this share of points is familiar.
INDEXED_EVERY = 3
FAMILIAR_SHARE = 0.15  # raising it finds faster action, and costs disk
FAMILIAR_BITS = 14
WASF_STEP_S = 0.2
# A point is indexed once a chunk while its signature stays within this many bits.
SAME_POINT_BITS = 9


class CascadeIndexer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._hasher = peaks.PeakHasher(peaks.REFERENCE)
        self._wasf = Wasf(WASF_STEP_S)
        self._due_s = LOOK_STEP_S
        self._skipped = INDEXED_EVERY
        self._last: Array = np.zeros(0, np.uint64)
        self._chunk = -1
        self._seen: Array = np.zeros(0, np.uint64)

    def picture(self, frame: Frame, reference_s: float) -> Rows:
        if reference_s < self._due_s - 0.001:
            return []
        self._due_s += LOOK_STEP_S
        gray = frame.gray(orb.REFERENCE_SIDE)
        if is_blank(gray):
            return []
        if (chunk := int(reference_s / CHUNK_S)) != self._chunk:
            self._chunk, self._seen = chunk, self._seen[:0]
        points = orb.find_points(gray, orb.REFERENCE_QUOTAS)
        words = self._vocabulary.words(points.descriptors)
        familiar = _nearest_bits(words.signatures, self._last) <= FAMILIAR_BITS
        self._skipped += 1
        if self._skipped < INDEXED_EVERY and familiar.sum() >= FAMILIAR_SHARE * len(familiar):
            return []
        self._skipped, self._last = 0, words.signatures
        new = _nearest_bits(words.signatures, self._seen) > SAME_POINT_BITS
        code, place = words.signatures[new], orb.pack_places(points)[new]
        self._seen = np.concatenate([self._seen, code])
        whole = dct_hash(gray)
        return [
            ("orb", Postings.of(words.keys[new], reference_s, code=code, place=place)),
            ("dct", Postings.of(lsh.dct_keys(whole), reference_s, code=whole[0])),
        ]

    def sound(self, samples: Array, decibels: Array) -> Rows:
        clips = self._wasf.feed(samples)
        keys = lsh.wasf_keys(clips.vectors)[:, :WASF_TABLES]
        code = lsh.wasf_code(clips.vectors)[:, None]
        rows = [("wasf", Postings.of(keys, clips.start_s[:, None], code=code))]
        return rows + _peak_rows(self._hasher.feed(decibels))

    def flush(self) -> Rows:
        return _peak_rows(self._hasher.flush())


def _nearest_bits(signatures: Array, others: Array) -> Array:
    bits: Array = np.bitwise_count(signatures[:, None] ^ others).min(axis=1, initial=64)
    return bits


def _peak_rows(blocks: list[peaks.Hashes]) -> Rows:
    return [
        row
        for b in blocks
        for row in (
            ("pairs", Postings.of(b.pair_keys, b.pair_frame * HOP_S)),
            ("triples", Postings.of(b.triple_keys, b.triple_frame * HOP_S, shape=b.triple_shape)),
        )
    ]
