"""Reads the spots that were booked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import tzinfo

from cbcdmon.errors import InputError
from cbcdmon.spreadsheet.reading import Column, Row, Sheet, read_rows
from cbcdmon.spreadsheet.values import DateReader, has_clock, parse_seconds

COLUMNS = (
    Column(
        "stream",
        ("stream", "stream id", "channel", "channel id", "channel name", "station", "network"),
        required=True,
    ),
    Column(
        "reference",
        (
            *("reference", "reference id", "ad id", "isci", "clock number", "creative id"),
            *("creative", "copy id", "copy", "advert", "ad", "spot", "commercial", "material"),
        ),
        required=True,
    ),
    Column(
        "time",
        (
            *("booked at", "scheduled at", "started at", "start time", "air time", "booked time"),
            *("scheduled time", "date time", "time", "start", "starts at", "scheduled", "booked"),
            *("timestamp", "when", "from"),
        ),
    ),
    Column("date", ("date", "air date", "start date", "booked date", "broadcast date", "day")),
    Column("until", ("until", "window end", "end time", "end", "to")),
    Column("seconds", ("seconds", "duration", "length", "spot length", "dur", "secs")),
)
CLOCK = r"\d\d?[:.h]\d\d(?::\d\d)? ?(?:[ap]m?)?"
CLOCK_RANGE = re.compile(rf"({CLOCK}) ?(?:[-\N{{EN DASH}}]|to) ?({CLOCK})", re.IGNORECASE)


@dataclass(frozen=True)
class Booking:
    """The spot is due to start from `start` to `until`, in Unix seconds. They are often equal."""

    line: int
    stream: str
    reference: str
    start: float
    until: float
    seconds: float | None
    others: Mapping[str, str]


def read_bookings(sheet: Sheet, zone: tzinfo, date_order: str | None = None) -> list[Booking]:
    rows = read_rows(sheet, COLUMNS)
    if not rows:
        raise InputError(f"{sheet.name}: there are no bookings below the header")
    texts = (row.cells[name] for row in rows for name in ("date", "time", "until"))
    dates = DateReader(zone, texts, date_order)
    bookings = []
    for row in rows:
        with row.blamed():
            bookings.append(_booking(row, dates))
    return bookings


def _booking(row: Row, dates: DateReader) -> Booking:
    cells = row.cells
    day, time, until = cells["date"], cells["time"] or cells["date"], cells["until"]
    if found := CLOCK_RANGE.fullmatch(time):
        time, until = found.groups()
    if not has_clock(time) and not (day and cells["time"]):
        raise ValueError(
            f"a booking needs a date and a time of day, not {time!r}: "
            "give a 'time' column with both, or a 'date' and a 'time' column"
        )
    start = end = dates.moment(time, day=day)
    if until and (end := dates.moment(until, day=day or time)) < start:
        end = dates.moment(until, day=day or time, days_later=not has_clock(until))
    if end < start:
        raise ValueError(f"the end, {until!r}, is before the start")
    return Booking(
        line=row.line,
        stream=cells["stream"],
        reference=cells["reference"],
        start=start.timestamp(),
        until=end.timestamp(),
        seconds=parse_seconds(cells["seconds"]) if cells["seconds"] else None,
        others={heading.lower(): cell for heading, cell in row.others.items()},
    )
