"""Locality-sensitive keys for DCT hashes and WASF vectors (multimodal paper, 4.3).

Each of 16 tables gives one key: its number, then up to 16 bits of the feature. Fewer `bits` find
more distant neighbours, and each bit less doubles the postings that a lookup reads.
"""

import hashlib

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.fingerprint.wasf import DIMENSIONS

TABLES = 16
MAX_BITS = 16
KEY_SPACE = TABLES << MAX_BITS


def _fixed_noise(name: str, count: int) -> Array:
    """Stored keys depend on these numbers, and NumPy's generators may change between releases."""
    return np.frombuffer(hashlib.shake_128(name.encode()).digest(4 * count), "<u4")


_BIT_ORDER = np.argsort(_fixed_noise("dct", TABLES * MAX_BITS), kind="stable")
_PLANES = (_fixed_noise("wasf", DIMENSIONS * TABLES * MAX_BITS) / 2**31 - 1).astype(np.float32)
_PLANES = _PLANES.reshape(DIMENSIONS, -1)
_TABLE_NUMBERS = np.arange(TABLES, dtype=np.uint32) << MAX_BITS


def dct_keys(hashes: Array, bits: int = MAX_BITS) -> Array:
    """Bit sampling: uint64 (..., 4) to uint32 (..., 16). The tables share no bit."""
    unpacked = np.unpackbits(np.ascontiguousarray(hashes).view(np.uint8), axis=-1)
    return _keys(unpacked[..., _BIT_ORDER], bits)


def wasf_keys(vectors: Array, bits: int = MAX_BITS) -> Array:
    """Random hyperplanes: float32 (..., 72) to uint32 (..., 16)."""
    return _keys(vectors @ _PLANES > 0, bits)


def wasf_code(vectors: Array) -> Array:
    """The signs of 64 components: float32 (..., 72) to uint64 (...), for a Hamming filter."""
    return _packed(vectors[..., :64] > 0, "<u8")[..., 0]


def _keys(all_bits: Array, bits: int) -> Array:
    keys: Array = _packed(all_bits, "<u2") >> (MAX_BITS - bits) | _TABLE_NUMBERS
    return keys


def _packed(bits: Array, dtype: str) -> Array:
    return np.ascontiguousarray(np.packbits(bits, axis=-1)).view(dtype)
