import csv
import io
import json
from contextlib import closing
from datetime import UTC, datetime
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbcdmon.cli.main import main
from cbcdmon.daemon.journal import open_reader
from cbcdmon.daemon.reports.coverage import blind_periods, subtract
from cbcdmon.daemon.reports.pairing import pair
from cbcdmon.events import gap_event
from cbcdmon.library import store
from cbcdmon.library.catalogue import Policy
from tests.support.history import DAY, add_blank_reference, at, copy, watched, write

CONFIG = """
library = "library"
timezone = "Europe/Paris"
[[streams]]
id = "one"
url = { env = "A_SECRET_THAT_REPORTS_DO_NOT_NEED" }
"""
ALL_DAY = (at("00:00", "2025-01-14"), at("00:00", "2025-01-17"))


@pytest.fixture
def report(tmp_path, capsys):
    """Runs the command on a history, and gives the chosen columns of its rows."""
    (tmp_path / "c.toml").write_text(CONFIG)

    def run(history, columns, *arguments, status=0):
        write(tmp_path / "state", *history)
        assert main(["report", "--config", str(tmp_path / "c.toml"), *arguments]) == status
        printed = capsys.readouterr()
        if status:
            return printed.err
        rows = csv.DictReader(io.StringIO(printed.out))
        return [" | ".join(row[name] for name in columns.split()) for row in rows]

    return run


@pytest.fixture
def reconcile(tmp_path, report, monkeypatch):
    class LongAgo(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2024, 1, 1, tzinfo=UTC)

    with store.Library.open(tmp_path / "library", create=True) as library:
        add_blank_reference(library, "new")
        monkeypatch.setattr(store, "datetime", LongAgo)
        add_blank_reference(library, "soap-30", metadata={"brand": "Soap"})
        add_blank_reference(library, "tea")
        add_blank_reference(library, "ours", policy=Policy(licensed_streams=("one",)))
        add_blank_reference(library, "old", policy=Policy(expires_at=LongAgo.now()))

    def run(history, bookings, columns="status", *arguments, **more):
        (tmp_path / "b.csv").write_text(bookings, encoding="utf-8")
        return report(history, columns, "--bookings", str(tmp_path / "b.csv"), *arguments, **more)

    return run


def spots(*rows):
    """Rows like 'soap-30 10:00', in UTC, on the stream `one`."""
    lines = (f"one,{name},{DAY}T{clock}Z" for name, clock in map(str.split, rows))
    return "\n".join(["stream,reference,time", *lines])


def test_each_airing_is_one_marked_row_in_local_time(report):
    history = [
        copy("one", "a", at("10:00:00"), (0.2, 29.8), metadata={"brand": "=HYPERLINK(1)"}),
        copy("one", "a", at("10:00:30")),
        copy("one", "a", at("11:00:00"), (0, 24)),
        copy("one", "a", at("12:00:00"), (0, 10)),
        copy("one", "a", at("12:00:10"), (20, 30)),
        copy("one", "a", at("12:30:00"), (0, 10)),
        copy("one", "a", at("12:30:25"), (10, 30)),
        copy("one", "a", at("13:00:00"), tracks=("picture",)),
        copy("one", "a", at("14:00:00"), tracks=("sound",)),
        copy("one", "radio", at("15:00:00"), tracks=("sound",), reference_tracks=["sound"]),
        copy("one", "a", at("16:00:00"), (0, 4), kind="started"),
        copy("one", "match", at("17:00:00"), (900, 960), seconds=990, delay_seconds=30),
    ]
    assert report(history, "started_at seconds status metadata.brand") == [
        "2025-01-15T11:00:00.000+01:00 | 29.6 | complete | '=HYPERLINK(1)",
        "2025-01-15T11:00:30.000+01:00 | 30.0 | complete | ",
        "2025-01-15T12:00:00.000+01:00 | 24.0 | clipped | ",
        "2025-01-15T13:00:00.000+01:00 | 20.0 | edited | ",
        "2025-01-15T13:30:00.000+01:00 | 45.0 | edited | ",
        "2025-01-15T14:00:00.000+01:00 | 30.0 | picture alone | ",
        "2025-01-15T15:00:00.000+01:00 | 30.0 | sound alone | ",
        "2025-01-15T16:00:00.000+01:00 | 30.0 | complete | ",
        "2025-01-15T17:00:00.000+01:00 | 4.0 | on air | ",
        "2025-01-15T18:00:00.000+01:00 | 60.0 | live copy | ",
    ]


def test_an_airing_across_a_restart_and_midnight_counts_once_on_its_first_day(report):
    history = [
        watched("one", at("20:00"), at("23:00:00")),
        copy("one", "a", at("22:59:50"), (0, 10), reason="shutdown"),
        watched("one", at("23:00:06"), at("23:30")),
        copy("one", "a", at("23:00:06"), (16, 30)),
    ]
    columns = "seconds status coverage blind_seconds"
    assert report(history, columns, "--from", DAY, "--to", DAY) == ["30.0 | complete | 0.8 | 6.0"]
    assert report([], columns, "--from", "2025-01-16") == []


@pytest.mark.parametrize("cut", ["10:01", "10:25", "10:29", "10:31", "11:15"])
def test_an_edited_film_is_one_row_wherever_reports_are_cut(report, cut):
    parts = [(0, (0, 1800)), (1800, (1900, 2000)), (1900, (2100, 5400))]
    history = [copy("one", "film", at("10:00") + t, shown, seconds=5400) for t, shown in parts]
    assert report(history, "status seconds", "--to", f"{DAY}T{cut}Z") == ["edited | 5200.0"]
    assert report([], "status", "--from", f"{DAY}T{cut}Z") == []


def test_two_nodes_views_of_one_airing_count_once(report):
    history = [
        copy("one", "a", at("10:00:00"), (0, 22), node="x", epoch=1),
        copy("one", "a", at("10:00:12.4"), (12, 30), node="y", epoch=2),
    ]
    assert report(history, "status coverage") == ["complete | 1.0"]


def test_filters_and_airings_over_several_days(report):
    history = [copy(s, r, at("00:10") + n * 3600) for n in range(60) for s, r in ("1a", "1b", "2a")]
    assert len(report(history, "airing")) == 180
    assert len(set(report([], "airing", "--stream", "1", "--reference", "a"))) == 60
    assert len(report([], "airing", "--from", "15 Jan 2025 02:00", "--to", f"{DAY}T03:00Z")) == 6


def test_every_unwatched_period_is_listed_with_its_cause(report):
    history = [
        watched("one", at("01:00"), at("05:00"), "stream_lost"),
        gap_event("one", at("02:00"), at("02:01"), "overload"),
        gap_event("one", at("05:00"), at("05:10"), "stream_lost"),
        watched("one", at("05:10"), at("09:00"), reason=None),
        watched("one", at("10:00"), at("20:00"), "shutdown"),
        watched("removed", *ALL_DAY),
    ]
    rows = report(history, "stream seconds reason", "--gaps", "--from", DAY, "--to", DAY)
    assert rows == [
        "one | 7200.0 | before_monitoring",
        "one | 60.0 | overload",
        "one | 600.0 | stream_lost",
        "one | 3600.0 | not_monitored",
        "one | 10800.0 | shutdown",
    ]


def test_one_nodes_gap_does_not_hide_what_another_saw(tmp_path):
    lost = gap_event("one", at("10:00"), at("11:00"), "node_lost") | {"node": "y"}
    write(tmp_path, watched("one", at("09:00"), at("10:40"), node="x"), lost)
    with closing(open_reader(tmp_path)) as database:
        [blind] = blind_periods(database, "one", at("09:00"), at("11:00"))
    assert (blind.start, blind.end, blind.reason) == (at("10:40"), at("11:00"), "node_lost")


def test_the_five_verdicts_and_unbooked_airings(reconcile):
    history = [
        watched("one", ALL_DAY[0], at("13:59")),
        watched("one", at("14:03"), ALL_DAY[1]),
        copy("one", "soap-30", at("10:02:00")),
        copy("one", "soap-30", at("11:00:00"), (0, 21)),
        copy("one", "soap-15", at("12:01:00"), (0, 15), seconds=15, metadata={"Brand": "soap"}),
        copy("one", "cars", at("13:00:00"), metadata={"brand": "Cars"}),
        copy("one", "tea", at("10:00:00", "2025-01-16")),
    ]
    booked = spots(*(f"soap-30 {hour}:00" for hour in range(10, 15)))
    assert reconcile(history, booked, "status aired_reference offset_seconds note") == [
        "aired | soap-30 | 120.0 | ",
        "clipped | soap-30 | 0.0 | clipped: 21.0 s of 30.0 s aired",
        "wrong version | soap-15 | 60.0 | soap-15 aired instead",
        "missed |  |  | ",
        "unbooked | cars |  | ",
        "unmonitored |  |  | not watched for 240 s of its window",
    ]
    assert reconcile([], spots("soap-30 10:00"), "status", "--tolerance", "60")[0] == "missed"


def test_one_airing_pays_for_one_spot_and_no_spot_is_robbed(reconcile):
    history = [watched("one", *ALL_DAY), *(copy("one", "tea", at(t)) for t in ("10:04", "10:09"))]
    history.append(copy("one", "tea", at("12:03")))
    booked = spots("tea 10:00", "tea 10:05", "tea 12:00", "tea 12:03")
    assert reconcile(history, booked) == ["aired", "aired", "missed", "aired"]


def test_what_could_not_have_been_seen_is_never_called_missed_or_clipped(reconcile):
    history = [
        watched("one", ALL_DAY[0], at("15:00:20"), "stream_lost"),
        copy("one", "tea", at("15:00"), (0, 20), reason="stream_lost"),
        watched("one", at("15:01"), at("16:00:00")),
        watched("one", at("16:00:02"), ALL_DAY[1]),
    ]
    booked = spots("new 10:00", "old 11:00", "ours 12:00", "soap-3 13:00", "tea 15:00", "tea 16:00")
    booked += f"\nones,tea,{DAY} 20:00\none,tea,2099-01-01 10:00"
    assert reconcile(history, booked, "status note") == [
        "unmonitored | the reference was added later",
        "unmonitored | the reference had expired",
        "unmonitored | licensed streams raise no alerts",
        "unmonitored | there is no such reference; the nearest is soap-30",
        "unmonitored | 20.0 s of 30.0 s were seen; the rest was not watched",
        "missed | not watched for 2 s of its window",
        "unmonitored | its window is not over yet",
        "unmonitored | there is no such stream; the nearest is one",
    ]


def test_a_shared_opening_counts_for_the_booked_version(reconcile):
    opening = copy("one", "soap-15", at("10:00"), (0, 8), alternatives=["soap-30"])
    [row] = reconcile([watched("one", *ALL_DAY), opening], spots("soap-30 10:00"), "status note")
    assert row.startswith("clipped")
    assert row.endswith("cannot be told from soap-15")


@pytest.mark.parametrize(
    "bookings",
    [
        "Plan;;\r\n\r\nCHANNEL;Ad-ID;Air Date;Time;Length\r\nOne;Soap 30;15.01.2025;20:15;30\r\n",
        "station\tcreative\tscheduled\none\tsoap-30\t1/15/2025 8:15 PM\n",
        "stream,reference,date,time\none,soap-30,15 Jan 2025,08:00-21:00\nTotal,,,\n",
        "stream,reference,date,start,end\none,soap-30,2025-01-15,20:00,01:00\n",
        "stream,reference,date\none,soap-30,45672.84375\n",
    ],
)
def test_bookings_as_spreadsheets_save_them(reconcile, bookings):
    history = [copy("one", "soap-30", at("19:15"))]
    assert reconcile(history, bookings, "status offset_seconds") == ["aired | 0.0"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("01/02/2025,10:00", "line 2: the date '01/02/2025' is ambiguous"),
        (f"{DAY},", "line 2: a booking needs a date and a time"),
        (",10:00", "line 2: a booking needs a date and a time"),
    ],
)
def test_doubtful_bookings_give_a_message(reconcile, row, message):
    assert message in reconcile([], f"stream,reference,date,time\none,tea,{row}", status=1)


def test_wrong_usage_is_named(report, tmp_path, capsys):
    assert main(["report", "--config", str(tmp_path / "c.toml")]) == 2
    printed = capsys.readouterr()
    assert (printed.out, "has not run" in printed.err) == ("", True)
    assert "ambiguous" in report([], "", "--from", "1/2/2025", status=2)
    assert "is empty" in report([], "", "--from", DAY, "--to", "2024-01-01", status=2)


def test_json_for_a_daemon_run_without_a_file(tmp_path, capsys):
    write(tmp_path / "ads-state", copy("one", "=a", at("10:00")))
    assert main(["report", "--library", str(tmp_path / "ads"), "--json"]) == 0
    assert [row["reference"] for row in json.loads(capsys.readouterr().out)["items"]] == ["=a"]


SPANS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=6)


@settings(derandomize=True, deadline=None)
@given(SPANS, SPANS)
def test_subtracting_spans_is_subtracting_their_seconds(spans, holes):
    def seconds(some):
        return [second for start, end in some for second in range(start, end)]

    assert seconds(subtract(spans, holes)) == sorted({*seconds(spans)} - {*seconds(holes)})


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 4), unique=True), min_size=5, max_size=5))
def test_pairing_is_as_large_as_any(choices):
    pairs = pair(dict(enumerate(choices)))
    best = max(sum(b in choices[a] for a, b in enumerate(p)) for p in permutations(range(5)))
    assert len(set(pairs.values())) == len(pairs) == best
    assert all(booking in choices[airing] for booking, airing in pairs.items())
