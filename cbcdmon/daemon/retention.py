"""Keeps the journal within its limits. Unsent events and open detections are never pruned."""

import sqlite3

from cbcdmon.config import RetentionConfig

DAY_S = 86_400
# Rows deleted per transaction. Alerts wait for one such step at most.
STEP = 500


def prune_step(database: sqlite3.Connection, limits: RetentionConfig, now: float) -> bool:
    """Deletes a little of the oldest history. False once there is nothing more to delete."""
    too_big = _used_bytes(database) > limits.journal_max_gb * 1e9
    events_horizon = now - min(limits.events_days, limits.journal_days) * DAY_S
    with database:
        # The detections table keeps what reports need, so delivered events go first.
        if database.execute(
            """DELETE FROM events WHERE emitted_at < ? AND seq IN (
                SELECT seq FROM events WHERE seq NOT IN (SELECT seq FROM outbox)
                ORDER BY seq LIMIT ?)""",
            (float("inf") if too_big else events_horizon, STEP),
        ).rowcount:
            return True
        horizon = now - limits.journal_days * DAY_S
        oldest = database.execute(
            "SELECT detection, ended_at FROM detections WHERE started_at < ? AND NOT open"
            " ORDER BY started_at LIMIT ?",
            (now if too_big else horizon, STEP),
        ).fetchall()
        doomed = [row for row in oldest if too_big or row[1] < horizon]
        database.executemany("DELETE FROM detections WHERE detection = ?", [r[:1] for r in doomed])
        if too_big or not doomed:
            _forget_coverage(database, max([horizon, *(ended_at for _, ended_at in doomed)]))
    return bool(doomed)


def _forget_coverage(database: sqlite3.Connection, horizon: float) -> None:
    """Time whose detections are gone must read as not watched, never as "did not air"."""
    database.execute("DELETE FROM gaps WHERE ended_at < ?", (horizon,))
    database.execute("DELETE FROM watched WHERE ended_at < ?", (horizon,))
    database.execute("UPDATE watched SET started_at = ?1 WHERE started_at < ?1", (horizon,))


def _used_bytes(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
