"""The 256-bit DCT sub-band hash of a picture."""

import cv2
import numpy as np

from cbcdmon.arrays import Array

BITS = 256
_SIDE = 64
_BLOCK = 8
_SUB_BANDS = 4


def dct_basis(length: int) -> Array:
    """The orthonormal DCT-II matrix, one frequency a row."""
    basis = np.cos(np.pi * np.outer(np.arange(length), np.arange(length) + 0.5) / length)
    scaled: Array = (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)
    return scaled


# Sub-band i is the anti-diagonal u + v = i of a block's coefficients, so sub-band 0 is its mean.
_FREQUENCIES = [(u, v) for u in range(_SUB_BANDS) for v in range(_SUB_BANDS - u)]
_BASIS = dct_basis(_BLOCK)
_PATTERNS = np.stack([np.outer(_BASIS[u], _BASIS[v]).ravel() for u, v in _FREQUENCIES])
_MEMBERS = np.equal.outer(range(_SUB_BANDS), [u + v for u, v in _FREQUENCIES]).astype(np.float32)


def dct_hash(gray: Array) -> Array:
    """Four uint64, one for each sub-band (multimodal paper, 4.2.2).

    Bit j says whether block j has at least the energy of block j + 1 (mod 64).
    """
    small = cv2.resize(gray, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    across = _SIDE // _BLOCK
    blocks = small.reshape(across, _BLOCK, across, _BLOCK).swapaxes(1, 2).reshape(across**2, -1)
    # Rounding keeps floating-point noise from deciding between flat blocks.
    energies = np.rint(_MEMBERS @ np.abs(_PATTERNS @ blocks.T) * 8)
    bits = energies >= np.roll(energies, -1, axis=1)
    return np.packbits(bits, bitorder="little").view("<u8")


def dct_distance(hashes: Array, others: Array) -> Array:
    """Hamming distances, from 0 to 256. The leading axes broadcast."""
    distances: Array = np.bitwise_count(hashes ^ others).sum(axis=-1, dtype=np.int32)
    return distances
