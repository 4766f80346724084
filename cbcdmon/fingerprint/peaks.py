"""Spectral peaks, hashed in pairs and in triples.

Pairs survive the most noise, but only at the original speed. Triples hash ratios of frequency and
of time, so they survive a change of pitch or tempo, and tell how large it is.
"""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.fingerprint.spectrum import BINS, FIRST_BIN, SILENCE_DB

BLOCK = 32  # frames hashed at a time; raising it saves CPU and delays alerts
LOOKAHEAD = 6
REACH = 48  # frames from a peak back to its partners
LEAST_PROMINENCE_DB = 6
_MAJOR = np.ones((2 * LOOKAHEAD + 1, 17), np.uint8)
_MINOR = np.ones((9, 11), np.uint8)
_STEPS_PER_OCTAVE = 20


@dataclass(frozen=True)
class Density:
    """More partners find more copies under noise, and cost disk (references) or CPU (streams)."""

    minor_peaks: bool
    pair_partners: int
    triple_partners: int


REFERENCE = Density(minor_peaks=False, pair_partners=4, triple_partners=2)
STREAM = Density(minor_peaks=True, pair_partners=12, triple_partners=4)


@dataclass(frozen=True)
class Hashes:
    """`frame` is that of each hash's last peak.

    A triple's `shape` holds the pitch of that peak in its high bits, and the frames it spans in
    its low 6.
    """

    pair_keys: Array
    pair_frame: Array
    triple_keys: Array
    triple_frame: Array
    triple_shape: Array


_PEAK = np.dtype([("frame", int), ("bin", int), ("octave", float), ("db", float), ("major", bool)])


class PeakHasher:
    """Hashes blocks on a fixed grid, so that chunk sizes change nothing."""

    def __init__(self, density: Density) -> None:
        self._density = density
        self._frames: Array = np.zeros((LOOKAHEAD, BINS), np.float32)
        self._recent: Array = np.zeros(0, _PEAK)
        self.hashed_frames = 0

    def feed(self, decibels: Array) -> list[Hashes]:
        self._frames = np.concatenate([self._frames, decibels])
        blocks = []
        while len(self._frames) >= BLOCK + 2 * LOOKAHEAD:
            new = self._peaks(self._frames[: BLOCK + 2 * LOOKAHEAD])
            old = self._recent[self._recent["frame"] >= self.hashed_frames - REACH]
            self._recent = np.concatenate([old, new])
            blocks.append(self._hash(new))
            self._frames = self._frames[BLOCK:]
            self.hashed_frames += BLOCK
        return blocks

    def flush(self) -> list[Hashes]:
        return self.feed(np.zeros((BLOCK + LOOKAHEAD - 1, BINS), np.float32))

    def _peaks(self, decibels: Array) -> Array:
        inner = np.s_[LOOKAHEAD:-LOOKAHEAD, 1:-1]
        prominence = (decibels - cv2.blur(decibels, (31, 2 * LOOKAHEAD + 1)))[inner]
        major = (decibels >= cv2.dilate(decibels, _MAJOR))[inner]
        found = major
        if self._density.minor_peaks:
            found = (decibels >= cv2.dilate(decibels, _MINOR))[inner]
        frame, column = np.nonzero(
            found & (prominence > LEAST_PROMINENCE_DB) & (decibels[inner] > SILENCE_DB)
        )
        below, top, above = (decibels[frame + LOOKAHEAD, column + side] for side in range(3))
        between = (above - below) / (2 * (2 * top - below - above) + 1e-3)
        peaks = np.empty(len(frame), _PEAK)
        peaks["frame"], peaks["bin"] = frame + self.hashed_frames, column + 1
        peaks["octave"] = np.log2((column + 1 + between) / FIRST_BIN + 1)
        peaks["db"], peaks["major"] = prominence[frame, column], major[frame, column]
        return peaks[np.argsort(-peaks["db"], kind="stable")[: 2 * BLOCK]]

    def _hash(self, new: Array) -> Hashes:
        known = self._recent[np.argsort(-self._recent["db"], kind="stable")]
        ago = new["frame"][:, None] - known["frame"]
        rise = new["bin"][:, None] - known["bin"]
        near = (ago >= 2) & (ago < REACH) & (rise != 0)  # a held note pairs with itself at random
        pairs = near & (np.abs(rise) < 64)
        i, j = np.nonzero(pairs & (pairs.cumsum(axis=1) <= self._density.pair_partners))
        pair_keys = (new["bin"][i] * 128 + rise[i, j] + 64) * REACH + ago[i, j]
        interval = new["octave"][:, None] - known["octave"]
        near &= (np.abs(interval) < 1.6) & (ago >= 4) & known["major"] & new["major"][:, None]
        return Hashes(pair_keys, new["frame"][i], *self._triples(new, near, ago, interval))

    def _triples(
        self, new: Array, near: Array, ago: Array, interval: Array
    ) -> tuple[Array, Array, Array]:
        partners = np.argsort(~near, axis=1, kind="stable")[:, : self._density.triple_partners]
        choices = np.array(list(itertools.combinations(range(partners.shape[1]), 2)), int)
        choices = choices.reshape(-1, 2)
        i, choice = np.nonzero(near.sum(axis=1)[:, None] > choices[:, 1])
        a, b = partners[i[:, None], choices[choice]].T
        swap = interval[i, a] > interval[i, b]
        a, b = np.where(swap, b, a), np.where(swap, a, b)
        steps = ((interval + 1.6) * _STEPS_PER_OCTAVE).astype(int)
        timing = ago[i, a] * 12 // (ago[i, a] + ago[i, b])
        octave = new["octave"][i]
        keys = ((steps[i, a] * 64 + steps[i, b]) * 12 + timing) * 8 + (octave * 1.5).astype(int)
        shape = (octave * 200).astype(np.uint16) << 6 | np.maximum(ago[i, a], ago[i, b])
        return keys, new["frame"][i], shape.astype(np.uint16)


def triple_changes(stream_shape: Array, reference_shape: Array) -> tuple[Array, Array]:
    """The pitch and the rough tempo of the stream, as ratios to the reference's."""
    octaves = ((stream_shape >> 6).astype(int) - (reference_shape >> 6)) / 200
    return 2**octaves, (reference_shape & 63) / (stream_shape & 63)
