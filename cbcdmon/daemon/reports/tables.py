"""The three reports as rows, for the command and the API alike."""

import gc
import json
import marshal
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from itertools import islice
from pathlib import Path
from typing import TextIO

from cbcdmon.daemon.journal import open_reader
from cbcdmon.daemon.reports.as_run import Airing, airings
from cbcdmon.daemon.reports.bookings import Booking, read_bookings
from cbcdmon.daemon.reports.coverage import blind_periods, first_record, streams_in
from cbcdmon.daemon.reports.reconciliation import Verdict, reconcile
from cbcdmon.daemon.reports.window import Window, local_time
from cbcdmon.spreadsheet.reading import Sheet
from cbcdmon.spreadsheet.writing import Cell, write_table

Row = dict[str, Cell]

AS_RUN_COLUMNS = (
    *("airing", "stream", "reference", "started_at", "ended_at", "seconds", "status", "coverage"),
    *("reference_start", "reference_end", "blind_seconds", "score", "tracks", "speed", "mirrored"),
    *("alternatives", "reason", "clock", "detection", "detections", "evidence", "evidence_sha256"),
)
GAP_COLUMNS = ("stream", "started_at", "ended_at", "seconds", "reason")
VERDICT_COLUMNS = (
    *("status", "stream", "reference", "booked_at", "booked_until", "booked_seconds", "note"),
    *("started_at", "ended_at", "seconds", "offset_seconds", "aired_reference", "aired_status"),
    *("coverage", "airing", "detection", "evidence", "evidence_sha256", "line"),
)
SPOOL_ROWS = 200


@dataclass(frozen=True)
class Report:
    """What a report is about. `streams` are those that are configured now."""

    state: Path
    window: Window
    zone: tzinfo
    streams: Sequence[str] = ()
    as_json: bool = False

    def write_as_run(self, out: TextIO) -> None:
        with _reading(self.state) as database:
            rows = map(self._airing_row, airings(database, self.window))
            self._write(out, AS_RUN_COLUMNS, rows)

    def write_gaps(self, out: TextIO) -> None:
        with _reading(self.state) as database:
            self._write(out, GAP_COLUMNS, self._gap_rows(database))

    def count_gaps(self) -> int:
        with _reading(self.state) as database:
            return sum(1 for _ in self._gap_rows(database))

    def write_reconciliation(
        self,
        out: TextIO,
        sheet: Sheet,
        library_path: Path,
        tolerance_s: float,
        date_order: str | None = None,
    ) -> None:
        from cbcdmon.library.store import Library  # The other reports need not wait for OpenCV.

        bookings = read_bookings(sheet, self.zone, date_order)
        with Library.open(library_path) as library:
            references = library.references()
        with _reading(self.state) as database:
            window = self._booked_days(bookings)
            verdicts = reconcile(database, bookings, window, references, self.streams, tolerance_s)
            self._write(out, VERDICT_COLUMNS, map(self._verdict_row, verdicts))

    def _booked_days(self, bookings: Sequence[Booking]) -> Window:
        """An open end of the window stops at the first or last day that has a booking."""

        def midnight(unix_s: float, days_later: int) -> float:
            day = datetime.fromtimestamp(unix_s, self.zone) + timedelta(days=days_later)
            return day.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()

        window = self.window
        if window.start == Window.start:
            window = replace(window, start=midnight(min(spot.start for spot in bookings), 0))
        if window.end == Window.end:
            window = replace(window, end=midnight(max(spot.until for spot in bookings), 1))
        return window

    def _gap_rows(self, database: sqlite3.Connection) -> Iterator[Row]:
        start = self.window.start or first_record(database)
        for stream in streams_in(database, self.window, self.streams):
            for blind in blind_periods(database, stream, start, self.window.end):
                yield {
                    "stream": stream,
                    **self._times(blind.start, blind.end),
                    "reason": blind.reason,
                }

    def _times(self, start: float, end: float) -> Row:
        return {
            "started_at": local_time(start, self.zone),
            "ended_at": local_time(end, self.zone),
            "seconds": round(end - start, 3),
        }

    def _airing_row(self, airing: Airing) -> Row:
        event, measured = airing.event, airing.event["alterations"]
        clip = (event["evidence"] or {}).get("clip", {})
        return {
            "airing": airing.id,
            "stream": airing.stream,
            "reference": airing.reference,
            **self._times(airing.start, airing.end),
            "status": airing.status,
            "coverage": round(airing.coverage, 3),
            "reference_start": airing.reference_start,
            "reference_end": airing.reference_end,
            "blind_seconds": round(airing.blind_s, 1),
            "score": event["score"],
            "tracks": " ".join(airing.tracks),
            "speed": measured["speed"],
            "mirrored": "true" if measured["mirrored"] else "false",
            "alternatives": "; ".join(event["alternatives"]),
            "reason": airing.parts[-1].event.get("reason"),
            "clock": event["clock"],
            "detection": event["detection"],
            "detections": " ".join([part.event["detection"] for part in airing.parts]),
            "evidence": clip.get("url"),
            "evidence_sha256": clip.get("sha256"),
            **_prefixed("metadata", event["metadata"]),
        }

    def _verdict_row(self, verdict: Verdict) -> Row:
        row: Row = {}
        if verdict.airing:
            aired = self._airing_row(verdict.airing)
            row = {k: v for k, v in aired.items() if k in VERDICT_COLUMNS or "." in k}
            row |= {"aired_reference": aired["reference"], "aired_status": aired["status"]}
        if spot := verdict.booking:
            row |= {
                "stream": spot.stream,
                "reference": spot.reference,
                "booked_at": local_time(spot.start, self.zone),
                "booked_until": local_time(spot.until, self.zone)
                if spot.until > spot.start
                else None,
                "booked_seconds": spot.seconds,
                "offset_seconds": verdict.offset_s,
                "line": spot.line,
                **_prefixed("booking", spot.others),
            }
        return row | {"status": verdict.status, "note": verdict.note}

    def _write(self, out: TextIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
        if not self.as_json:
            return _write_csv(out, columns, iter(rows))
        out.write('{"items":[')
        for number, row in enumerate(rows):
            out.write("," * bool(number) + json.dumps(dict.fromkeys(columns) | row))
        out.write("]}\n")
        return None


@contextmanager
def _reading(state: Path) -> Iterator[sqlite3.Connection]:
    """Parsed events hold no cycles, and searching them for some would take a third of the time."""
    gc.disable()
    try:
        with closing(open_reader(state)) as database:
            yield database
    finally:
        gc.enable()


def _prefixed(prefix: str, values: Mapping[str, str]) -> Row:
    return {f"{prefix}.{key}": value for key, value in values.items()}


def _write_csv(out: TextIO, columns: Sequence[str], rows: Iterator[Row]) -> None:
    """Each metadata key is a column, so rows wait on disk until all keys are known."""
    keys: set[str] = set()
    sizes = []
    with tempfile.TemporaryFile() as spool:
        while batch := list(islice(rows, SPOOL_ROWS)):
            keys.update(*batch)
            sizes.append(spool.write(marshal.dumps(batch)))
        spool.seek(0)
        header = [*columns, *sorted(keys.difference(columns))]
        spooled = (row for size in sizes for row in marshal.loads(spool.read(size)))
        write_table(out, header, (map(row.get, header) for row in spooled))
