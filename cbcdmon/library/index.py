"""Tables of postings: the inverted index and the LSH store. Each table is a list of segments."""

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import lmdb
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.library.record import Postings
from cbcdmon.library.segments import KEY_SPACE, Segment, SegmentView, write_segment

# A larger merge is split by key. Writing a segment takes about 50 bytes of memory a row.
MAX_SEGMENT_ROWS = 12_000_000
# A segment is merged once the smaller ones hold this many times its rows. Raising it rewrites
# rows less often, and leaves more segments for each lookup to visit.
MERGE_RATIO = 0.7
MAX_DEAD_SHARE = 0.3

# Maps reference numbers to the first millisecond worth keeping: infinity for a removed one.
Horizon = Callable[[Array], Array]
# Columns by table, segment number and name.
Mapped = dict[str, dict[int, dict[str, Array]]]


@dataclass(frozen=True)
class Hits:
    """One row per posting found. `query` indexes the flattened keys that were looked up."""

    query: Array
    reference: Array
    reference_ms: Array
    columns: Mapping[str, Array]

    def __len__(self) -> int:
        return len(self.query)

    def __getitem__(self, rows: Array) -> "Hits":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Hits(self.query[rows], self.reference[rows], self.reference_ms[rows], columns)


@dataclass(frozen=True)
class Query:
    """Keys to look up, with optional codes that postings must be near.

    At most `budget` postings are read, whatever the library's size: the keys with the shortest
    lists, each length times its `cost`, come first. Common keys say little, so little is lost.
    """

    keys: Array
    budget: int = 10_000_000
    cost: Array | None = None
    codes: Array | None = None
    max_distance: int = 64


@functools.lru_cache(maxsize=64)
def _parse(listing: bytes) -> tuple[Segment, ...]:
    return tuple(Segment(**fields) for fields in json.loads(listing))


class Table:
    """One table inside one transaction. Only a reading one may pass `mapped` (see SegmentView)."""

    def __init__(self, txn: lmdb.Transaction, name: str, mapped: Mapped | None = None) -> None:
        self._txn = txn
        self._key = f"table/{name}".encode()
        segments = _parse(bytes(txn.get(self._key) or b"[]"))
        kept: dict[int, dict[str, Array]] = {}
        if mapped is not None:
            known = mapped.get(name, {})
            mapped[name] = kept = {s.number: known.get(s.number, {}) for s in segments}
        self._views = [SegmentView(txn, segment, kept.get(segment.number)) for segment in segments]

    @property
    def rows(self) -> int:
        return _count(self._views)

    def lookup(self, query: Query) -> Hits:
        keys = query.keys.astype(np.uint32, copy=False).ravel()
        asked = keys.argsort()
        keys = keys[asked]
        lengths, ranges = np.zeros(len(keys), np.intp), []
        for view in self._views:
            part = _within(keys, view.segment)
            first, counts = view.ranges(keys[part])
            lengths[part] += counts
            ranges.append((view, part, first, counts))
        chosen = np.flatnonzero(lengths)
        if lengths.sum() > query.budget:
            price = lengths if query.cost is None else lengths * query.cost.ravel()[asked]
            chosen = chosen[price[chosen].argsort()]
            chosen = np.sort(chosen[lengths[chosen].cumsum() <= query.budget])
        codes = None if query.codes is None else query.codes.ravel()[asked]
        parts: dict[str, list[Array]] = {"query": [], "reference": [], "reference_ms": []}
        for view, part, first, counts in ranges:
            own = chosen[slice(*chosen.searchsorted((part.start, part.stop)))]
            first, counts = first[own - part.start], counts[own - part.start]
            ends = counts.cumsum()
            rows = np.repeat(first + counts - ends, counts)
            rows += np.arange(len(rows))
            if codes is None:
                parts["query"].append(np.repeat(asked[own], counts))
            else:
                differing = view.column("code").take(rows)
                differing ^= np.repeat(codes[own], counts)
                near = np.flatnonzero(np.bitwise_count(differing) <= query.max_distance)
                rows = rows[near]
                parts["query"].append(asked[own[ends.searchsorted(near, "right")]])
            for name in view.segment.dtypes:
                parts.setdefault(name, []).append(view.column(name).take(rows))
        found = {n: np.concatenate(p) if p else np.zeros(0, np.uint32) for n, p in parts.items()}
        return Hits(found.pop("query"), found.pop("reference"), found.pop("reference_ms"), found)

    def postings_of(self, number: int) -> Postings | None:
        parts = []
        for view in self._views:
            if number in view.members()[:, 0]:
                rows = np.flatnonzero(view.column("reference") == number)
                found = {name: view.column(name)[rows] for name in view.segment.dtypes}
                del found["reference"]
                parts.append(Postings(view.keys()[rows], found.pop("reference_ms"), found))
        return Postings.join(parts) if parts else None

    def append(self, number: int, postings: Postings) -> None:
        if not len(postings.keys):
            return
        order = postings.keys.argsort()
        columns = {
            "reference": np.full(len(order), number, "<u2" if number < 1 << 16 else "<u4"),
            "reference_ms": postings.reference_ms,
            **postings.columns,
        }
        self._write(postings.keys, order, lambda name: columns[name], list(columns), 0, KEY_SPACE)
        self._store_listing()

    def tidy(self, horizon: Horizon) -> int:
        """Do the smallest merge that is due, and tell how many rows it took."""
        peers: dict[tuple[int, int], list[SegmentView]] = {}
        for view in sorted(self._views, key=lambda view: view.segment.rows):
            peers.setdefault((view.segment.low, view.segment.high), []).append(view)
        due = [
            views
            for (low, high), group in peers.items()
            if (views := _mergeable(group))
            and (high - low > 1 or _count(views) <= MAX_SEGMENT_ROWS)
        ]
        if not due:
            return 0
        self._merge(views := min(due, key=_count), horizon)
        return _count(views)

    def purge(self, horizon: Horizon) -> None:
        """Rewrite the segments that removed references fill too much of."""
        for view in list(self._views):
            numbers, rows = view.members().T
            if rows[np.isinf(horizon(numbers))].sum() > MAX_DEAD_SHARE * view.segment.rows:
                self._merge([view], horizon)

    def _merge(self, views: list[SegmentView], horizon: Horizon) -> None:
        self._merge_keys(views, horizon, views[0].segment.low, views[0].segment.high)
        self._views = [view for view in self._views if view not in views]
        for view in views:
            view.delete()
        self._store_listing()

    def _merge_keys(self, views: list[SegmentView], horizon: Horizon, low: int, high: int) -> None:
        """Write these keys' rows as one segment, or as one for each half if they are too many."""
        parts = [(view, view.rows_between(low, high)) for view in views]
        count = sum(rows.stop - rows.start for _, rows in parts)
        if count > MAX_SEGMENT_ROWS and high - low > 1:
            self._merge_keys(views, horizon, low, (low + high) // 2)
            self._merge_keys(views, horizon, (low + high) // 2, high)
        elif count:

            def joined(name: str) -> Array:
                return np.concatenate([view.column(name)[rows] for view, rows in parts])

            keys = np.concatenate([view.keys(rows) for view, rows in parts])
            order = keys.argsort(kind="stable")
            numbers = np.unique(np.concatenate([view.members()[:, 0] for view in views]))
            if (from_ms := horizon(numbers)).any():
                alive = joined("reference_ms") >= from_ms[numbers.searchsorted(joined("reference"))]
                order = order[alive[order]]
            self._write(keys, order, joined, list(views[0].segment.dtypes), low, high)

    def _write(
        self,
        keys: Array,
        order: Array,
        column: Callable[[str], Array],
        names: list[str],
        low: int,
        high: int,
    ) -> None:
        """A segment of the rows that `order` picks."""
        if len(order):
            number, columns = take_number(self._txn), ((n, column(n)[order]) for n in names)
            segment = write_segment(self._txn, number, keys[order], columns, low, high)
            self._views.append(SegmentView(self._txn, segment))

    def _store_listing(self) -> None:
        self._txn.put(self._key, json.dumps([vars(view.segment) for view in self._views]).encode())


def _within(keys: Array, segment: Segment) -> slice:
    """Of the sorted keys."""
    if segment.high - segment.low == KEY_SPACE:
        return slice(0, len(keys))
    first = keys.searchsorted(np.uint32(segment.low))
    return slice(first, keys.searchsorted(np.uint32(segment.high - 1), "right"))


def _count(views: list[SegmentView]) -> int:
    return sum(view.segment.rows for view in views)


def _mergeable(rising: list[SegmentView]) -> list[SegmentView]:
    """The smallest segments, up to the last that is not much larger than those before it.

    One that is too large, as a long reference's is, counts too, so that it gets split.
    """
    total = count = 0
    for position, view in enumerate(rising):
        if count and total > MAX_SEGMENT_ROWS:
            break
        if total >= MERGE_RATIO * view.segment.rows or view.segment.rows > MAX_SEGMENT_ROWS:
            count = position + 1
        total += view.segment.rows
    return rising[:count]


def take_number(txn: lmdb.Transaction, counter: bytes = b"counter/segments") -> int:
    number = int(bytes(txn.get(counter) or b"0")) + 1
    txn.put(counter, b"%d" % number)
    return number
