"""The keys that each part of a live feed added, kept so that monitors need not search for them."""

import io
from dataclasses import replace

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.library.record import CHUNK_S, Record
from cbcdmon.library.store import Library

TABLES = ("orb", "pairs", "triples")


def with_fresh_keys(part: Record) -> Record:
    file = io.BytesIO()
    keys = {name: part.tables[name].keys for name in TABLES if name in part.tables}
    np.savez(file, allow_pickle=False, **keys)
    fresh = {int(part.content.seconds / CHUNK_S): file.getvalue()}
    return replace(part, chunks={**part.chunks, "fresh": fresh})


def fresh_keys(live: Library, number: int, after_s: float, until_s: float) -> dict[str, Array]:
    """By table, the sorted keys that a feed gained between two of its lengths."""
    found: dict[str, list[Array]] = {}
    for position in range(int(after_s / CHUNK_S) + 1, int(until_s / CHUNK_S) + 1):
        if data := live.chunk(number, "fresh", position):
            with np.load(io.BytesIO(data)) as arrays:
                for name in arrays.files:
                    found.setdefault(name, []).append(arrays[name])
    return {name: np.unique(np.concatenate(parts)) for name, parts in found.items()}
