from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbcdmon.errors import UsageError
from cbcdmon.spreadsheet.values import DateReader, parse_seconds, time_zone

PARIS = time_zone("Europe/Paris")
EVENING = datetime(2027, 1, 31, 19, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-31 20:15",
        "2027-01-31T20:15:00",
        "2027-01-31T19:15:00.000Z",
        "2027-01-31 19:15 UTC",
        "2027-01-31T14:15:00-05:00",
        "2027-02-01 00:45 +0530",
        "2027/01/31 20:15",
        "31/01/2027 20:15",
        "Sun 31.01.2027 20h15",
        "1/31/2027 8:15 PM",
        "1/31/27 8:15:00\N{NARROW NO-BREAK SPACE}pm",
        "31 Jan 2027 20:15",
        "31-Jan-27 20:15",
        "Sunday, January 31, 2027 at 8:15 p.m.",
        "20270131 20:15:00:12",
        "46418.84375",
        "46418,84375",
        "1801422900",
        "1801422900000",
    ],
)
def test_spellings_of_one_instant(text):
    assert DateReader(PARIS).moment(text) == EVENING


@pytest.mark.parametrize("clock", ["20:15", "2015", "201500", "20.15", "8:15p", "0.84375"])
def test_a_time_in_a_column_of_its_own(clock):
    assert DateReader(PARIS).moment(clock, day="2027-01-31 00:00:00") == EVENING


def test_a_broadcast_day_runs_past_midnight():
    assert DateReader(UTC).moment("25:30", day="2027-01-31") == datetime(
        2027, 2, 1, 1, 30, tzinfo=UTC
    )


def test_another_date_or_an_option_settles_the_order():
    assert DateReader(UTC, ["01/02/2027", "13/02/2027"]).moment("01/02/2027").month == 2
    assert DateReader(UTC, ["01/02/2027", "01/13/2027"]).moment("01/02/2027").month == 1
    assert DateReader(UTC, order="mdy").moment("01/02/2027").month == 1


@pytest.mark.parametrize(
    ("others", "text", "message"),
    [
        ([], "01/02/2027 10:00", "ambiguous: 2 January 2027 or 1 February 2027"),
        (["2027-01-13"], "01.02.2027", "ambiguous"),
        (["13/01/2027"], "01/13/2027", "does not fit the date order dmy"),
        ([], "31 Jan", "not a whole date"),
        ([], "31/02/2027", "not a whole date"),
        ([], "2027-01-31 20:15 CET", "not a time of day"),
        ([], "2027-01-31 08:00-09:00", "not a time of day"),
        ([], "2027-01-31 13:15 PM", "not a time of day"),
        ([], "2027-03-28 02:30", "does not exist"),
        ([], "2027-10-31 02:30", r"ambiguous.*02:30:00\+02:00"),
    ],
)
def test_doubt_is_a_message(others, text, message):
    with pytest.raises(ValueError, match=message):
        DateReader(PARIS, others).moment(text)


def test_an_end_date_includes_its_day():
    assert DateReader(PARIS).end("2027-03-28") == datetime(2027, 3, 28, 22, tzinfo=UTC)
    assert DateReader(PARIS).end("2027-01-31 20:15") == EVENING


@settings(derandomize=True, deadline=None)
@given(
    st.dates(date(2000, 1, 1), date(2060, 1, 1)),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%b %d, %Y"]),
)
def test_a_date_is_read_rightly_or_refused_as_ambiguous(day, spelling):
    try:
        outcome = DateReader(UTC).moment(day.strftime(spelling)).date()
    except ValueError as error:
        outcome = day if "ambiguous" in str(error) else error
    assert outcome == day


@pytest.mark.parametrize("text", ["90", "90.0", "90,0", "90 s", '90"', ":90", "1:30", "00:01:30"])
def test_durations(text):
    assert parse_seconds(text) == 90


@pytest.mark.parametrize("text", ["", "nan", "inf", "-3", "#REF!", "2 min"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="not a duration"):
        parse_seconds(text)


@pytest.mark.parametrize("name", ["Paris", "../etc", "Europe"])
def test_an_unknown_zone_is_named(name):
    with pytest.raises(UsageError, match="not a time zone"):
        time_zone(name)
