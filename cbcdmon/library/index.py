"""Tables of postings: the inverted index and the LSH store. Each table is a list of segments."""

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import lmdb
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.library.record import Postings
from cbcdmon.library.segments import Segment, SegmentView, write_segment

# Larger segments make lookups cheaper; a merge takes about 50 bytes of memory a row.
MAX_SEGMENT_ROWS = 32_000_000
# A segment is merged once the smaller ones hold this many times its rows. Raising it rewrites
# rows less often, and leaves more segments for each lookup to visit.
MERGE_RATIO = 1.0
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

    def lookup(self, query: Query) -> Hits:
        keys = query.keys.astype(np.uint32, copy=False).ravel()
        asked = keys.argsort()
        keys = keys[asked]
        ranges = [view.ranges(keys) for view in self._views]
        lengths = sum((counts for _, counts in ranges), np.zeros(len(keys), np.intp))
        chosen = np.flatnonzero(lengths)
        if lengths.sum() > query.budget:
            price = lengths if query.cost is None else lengths * query.cost.ravel()[asked]
            chosen = chosen[price[chosen].argsort()]
            chosen = np.sort(chosen[lengths[chosen].cumsum() <= query.budget])
        asked = asked[chosen]
        codes = None if query.codes is None else query.codes.ravel()[asked]
        parts: dict[str, list[Array]] = {"query": [], "reference": [], "reference_ms": []}
        for view, (first, counts) in zip(self._views, ranges, strict=True):
            counts = counts[chosen]
            ends = counts.cumsum()
            rows = np.repeat(first[chosen] + counts - ends, counts)
            rows += np.arange(len(rows))
            if codes is None:
                parts["query"].append(np.repeat(asked, counts))
            else:
                differing = view.column("code").take(rows)
                differing ^= np.repeat(codes, counts)
                near = np.flatnonzero(np.bitwise_count(differing) <= query.max_distance)
                rows = rows[near]
                parts["query"].append(asked[ends.searchsorted(near, "right")])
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
        self._replace([], postings.keys, order, lambda name: columns[name], list(columns))

    def tidy(self, horizon: Horizon) -> None:
        """Merge small segments of like size, so that a table has few."""
        views = sorted(self._views, key=lambda view: view.segment.rows)
        total = count = 0
        for position, view in enumerate(views):
            if total + view.segment.rows > MAX_SEGMENT_ROWS:
                break
            if total >= MERGE_RATIO * view.segment.rows:
                count = position + 1
            total += view.segment.rows
        if count:
            self._merge(views[:count], horizon)

    def purge(self, horizon: Horizon) -> None:
        """Rewrite the segments that removed references fill too much of."""
        for view in list(self._views):
            numbers, rows = view.members().T
            if rows[np.isinf(horizon(numbers))].sum() > MAX_DEAD_SHARE * view.segment.rows:
                self._merge([view], horizon)

    def _merge(self, views: list[SegmentView], horizon: Horizon) -> None:
        def joined(name: str) -> Array:
            return np.concatenate([view.column(name) for view in views])

        keys = np.concatenate([view.keys() for view in views])
        order = keys.argsort(kind="stable")
        numbers = np.unique(np.concatenate([view.members()[:, 0] for view in views]))
        from_ms = horizon(numbers)
        if from_ms.any():
            alive = joined("reference_ms") >= from_ms[numbers.searchsorted(joined("reference"))]
            order = order[alive[order]]
        self._replace(views, keys, order, joined, list(views[0].segment.dtypes))

    def _replace(
        self,
        old: list[SegmentView],
        keys: Array,
        order: Array,
        column: Callable[[str], Array],
        names: list[str],
    ) -> None:
        """Put one segment, of the rows that `order` picks, in the place of the old ones."""
        self._views = [view for view in self._views if view not in old]
        if len(order):
            columns = ((name, column(name)[order]) for name in names)
            segment = write_segment(self._txn, take_number(self._txn), keys[order], columns)
            self._views.append(SegmentView(self._txn, segment))
        for view in old:
            view.delete()
        self._txn.put(self._key, json.dumps([vars(view.segment) for view in self._views]).encode())


def take_number(txn: lmdb.Transaction, counter: bytes = b"counter/segments") -> int:
    number = int(bytes(txn.get(counter) or b"0")) + 1
    txn.put(counter, b"%d" % number)
    return number
