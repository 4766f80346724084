"""Reads references' proxy pictures and spectrograms, keeping the latest few decoded."""

import functools

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.fingerprint import proxy, spectrum
from cbcdmon.library.catalogue import Reference
from cbcdmon.library.store import Library

CACHED_PICTURE_CHUNKS = 16  # 0.7 MB each
CACHED_SOUND_CHUNKS = 96  # 54 kB each


class Originals:
    def __init__(self, library: Library) -> None:
        self.library = library
        self._pictures = functools.lru_cache(CACHED_PICTURE_CHUNKS)(self._decode_pictures)
        self._sounds = functools.lru_cache(CACHED_SOUND_CHUNKS)(self._decode_sound)

    def rest(self) -> None:
        self._pictures.cache_clear()
        self._sounds.cache_clear()

    def pictures(self, reference: Reference, frames: Array) -> Array:
        """These frames of the proxy. Those that it lacks are black."""
        found = np.zeros((len(frames), proxy.HEIGHT, proxy.WIDTH), np.uint8)
        positions, within = np.divmod(frames, proxy.CHUNK_FRAMES)
        for position in set(positions.tolist()):
            try:
                chunk = self._pictures(reference.number, position)
            except LookupError:
                continue
            wanted = positions == position
            found[wanted] = chunk.take(within[wanted])
        return found

    def decibels(self, reference: Reference, first: int, count: int) -> Array:
        """Stored spectrogram frames from number `first` on. Those that it lacks are silent."""
        found = np.zeros((count, spectrum.BINS), np.float32)
        per_chunk = spectrum.CHUNK_FRAMES / spectrum.STORED_EVERY
        for position in range(max(int(first / per_chunk), 0), int((first + count) / per_chunk) + 1):
            try:
                chunk = self._sounds(reference.number, position)
            except LookupError:
                continue
            at = int(np.ceil(position * per_chunk)) - first
            part = chunk[max(-at, 0) : max(count - at, 0)]
            found[max(at, 0) :][: len(part)] = part
        return found

    def _decode_pictures(self, number: int, position: int) -> proxy.GrayChunk:
        return proxy.GrayChunk(self._chunk(number, "picture", position))

    def _decode_sound(self, number: int, position: int) -> Array:
        return spectrum.unpack(self._chunk(number, "sound", position))

    def _chunk(self, number: int, kind: str, position: int) -> bytes:
        """Raises rather than return nothing, since a live feed's chunk may yet come."""
        if data := self.library.chunk(number, kind, position):
            return data
        raise LookupError
