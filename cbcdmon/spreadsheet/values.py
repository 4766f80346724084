"""Dates, times and durations as people and spreadsheets spell them. Doubt is a ValueError."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser, tz

from cbcdmon.errors import UsageError

DATE_ORDERS = ("dmy", "mdy", "ymd")
YEARS = range(1970, 2200)
SERIAL_DAY_ZERO = date(1899, 12, 30)
# Broadcast days run past midnight: 25:30 is half past one on the next date.
LAST_HOUR = 35

NUMERIC_DATE = re.compile(r"(?:[^\W\d]+\.?,? )?(\d{1,4})[-/.] ?(\d{1,2})[-/.] ?(\d{1,4})\.?")
SERIAL = re.compile(r"(\d{5})([.,]\d+)?")
UNIX_TIME = re.compile(r"(\d{10})(\d{3}|\.\d+)?")
DAY_FRACTION = re.compile(r"0[.,]\d{3,}")
ZONE = r"(?: ?(?P<utc>z|utc|gmt))?(?: ?(?P<sign>[+-])(?P<zh>\d\d?)(?::?(?P<zm>\d\d))?)?"
HALF = r"(?: ?(?P<half>[ap])\.?(?:m\.?)?)?"
# A fourth field is a timecode's frame count, which is under a second and is dropped.
SECONDS = r"(?:[:.]?(?P<s>\d\d(?:[.,]\d+)?)(?:[:;]\d\d)?)?"
CLOCK = re.compile(rf"(?P<h>\d\d??)(?:[:.h]?(?P<m>\d\d){SECONDS})?{HALF}{ZONE}", re.IGNORECASE)
CLOCK_AFTER_DATE = re.compile(r"(?:,? (?:at )?|(?<=\d)T)(?=\d\d?(?:[:h]\d\d| ?[ap]m\b))", re.I)
DURATION = re.compile(
    r"(?:(?:(\d+):)?(\d*):)?(\d+(?:[.,]\d+)?(?:e[+-]?\d\d?)?) ?(?:s|secs?|seconds?|\"|'')?", re.I
)


def time_zone(name: str | None) -> tzinfo:
    """An IANA zone; the machine's own if there is no name."""
    if not name:
        return tz.gettz() or UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise UsageError(f"{name!r} is not a time zone; use a name like Europe/Paris") from error


def parse_seconds(text: str) -> float:
    """30, 30,5, 30 s, :30, 0:30 or 00:00:30."""
    found = DURATION.fullmatch(text.strip())
    if not found:
        raise ValueError(f"{text!r} is not a duration; write seconds, like 30, or 00:00:30")
    hours, minutes, seconds = found.groups()
    return int(hours or 0) * 3600 + int(minutes or 0) * 60 + float(seconds.replace(",", "."))


class DateReader:
    """Reads the dates of one file, which all put day, month and year in the same order.

    One date like 31/01/2027 settles the order for the others. If none does, and `order` is not
    given, a date that could be read two ways is refused.
    """

    def __init__(self, zone: tzinfo, texts: Iterable[str] = (), order: str | None = None) -> None:
        if order not in (None, *DATE_ORDERS):
            raise UsageError(f"the date order must be one of {', '.join(DATE_ORDERS)}")
        self._zone = zone
        self._orders = {order} if order else set(DATE_ORDERS)
        for text in texts:
            day = _split(text)[0]
            if not re.match(r"\d{4}", day):
                self._orders = (self._orders & _numeric_readings(day).keys()) or self._orders

    def moment(self, text: str, *, day: str = "", days_later: int = 0) -> datetime:
        """The instant in `text`, which is a date and a time, or a time on the date in `day`.

        A date alone means the midnight with which it starts.
        """
        if found := UNIX_TIME.fullmatch(text):
            return datetime.fromtimestamp(float(f"{found[1]}.{(found[2] or '0').lstrip('.')}"), UTC)
        day_text, clock = _split(text)
        if day and not clock:
            day_text, clock = _split(day)[0], text
        since_midnight, zone = _clock(clock) if clock else (timedelta(), None)
        wall = datetime.combine(self._date(day_text), time()) + since_midnight
        moment = (wall + timedelta(days=days_later)).replace(tzinfo=zone or self._zone)
        if not clock:
            moment = tz.resolve_imaginary(moment)
        elif not tz.datetime_exists(moment):
            raise ValueError(f"{wall} does not exist in this time zone: the clocks went forward")
        elif tz.datetime_ambiguous(moment):
            raise ValueError(
                f"{wall} is ambiguous in this time zone, as the clocks went back; "
                f"add the offset, like {moment.isoformat()[11:]}"
            )
        return moment.astimezone(UTC)

    def end(self, text: str) -> datetime:
        """As `moment`, but a date alone includes its whole day."""
        return self.moment(text, days_later=0 if has_clock(text) else 1)

    def _date(self, text: str) -> date:
        readings = _numeric_readings(text)
        if not readings:
            return _spelt_date(text)
        if re.search(r"\d{4}[-/.]", text):
            return readings["ymd"]
        days = sorted({day for order, day in readings.items() if order in self._orders})
        if not days:
            raise ValueError(f"{text!r} does not fit the date order {'/'.join(self._orders)}")
        if len(days) > 1:
            raise ValueError(
                f"the date {text!r} is ambiguous: {' or '.join(f'{d.day} {d:%B %Y}' for d in days)}"
                f". Write it like {days[0]}, or give the date order (--date-order dmy, mdy or ymd)"
            )
        return days[0]


def has_clock(text: str) -> bool:
    """Whether `text` gives a time of day after its date."""
    return bool(_split(text)[1] or UNIX_TIME.fullmatch(text))


def _split(text: str) -> tuple[str, str]:
    text = " ".join(text.split())
    if found := SERIAL.fullmatch(text):
        return found[1], f"0{found[2]}00" if found[2] else ""
    day, *clock = CLOCK_AFTER_DATE.split(text, maxsplit=1)
    return day, "".join(clock)


@lru_cache(maxsize=1024)
def _numeric_readings(text: str) -> dict[str, date]:
    readings = {}
    if found := NUMERIC_DATE.fullmatch(text):
        for order in DATE_ORDERS:
            year, month, day = (found[order.index(part) + 1] for part in "ymd")
            with suppress(ValueError):
                reading = date(int(year) + (2000 if len(year) == 2 else 0), int(month), int(day))
                if reading.year in YEARS:
                    readings[order] = reading
    return readings


@lru_cache(maxsize=1024)
def _spelt_date(text: str) -> date:
    """A spreadsheet's serial number, 20270131, or a date with an English month name."""
    days = set()
    with suppress(ValueError, OverflowError):
        if SERIAL.fullmatch(text):
            days = {SERIAL_DAY_ZERO + timedelta(days=int(text))}
        elif re.fullmatch(r"\d{8}", text):
            days = {date.fromisoformat(text)}
        elif re.search(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", text, re.IGNORECASE):
            # dateutil fills in what is missing, so a whole date is one that no default changes.
            defaults = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
            parsed = [parser.parse(text, default=default, ignoretz=True) for default in defaults]
            days = {moment.date() for moment in parsed if moment.time() == time()}
    if len(days) != 1 or min(days).year not in YEARS:
        raise ValueError(f"{text!r} is not a whole date; write it like 2027-01-31")
    return days.pop()


def _clock(text: str) -> tuple[timedelta, tzinfo | None]:
    text = " ".join(text.split())
    if DAY_FRACTION.fullmatch(text):
        return timedelta(seconds=round(float(text.replace(",", ".")) * 86400)), None
    found = CLOCK.fullmatch(text)
    problem = ValueError(f"{text!r} is not a time of day; write it like 20:15 or 20:15:00-05:00")
    # 0.25 could be a quarter of a day, as spreadsheets count.
    if not found or not (found["m"] or found["half"]) or re.fullmatch(r"0\.\d\d", text):
        raise problem
    hours, minutes = int(found["h"]), int(found["m"] or 0)
    seconds = float((found["s"] or "0").replace(",", "."))
    if hours > (12 if found["half"] else LAST_HOUR) or minutes > 59 or seconds >= 60:
        raise problem
    if found["half"]:
        hours = hours % 12 + (12 if found["half"].lower() == "p" else 0)
    zone = UTC if found["utc"] else None
    if found["sign"]:
        offset = timedelta(hours=int(found["zh"]), minutes=int(found["zm"] or 0))
        could_be_a_range = found["sign"] == "-" and not (found["s"] or found["utc"])
        if offset > timedelta(hours=14) or could_be_a_range:
            raise problem
        zone = timezone(offset if found["sign"] == "+" else -offset)
    return timedelta(hours=hours, minutes=minutes, seconds=seconds), zone
