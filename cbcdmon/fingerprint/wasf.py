"""Weighted audio spectrum flatness: one 72-D vector for each 4 s clip (multimodal paper, 4.2.3)."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cbcdmon.arrays import Array
from cbcdmon.fingerprint.dct import dct_basis

DIMENSIONS = 72
CLIP_S = 4.0
HOP_S = 0.02

_RATE = 8000
_FRAME = 480
_HOP = 160
_FFT = 512
_CLIP_FRAMES = 198
_BANDS = 14

# Quarter octaves from 300 Hz, as in MPEG-7's audio spectrum flatness.
_EDGES = np.rint(300 * 2 ** (np.arange(_BANDS + 1) / 4) * _FFT / _RATE).astype(int)
_BINS = np.arange(_EDGES[0], _EDGES[-1])
_IN_BAND = (_BINS[:, None] >= _EDGES[:-1]) & (_BINS[:, None] < _EDGES[1:])
_BAND_MEAN = (_IN_BAND / _IN_BAND.sum(axis=0)).astype(np.float32)
_WINDOW = np.hamming(_FRAME).astype(np.float32)

# The outer and middle ear's response in dB (Terhardt's formula, as ITU-R BS.1387 has it).
_KHZ = _BINS * _RATE / _FFT / 1000
_EAR_DB = -2.184 * _KHZ**-0.8 + 6.5 * np.exp(-0.6 * (_KHZ - 3.3) ** 2) - 1e-3 * _KHZ**3.6
_EAR = (10 ** (_EAR_DB / 10)).astype(np.float32)
# The power of a bin that holds only 16-bit rounding noise, roughly.
_FLOOR = np.float32(1e-7)

# The slowest terms are left out: unrelated sounds share them, and a voice-over moves them most.
_OVER_TIME = dct_basis(_CLIP_FRAMES)[2:8]
_OVER_BANDS = dct_basis(_BANDS)[2:].T
# A clip whose flatness varies less than this is silence or a tone. Raising it loses calm music.
MIN_VARIATION = 1.0


@dataclass(frozen=True)
class Clips:
    """Start times (float64 seconds since the first sample) and unit vectors (float32, n x 72)."""

    start_s: Array
    vectors: Array


class Wasf:
    """Feed 8 kHz mono float32 in chunks of any size. Silent and steady clips are left out."""

    def __init__(self, step_s: float = 0.2) -> None:
        self._step = max(1, round(step_s / HOP_S))
        self._samples: Array = np.zeros(0, np.float32)
        self._frames: Array = np.zeros((0, _BANDS), np.float32)
        self._first_frame = 0
        self._next_clip = 0

    def feed(self, samples: Array) -> Clips:
        """The clips that these samples complete."""
        self._samples = np.concatenate([self._samples, samples], dtype=np.float32)
        known = self._first_frame + len(self._frames)
        pending = (len(self._samples) - _FRAME) // _HOP + 1
        starts = range(self._next_clip, known + pending - _CLIP_FRAMES + 1, self._step)
        if not starts:
            return Clips(np.zeros(0), np.zeros((0, DIMENSIONS), np.float32))
        frames = np.concatenate([self._frames, _flatness(self._samples)])
        self._samples = self._samples[pending * _HOP :]
        clips = [frames[start - self._first_frame :][:_CLIP_FRAMES] for start in starts]
        vectors = np.stack([(_OVER_TIME @ clip @ _OVER_BANDS).ravel() for clip in clips])
        self._next_clip = starts[-1] + self._step
        spent = min(self._next_clip - self._first_frame, len(frames))
        self._frames, self._first_frame = frames[spent:], self._first_frame + spent
        lengths = np.linalg.norm(vectors, axis=1)
        keep = lengths >= MIN_VARIATION
        return Clips(np.array(starts)[keep] * HOP_S, vectors[keep] / lengths[keep, None])


def _flatness(samples: Array) -> Array:
    """The log of arithmetic over weighted geometric mean power: frames x 14 bands, 0 where flat.

    A bin's weight is its share of the band's power, since loud bins mask their neighbours.
    """
    frames = sliding_window_view(samples, _FRAME)[::_HOP]
    spectrum = np.fft.rfft(frames * _WINDOW, _FFT)[:, _EDGES[0] : _EDGES[-1]]
    power = (spectrum.real**2 + spectrum.imag**2) * _EAR + _FLOOR
    mean = power @ _BAND_MEAN
    flatness: Array = np.log(mean) - (power * np.log(power)) @ _BAND_MEAN / mean
    return flatness
