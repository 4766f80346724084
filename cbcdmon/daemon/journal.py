"""The source of truth. An event is committed here before any sink sees it.

`detections` and `gaps` follow from the events, by the same rules for this node's and for those
that other nodes of a cluster published. Times in columns are Unix seconds.
"""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

from cbcdmon import events
from cbcdmon.daemon import airings
from cbcdmon.daemon.database import open_for_reading, open_for_writing
from cbcdmon.events import Event, to_unix

FILE_NAME = "journal.sqlite"
FORMAT = 1
SCHEMA = """
CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, node TEXT NOT NULL,
    local INTEGER NOT NULL, emitted_at REAL NOT NULL, body TEXT NOT NULL, UNIQUE (id, node));
CREATE TABLE outbox (seq INTEGER PRIMARY KEY);
CREATE TABLE detections (
    detection TEXT PRIMARY KEY, airing TEXT NOT NULL, stream TEXT NOT NULL,
    reference TEXT NOT NULL, started_at REAL NOT NULL, ended_at REAL NOT NULL,
    open INTEGER NOT NULL, node TEXT, epoch INTEGER, event TEXT NOT NULL);
CREATE INDEX detections_by_time ON detections (started_at, detection);
CREATE INDEX detections_by_stream ON detections (stream, started_at, detection);
CREATE INDEX detections_by_reference ON detections (reference, started_at, detection);
CREATE INDEX detections_by_both ON detections (reference, stream, started_at, detection);
CREATE INDEX detections_by_airing ON detections (airing);
CREATE INDEX detections_by_length ON detections (ended_at - started_at);
CREATE INDEX detections_by_end ON detections (stream, ended_at);
CREATE INDEX detections_open ON detections (started_at) WHERE open;
CREATE TABLE watched (
    connection TEXT PRIMARY KEY, stream TEXT NOT NULL, started_at REAL NOT NULL,
    ended_at REAL NOT NULL, seen_at REAL NOT NULL, reason TEXT, node TEXT);
CREATE INDEX watched_by_stream ON watched (stream, ended_at);
CREATE INDEX watched_by_node ON watched (node, seen_at);
CREATE TABLE gaps (
    stream TEXT NOT NULL, started_at REAL NOT NULL, ended_at REAL, reason TEXT NOT NULL, node TEXT,
    PRIMARY KEY (stream, started_at));
CREATE INDEX gaps_open ON gaps (stream) WHERE ended_at IS NULL;
CREATE TABLE streams (id TEXT PRIMARY KEY, definition TEXT NOT NULL)
"""


@dataclass(frozen=True)
class Watched:
    """What one connection has covered. `reason` says how it ended, if it lived to tell."""

    connection: str
    stream: str
    started_at: float
    ended_at: float
    seen_at: float
    reason: str | None
    node: str | None


def open_reader(state: Path) -> sqlite3.Connection:
    """A read-only connection, which never holds up the daemon."""
    return open_for_reading(state / FILE_NAME, FORMAT)


class Journal:
    def __init__(self, state: Path) -> None:
        self.state = state
        self.database = open_for_writing(state / FILE_NAME, SCHEMA, FORMAT)

    def close(self) -> None:
        self.database.close()

    def write(
        self, new: Iterable[Event] = (), periods: Iterable[Watched] = (), *, local: bool = True
    ) -> None:
        """One transaction. Local events enter the outbox, with their `airing` settled."""
        with self.database:
            for event in new:
                self._add(event, local)
            for period in periods:
                self._extend(period)

    def unsent(self, after_seq: int, limit: int) -> list[tuple[int, Event]]:
        rows = self.database.execute(
            "SELECT seq, body FROM outbox JOIN events USING (seq)"
            " WHERE seq > ? ORDER BY seq LIMIT ?",
            (after_seq, limit),
        )
        return [(seq, json.loads(body)) for seq, body in rows]

    def mark_sent(self, up_to_seq: int) -> None:
        with self.database:
            self.database.execute("DELETE FROM outbox WHERE seq <= ?", (up_to_seq,))

    def count_unsent(self) -> int:
        return int(self.database.execute("SELECT count(*) FROM outbox").fetchone()[0])

    def open_detections(self) -> list[Event]:
        """The newest event of each detection that has not ended."""
        rows = self.database.execute("SELECT event FROM detections WHERE open ORDER BY started_at")
        return [json.loads(event) for (event,) in rows]

    def last_watched(self, stream: str) -> Watched | None:
        row = self.database.execute(
            "SELECT * FROM watched WHERE stream = ? ORDER BY ended_at DESC LIMIT 1", (stream,)
        ).fetchone()
        return Watched(*row) if row else None

    def watched_since(self, node: str, seen_at: float) -> list[Watched]:
        rows = self.database.execute(
            "SELECT * FROM watched WHERE node = ? AND seen_at > ?", (node, seen_at)
        )
        return [Watched(*row) for row in rows]

    def close_gaps(self, stream: str, ended_at: float) -> None:
        """For a stream that is no longer being tried, and so is not down any more."""
        with self.database:
            self._close_gaps(stream, ended_at, ended_at)

    def added_streams(self) -> list[str]:
        return [text for (text,) in self.database.execute("SELECT definition FROM streams")]

    def add_stream(self, stream: str, definition: str) -> None:
        with self.database:
            self.database.execute("REPLACE INTO streams VALUES (?, ?)", (stream, definition))

    def remove_stream(self, stream: str) -> None:
        with self.database:
            self.database.execute("DELETE FROM streams WHERE id = ?", (stream,))

    def _add(self, event: Event, local: bool) -> None:
        is_copy = event["type"].startswith("copy.")
        if is_copy and local:
            event = event | {"airing": airings.airing_of(self.database, event)}
        body = events.to_json(event)
        added = self.database.execute(
            "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?, ?)",
            (event["id"], event.get("node", ""), local, to_unix(event["emitted_at"]), body),
        )
        if not added.rowcount:
            return
        if local:
            self.database.execute("INSERT INTO outbox VALUES (?)", (added.lastrowid,))
        if is_copy:
            self._update_detection(event, body)
        elif event["type"] == "stream.gap":
            self._add_gap(event, to_unix(event["ended_at"]))
        elif event["type"] == "stream.down" and event["reason"] in events.FAILURES:
            self._add_gap(event, None)

    def _update_detection(self, event: Event, body: str) -> None:
        # A successor's end is a guess. The real one, should it still arrive, reaches further.
        self.database.execute(
            """INSERT INTO detections VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET
                reference = excluded.reference, started_at = excluded.started_at,
                ended_at = excluded.ended_at, open = excluded.open, event = excluded.event
            WHERE open OR (NOT excluded.open AND excluded.ended_at > ended_at)""",
            (
                *(event[key] for key in ("detection", "airing", "stream", "reference")),
                to_unix(event["started_at"]),
                to_unix(event["ended_at"]),
                event["type"] != "copy.ended",
                event.get("node"),
                event.get("epoch"),
                body,
            ),
        )
        if "node" in event:
            airings.merge_duplicates(self.database, event)

    def _add_gap(self, event: Event, ended_at: float | None) -> None:
        stream, started_at = event["stream"], to_unix(event["started_at"])
        self._close_gaps(stream, started_at, started_at)
        self.database.execute(
            "REPLACE INTO gaps VALUES (?, ?, ?, ?, ?)",
            (stream, started_at, ended_at, event["reason"], event.get("node")),
        )

    def _extend(self, period: Watched) -> None:
        self.database.execute(
            """INSERT INTO watched VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            ended_at = excluded.ended_at, seen_at = excluded.seen_at, reason = excluded.reason
            WHERE excluded.seen_at >= seen_at""",
            astuple(period),
        )
        # The margin spares the gap that this very period's end opened.
        self._close_gaps(period.stream, period.ended_at - 0.01, period.started_at)

    def _close_gaps(self, stream: str, opened_before: float, ended_at: float) -> None:
        self.database.execute(
            "UPDATE gaps INDEXED BY gaps_open SET ended_at = max(started_at, ?)"
            " WHERE stream = ? AND ended_at IS NULL AND started_at < ?",
            (ended_at, stream, opened_before),
        )
