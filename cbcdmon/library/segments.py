"""Immutable runs of postings, sorted by key, each column one LMDB value that is read in place."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import lmdb
import numpy as np

from cbcdmon.arrays import Array

# Smaller values may share a page with others, and move when those change.
OWN_PAGES_BYTES = 1 << 16
KEY_SPACE = 1 << 32


@dataclass(frozen=True)
class Segment:
    """Its keys lie from `low` up to `high`.

    A dense segment has an offset for every key from `low` on; a sparse one lists its rows' keys.
    """

    number: int
    rows: int
    dense: bool
    dtypes: Mapping[str, str]
    low: int = 0
    high: int = KEY_SPACE


class SegmentView:
    """A segment inside one transaction. Its arrays are valid only until that ends or writes.

    py-lmdb touches every page of a value that it gets, so readers keep the arrays in `mapped` from
    one transaction to the next. That is sound: a large value has pages of its own, which stay
    where they are for as long as any transaction lists its segment.
    """

    def __init__(
        self, txn: lmdb.Transaction, segment: Segment, mapped: dict[str, Array] | None = None
    ) -> None:
        self._txn = txn
        self.segment = segment
        self._mapped = mapped

    def column(self, name: str) -> Array:
        if self._mapped and name in self._mapped:
            return self._mapped[name]
        value = self._txn.get(_key(self.segment.number, name))
        assert value is not None
        rows = np.frombuffer(value, self.segment.dtypes.get(name, "<u4"))
        if self._mapped is not None:
            self._mapped[name] = rows if rows.nbytes >= OWN_PAGES_BYTES else rows.copy()
        return rows

    def rows_between(self, low: int, high: int) -> slice:
        bounds = np.array([low, min(high, KEY_SPACE - 1)], np.uint32)
        first, after = self.ranges(bounds)[0].tolist()
        return slice(first, after if high < KEY_SPACE else self.segment.rows)

    def keys(self, rows: slice = slice(None)) -> Array:
        directory = self.column("directory")
        if not self.segment.dense:
            return directory[rows]
        every = np.arange(len(directory) - 1, dtype=np.uint32) + self.segment.low
        return np.repeat(every, np.diff(directory.clip(*rows.indices(self.segment.rows)[:2])))

    def ranges(self, keys: Array) -> tuple[Array, Array]:
        """For each key, its first row and how many it has. None may lie below `low`."""
        directory = self.column("directory")
        if self.segment.dense:
            keys = keys.astype(np.intp) - self.segment.low
            first, after = directory.take(keys, mode="clip"), directory.take(keys + 1, mode="clip")
        else:
            first = directory.searchsorted(keys)
            after, present = first.copy(), directory.take(first, mode="clip") == keys
            after[present] = directory.searchsorted(keys[present], "right")
        return first.astype(np.intp, copy=False), (after - first).astype(np.intp, copy=False)

    def members(self) -> Array:
        """Pairs of a reference's number and its count of rows."""
        return self.column("members").reshape(-1, 2)

    def delete(self) -> None:
        for name in ("directory", "members", *self.segment.dtypes):
            self._txn.delete(_key(self.segment.number, name))


def write_segment(
    txn: lmdb.Transaction,
    number: int,
    keys: Array,
    columns: Iterator[tuple[str, Array]],
    low: int,
    high: int,
) -> Segment:
    """`keys` are sorted. Columns come one at a time, so that a merge holds only one."""

    def put(name: str, rows: Array) -> None:
        txn.put(_key(number, name), np.ascontiguousarray(rows).data.cast("B"))

    dense = len(keys) > int(keys[-1]) - low
    if dense:
        put("directory", np.concatenate([[0], np.bincount(keys - low).cumsum()]).astype("<u4"))
    else:
        put("directory", keys.astype("<u4"))
    dtypes = {}
    for name, rows in columns:
        put(name, rows)
        dtypes[name] = rows.dtype.str
        if name == "reference":
            put("members", np.stack(np.unique(rows, return_counts=True), axis=1).astype("<u4"))
    return Segment(number, len(keys), dense, dtypes, low, high)


def _key(number: int, column: str) -> bytes:
    return f"segment/{number}/{column}".encode()
