"""When each stream was not watched.

Blindness is the default: only time that a worker recorded as examined is taken away from it. So
a crash, a power cut or pruned history shows without anybody having had to report it.
"""

import sqlite3
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cbcdmon.daemon.reports.window import Window

Span = tuple[float, float]

BEFORE_MONITORING = "before_monitoring"
NOT_MONITORED = "not_monitored"
# Events round times to milliseconds, which leaves slivers between periods that touch.
SLIVER_S = 0.02
# A connection that reported this recently is still examining the moments since.
ALIVE_S = 5.0


@dataclass(frozen=True)
class Blind:
    stream: str
    start: float
    end: float
    reason: str


def union(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        elif end > start:
            merged.append((start, end))
    return merged


def subtract(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    cuts, left = union(holes), []
    for start, end in union(spans):
        for cut_start, cut_end in _overlapping(cuts, start, end):
            left.append((start, cut_start))
            start = cut_end
        left.append((start, end))
    return [(start, end) for start, end in left if end > start]


def seconds_within(spans: Sequence[Span], start: float, end: float) -> float:
    """`spans` are sorted and disjoint."""
    return sum(min(b, end) - max(a, start) for a, b in _overlapping(spans, start, end))


def _overlapping(spans: Sequence[Span], start: float, end: float) -> Iterator[Span]:
    place = bisect_right(spans, start, key=lambda span: span[1])
    while end > start and place < len(spans) and spans[place][0] < end:
        yield spans[place]
        place += 1


def streams_in(database: sqlite3.Connection, window: Window, current: Iterable[str]) -> list[str]:
    """The `current` streams, and removed ones whose history reaches into the window."""
    if window.stream:
        return [window.stream]
    rows = database.execute(
        """SELECT id FROM streams
        UNION SELECT stream FROM watched GROUP BY 1
            HAVING max(ended_at) > ?1 AND min(started_at) < ?2
        UNION SELECT stream FROM gaps WHERE ended_at IS NULL AND started_at < ?2
        UNION SELECT stream FROM gaps WHERE started_at >= ?1 AND started_at < ?2""",
        (window.start, window.end),
    )
    return sorted({*current, *(stream for (stream,) in rows)})


def first_record(database: sqlite3.Connection) -> float:
    """When the journal's coverage starts; now, if it is empty."""
    [first] = database.execute(
        "SELECT min(started_at) FROM (SELECT started_at FROM watched UNION ALL"
        " SELECT started_at FROM gaps)"
    ).fetchone()
    return float(first or time.time())


def blind_periods(
    database: sqlite3.Connection, stream: str, start: float, end: float
) -> list[Blind]:
    """In order, cut to the window and to the present."""
    now = time.time()
    end = min(end, now)
    bounds = (stream, start, end)
    watched: dict[str | None, list[Span]] = defaultdict(list)
    for first, last, seen_at, reason, node in database.execute(
        "SELECT started_at, ended_at, seen_at, reason, node FROM watched"
        " WHERE stream = ? AND ended_at > ? - 60 AND started_at < ?",
        bounds,
    ):
        watched[node].append((first, last))
        if reason is None and now - seen_at < ALIVE_S and now - last < 60:
            end = min(end, last)
    gaps = database.execute(
        "SELECT started_at, ifnull(ended_at, ?3), reason, node FROM gaps"
        " WHERE stream = ?1 AND ifnull(ended_at, ?3) > ?2 AND started_at < ?3 ORDER BY started_at",
        bounds,
    ).fetchall()
    # In a cluster, one node's gap does not hide what another node saw.
    seen = union(
        span
        for node, spans in watched.items()
        for span in subtract(spans, (gap[:2] for gap in gaps if gap[3] == node))
    )
    unseen = subtract([(start, end)], seen)
    explained, reached = [], start
    for gap_start, gap_end, reason, _ in gaps:
        for first, last in _overlapping(unseen, max(gap_start, reached), gap_end):
            explained.append(
                Blind(stream, max(first, gap_start, reached), min(last, gap_end), reason)
            )
        reached = max(reached, gap_end)
    unexplained = [
        Blind(stream, first, last, _reason_before(database, stream, first))
        for first, last in subtract(unseen, (gap[:2] for gap in gaps))
    ]
    return _joined(sorted(explained + unexplained, key=lambda blind: blind.start))


def _reason_before(database: sqlite3.Connection, stream: str, moment: float) -> str:
    """A daemon that is still stopped has reported no gap, but its last connection may say why."""
    row = database.execute(
        "SELECT reason FROM watched WHERE stream = ? AND ended_at <= ?"
        " ORDER BY ended_at DESC LIMIT 1",
        (stream, moment + SLIVER_S),
    ).fetchone()
    return (row[0] or NOT_MONITORED) if row else BEFORE_MONITORING


def _joined(periods: Iterable[Blind]) -> list[Blind]:
    joined: list[Blind] = []
    for blind in periods:
        last = joined[-1] if joined else None
        if last and last.reason == blind.reason and blind.start - last.end < SLIVER_S:
            joined[-1] = Blind(last.stream, last.start, blind.end, last.reason)
        elif blind.end - blind.start >= SLIVER_S:
            joined.append(blind)
    return joined
