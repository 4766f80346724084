"""Finds the references that a new record repeats."""

import numpy as np

from cbcdmon.library.index import Query
from cbcdmon.library.record import Record
from cbcdmon.library.store import Library

SAMPLED_POSTINGS = 2_000
BUDGET = 500_000
PARTS = 10
# Of a part's sampled postings, this share must recur at one offset. A re-encode keeps far more.
LEAST_SHARE = 0.06
_TABLES = {"orb": 1000, "pairs": 100}  # and the width of their offset bins, in milliseconds


def find_duplicates(library: Library, record: Record) -> list[str]:
    """References of the same length that match every part of every track that the record has."""
    numbers: set[int] | None = None
    for table, bin_ms in _TABLES.items():
        if table in record.tables and len(record.tables[table].keys):
            found = _repeating(library, record, table, bin_ms)
            numbers = found if numbers is None else numbers & found
    references = (library.by_number(number) for number in numbers or ())
    return sorted(r.id for r in references if r and abs(r.seconds - record.content.seconds) < 1)


def _repeating(library: Library, record: Record, table: str, bin_ms: int) -> set[int]:
    postings = record.tables[table]
    rows = np.arange(0, len(postings.keys), len(postings.keys) // SAMPLED_POSTINGS + 1)
    times_ms = postings.reference_ms[rows].astype(int)
    part = times_ms * PARTS // (times_ms.max() + 1)
    codes = postings.columns["code"][rows] if "code" in postings.columns else None
    hits = library.lookup(table, Query(postings.keys[rows], BUDGET, None, codes, 10))
    aligned = np.abs(hits.reference_ms - times_ms[hits.query]) <= bin_ms
    needed = LEAST_SHARE * np.bincount(part, minlength=PARTS)
    numbers, counts = np.unique(hits.reference[aligned], return_counts=True)
    found = set()
    for number in numbers[counts >= needed.sum()].tolist():
        matched = np.unique(hits.query[aligned & (hits.reference == number)])
        if (np.bincount(part[matched], minlength=PARTS) >= needed).all():
            found.add(number)
    return found
