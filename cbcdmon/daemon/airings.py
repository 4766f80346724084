"""Ties the detections that an interruption split into one airing, so that reports count it once."""

import json
import sqlite3
from collections.abc import Iterator

from cbcdmon.events import INTERRUPTIONS, STREAM_LOST, Event, to_unix
from cbcdmon.findings import CONTENT_CHANGED, SUPERSEDED

# How far two connections' clocks may disagree: an HLS or RTMP server replays some seconds to a new
# client. Raising it risks joining a short advert to its own repeat.
MAX_CLOCK_ERROR_S = 20.0
# A copy that freezes and resumes where it stopped is one airing if the pause is at most this long.
MAX_PAUSE_S = 60.0
RESUME_ERROR_S = 2.0
# Only the source can pause. While we are the ones away, a broadcast plays on.
_PAUSES = (CONTENT_CHANGED, SUPERSEDED, STREAM_LOST)


def airing_of(database: sqlite3.Connection, event: Event) -> str:
    row = database.execute(
        "SELECT event FROM detections WHERE detection = ?", (event["detection"],)
    ).fetchone()
    if row:
        return str(json.loads(row[0])["airing"])
    # Newest first. Only the latest detection can be resumed: any other has been played over.
    for age, earlier in enumerate(_neighbours(database, event)):
        if _was_interrupted(earlier, event) or (age == 0 and _resumes(database, earlier, event)):
            return str(earlier["airing"])
    return str(event["airing"])


def merge_duplicates(database: sqlite3.Connection, event: Event) -> None:
    """A cut-off node and its successor saw the same airing. Every node keeps the same id for it."""
    names = {event["airing"]} | {
        other["airing"]
        for other in _neighbours(database, event)
        if other.get("epoch") != event.get("epoch") and _same_broadcast(other, event)
    }
    marks = ",".join("?" * len(names))
    rows = database.execute(f"SELECT airing FROM detections WHERE detection IN ({marks})", [*names])
    names |= {name for (name,) in rows}
    database.executemany(
        "UPDATE detections SET airing = ? WHERE airing = ?",
        [(min(names), name) for name in names - {min(names)}],
    )


def _was_interrupted(earlier: Event, later: Event) -> bool:
    changed_hands = earlier.get("epoch") != later.get("epoch")
    interrupted = earlier.get("reason") in INTERRUPTIONS or changed_hands
    return interrupted and _same_broadcast(earlier, later)


def _resumes(database: sqlite3.Connection, earlier: Event, later: Event) -> bool:
    pause_s = to_unix(later["started_at"]) - to_unix(earlier["ended_at"])
    if "delay_seconds" in later:
        return pause_s <= MAX_PAUSE_S
    return bool(
        earlier.get("reason") in _PAUSES
        and -RESUME_ERROR_S <= pause_s <= MAX_PAUSE_S
        and later["reference_start"] > earlier["reference_start"] + RESUME_ERROR_S / 2
        and abs(later["reference_start"] - earlier["reference_end"]) <= RESUME_ERROR_S
        and _is_one_pause(database, earlier, later)
    )


def _is_one_pause(database: sqlite3.Connection, earlier: Event, later: Event) -> bool:
    """Either the connection held, or the stream was away throughout.

    Otherwise a reconnect may simply have landed in the reference's next airing.
    """
    watched_s, reconnects = database.execute(
        """SELECT total(max(min(ended_at, ?3) - max(started_at, ?2), 0)), total(started_at > ?2)
        FROM watched WHERE stream = ?1 AND ended_at > ?2 AND started_at < ?3 + 1""",
        (later["stream"], to_unix(earlier["ended_at"]), to_unix(later["started_at"])),
    ).fetchone()
    return bool(not reconnects or watched_s <= 2 * RESUME_ERROR_S)


def _same_reference(one: Event, other: Event) -> bool:
    return bool(
        one["reference"] in (other["reference"], *other["alternatives"])
        or other["reference"] in one["alternatives"]
    )


def _same_broadcast(one: Event, other: Event) -> bool:
    """Whether `other` starts where `one`, playing on in real time, would have been."""
    elapsed_s = to_unix(other["started_at"]) - to_unix(one["ended_at"])
    if "delay_seconds" in other and elapsed_s <= MAX_PAUSE_S:
        return True  # A live feed has no repeats, whereas every rebuffering changes the alignment.
    expected_s = one["reference_end"] + elapsed_s * one["alterations"]["speed"]
    tolerance_s = min(one["reference_seconds"] / 3, MAX_CLOCK_ERROR_S)
    return bool(abs(other["reference_start"] - expected_s) <= tolerance_s)


def _neighbours(database: sqlite3.Connection, event: Event) -> Iterator[Event]:
    """The stream's other detections of this reference, near enough to share its airing."""
    reach_s = event["reference_start"] + MAX_PAUSE_S
    rows = database.execute(
        "SELECT event FROM detections INDEXED BY detections_by_end"
        " WHERE stream = ? AND ended_at >= ? AND started_at <= ? AND detection != ?"
        " ORDER BY ended_at DESC LIMIT 200",
        (
            event["stream"],
            to_unix(event["started_at"]) - reach_s,
            to_unix(event["ended_at"]) + MAX_PAUSE_S,
            event["detection"],
        ),
    )
    others = (json.loads(text) for (text,) in rows.fetchall())
    return (other for other in others if _same_reference(other, event))
