"""The stretch of time, and the stream or reference, that a report is about."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from cbcdmon.errors import UsageError
from cbcdmon.spreadsheet.values import DateReader


@dataclass(frozen=True)
class Window:
    """Unix times; the end is exclusive."""

    start: float = 0.0
    end: float = math.inf
    stream: str | None = None
    reference: str | None = None

    def conditions(self) -> tuple[str, dict[str, object]]:
        """SQL for the detections that start in the window, and its parameters."""
        named = "".join(
            f" AND {key} = :{key}" for key in ("stream", "reference") if vars(self)[key]
        )
        return "started_at >= :start AND started_at < :end" + named, dict(vars(self))


def parse_window(
    start: str | None,
    end: str | None,
    zone: tzinfo,
    stream: str | None = None,
    reference: str | None = None,
    date_order: str | None = None,
) -> Window:
    """Times with no offset are in `zone`. An end that is a date alone includes that day."""
    dates = DateReader(zone, filter(None, (start, end)), date_order)
    try:
        window = Window(
            dates.moment(start).timestamp() if start else Window.start,
            dates.end(end).timestamp() if end else Window.end,
            stream,
            reference,
        )
    except ValueError as error:
        raise UsageError(str(error)) from error
    if window.end <= window.start:
        raise UsageError(f"the period from {start} to {end} is empty")
    return window


def local_time(unix_s: float, zone: tzinfo = UTC) -> str:
    """RFC 3339 with the zone's offset, which keeps the repeated hour of autumn unambiguous."""
    return datetime.fromtimestamp(unix_s + 0.0005, zone).isoformat("T", "milliseconds")
