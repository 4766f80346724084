"""The spectrogram that peaks are picked from, and that sound is verified on."""

import zlib

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cbcdmon.arrays import Array
from cbcdmon.media.sound import RATE

WINDOW, HOP = 512, 128
HOP_S = HOP / RATE
FIRST_BIN, BINS = 8, 216  # 125 to 3,500 Hz
RANGE_DB = 60  # below a frame's loudest bin there is only codec noise
SILENCE_DB = 12  # a frame whose loudest bin is lower, about -78 dBFS, is silent

# A reference keeps every other frame, in coarse steps.
CHUNK_FRAMES = 125
STORED_EVERY = 2
STORED_HOP_S = STORED_EVERY * HOP_S
_STEP_DB = 6

_TAPER = (np.hanning(WINDOW) * 250).astype(np.float32)  # a full-scale sine reads 90 dB


class Spectrogram:
    """Frame n is centred on second `n * HOP_S`, however the samples are chunked."""

    def __init__(self) -> None:
        self._samples: Array = np.zeros(WINDOW // 2, np.float32)

    def feed(self, samples: Array) -> Array:
        """The frames that these samples complete: frames x BINS, in decibels from 0 up."""
        self._samples = np.concatenate([self._samples, samples], dtype=np.float32)
        if len(self._samples) < WINDOW:
            return np.zeros((0, BINS), np.float32)
        windows = sliding_window_view(self._samples, WINDOW)[::HOP]
        self._samples = self._samples[len(windows) * HOP :]
        size = np.abs(np.fft.rfft(windows * _TAPER)[:, FIRST_BIN : FIRST_BIN + BINS])
        floor = np.maximum(size.max(axis=1, keepdims=True) * 10 ** (-RANGE_DB / 20), 1)
        decibels: Array = np.log(np.maximum(size, floor)) * np.float32(20 / np.log(10))
        return decibels


def pack(decibels: Array) -> bytes:
    """Each frame's lowest step, then its bins' steps above that."""
    steps = np.rint(decibels / _STEP_DB).astype(np.uint8)
    lowest = steps.min(axis=1, keepdims=True)
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(np.hstack([lowest, steps - lowest]).tobytes()) + packer.flush()


def unpack(data: bytes) -> Array:
    steps = np.frombuffer(zlib.decompress(data), np.uint8).reshape(-1, BINS + 1)
    decibels: Array = (steps[:, 1:] + steps[:, :1]).astype(np.float32) * _STEP_DB
    return decibels


def relief(decibels: Array) -> Array:
    """Each bin's height over its neighbours, which gain, filters and compressors leave alone."""
    heights: Array = decibels - cv2.blur(decibels, (31, 1), borderType=cv2.BORDER_REFLECT)
    return heights
