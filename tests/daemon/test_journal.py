import itertools
import json
import sqlite3
from contextlib import closing

import pytest

from cbcdmon import events
from cbcdmon.config import RetentionConfig
from cbcdmon.daemon import recorder as recording
from cbcdmon.daemon.journal import FILE_NAME, Journal, Watched, open_reader
from cbcdmon.daemon.retention import DAY_S, prune_step
from cbcdmon.errors import UsageError
from tests.daemon.samples import NOON, copy


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        yield journal


def rows(journal, sql):
    return journal.database.execute(sql).fetchall()


def watched(start_s, end_s, connection="a"):
    return Watched(connection, "one", NOON + start_s, NOON + end_s, NOON + end_s, None, None)


def test_a_detection_is_one_row_that_follows_its_events(journal):
    journal.write([copy("started", part=(0, 2)), copy("updated", part=(0, 12))])
    assert rows(journal, "SELECT open, ended_at FROM detections") == [(1, NOON + 12)]
    assert [event["type"] for event in journal.open_detections()] == ["copy.updated"]
    journal.write([copy(reference="other version"), copy("updated", part=(0, 22))])
    assert rows(journal, "SELECT open, reference FROM detections") == [(0, "other version")]


def test_the_outbox_outlives_the_process_and_holds_each_event_once(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        journal.write([copy("started"), copy(), copy(), copy(number=2)])
        journal.write([copy(number=3)], local=False)
        journal.mark_sent(1)
    with closing(Journal(tmp_path)) as journal:
        unsent = [event["id"] for _, event in journal.unsent(0, 10)]
    assert unsent == [copy()["id"], copy(number=2)["id"]]


def test_a_journal_from_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 99")
    for opener in (Journal, open_reader):
        with pytest.raises(UsageError, match="format 99, from a newer cbcdmon"):
            opener(tmp_path)


def test_an_outage_is_one_gap_that_is_open_while_it_lasts(journal):
    since = events.format_unix(NOON + 10)
    down = events.stream_event(
        "down", stream="one", key="a", reason="stream_lost", started_at=since
    )
    journal.write([down], [watched(0, 10)])
    assert rows(journal, "SELECT started_at, ended_at FROM gaps") == [(NOON + 10, None)]
    journal.write([events.gap_event("one", NOON + 10, NOON + 25, "stream_lost")])
    assert rows(journal, "SELECT started_at, ended_at FROM gaps") == [(NOON + 10, NOON + 25)]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ({"part": (0, 10), "reason": "stream_lost"}, {"at": 18, "part": (18, 30)}, True),
        ({"part": (0, 2), "reason": "daemon_died"}, {"at": 24, "part": (20, 30)}, True),
        ({"part": (0, 10), "reason": "content_changed"}, {"at": 25, "part": (10, 30)}, True),
        ({"part": (0, 10), "reason": "stream_lost"}, {"at": 35, "part": (5, 30)}, False),
        ({"part": (0, 28), "reason": "stream_lost"}, {"at": 31, "part": (1, 30)}, False),
        ({"part": (0, 10), "reason": "shutdown"}, {"at": 55, "part": (10, 30)}, False),
        ({"part": (0, 30)}, {"at": 30, "part": (0, 30)}, False),
        ({"part": (0, 10), "reason": "content_changed"}, {"at": 10, "part": (15, 30)}, False),
        (
            {"part": (0, 10), "reason": "shutdown"},
            {"at": 18, "part": (18, 30), "reference": "another"},
            False,
        ),
        (
            {"part": (0, 10), "reason": "shutdown"},
            {"at": 18, "part": (18, 30), "stream": "two"},
            False,
        ),
        (
            {"part": (0, 1200), "length": 7200, "reason": "shutdown"},
            {"at": 3000, "part": (3000, 7200), "length": 7200},
            True,
        ),
    ],
    ids=[
        "reconnect",
        "restart with another clock",
        "rebuffering",
        "the next airing after an outage",
        "a repeat across a reconnect",
        "a restart that lands at the same point of the next airing",
        "twice in a row",
        "an edit",
        "another reference",
        "another stream",
        "a film across half an hour of downtime",
    ],
)
def test_which_detections_are_one_airing(journal, first, second, same):
    parts = [
        copy(**first),
        copy("started", connection="b", **second),
        copy(connection="b", **second),
    ]
    journal.write(parts)
    airings = [event["airing"] for _, event in journal.unsent(0, 10)]
    assert airings == [parts[0]["detection"], *[parts[0 if same else 1]["detection"]] * 2]


@pytest.mark.parametrize(("between", "same"), [([], True), ([watched(12, 50, "c")], False)])
def test_a_copy_resumes_after_an_outage_only_if_nothing_else_aired(journal, between, same):
    first = copy(part=(0, 10), reason="stream_lost")
    journal.write([first], [watched(0, 10), *between, watched(55, 57, "b")])
    journal.write([copy(at=55, part=(10, 30), connection="b")])
    assert (journal.unsent(1, 1)[0][1]["airing"] == first["detection"]) is same


def test_only_the_latest_detection_of_a_reference_can_be_resumed(journal):
    clipped = copy(part=(0, 9), reason="content_changed")
    opening = copy(at=22, part=(0, 5), number=2, reason="content_changed")
    journal.write([clipped, opening, copy(at=27, part=(9, 14), number=3)])
    assert journal.unsent(2, 1)[0][1]["airing"] != clipped["detection"]


@pytest.mark.parametrize(("pause_s", "same"), [(20, True), (90, False)])
def test_a_re_stream_that_rebuffers_is_one_airing_wherever_it_resumes(journal, pause_s, same):
    live = {"reference_epoch": NOON, "length": 900}
    first = copy(part=(100, 200), reason="content_changed", **live)
    journal.write([first, copy(at=100 + pause_s, part=(215, 300), number=2, **live)])
    assert (journal.unsent(1, 1)[0][1]["airing"] == first["detection"]) is same


def test_nodes_agree_on_one_airing_whatever_order_its_reports_arrive_in(tmp_path):
    cut_off = copy("started", part=(0, 2), node="a", epoch=1)
    guessed_end = events.interrupted_end(cut_off, events.NODE_LOST) | {"node": "b", "epoch": 2}
    true_end = copy(node="a", epoch=1)
    successor = copy(at=14, part=(14, 30), connection="b", node="b", epoch=2)
    repeat = copy(at=30, connection="b", number=2, node="b", epoch=2)
    outcomes = set()
    with closing(Journal(tmp_path)) as journal:
        for order in itertools.permutations([cut_off, guessed_end, true_end, successor, repeat]):
            journal.database.executescript("DELETE FROM events; DELETE FROM detections")
            journal.write(order, local=False)
            sql = "SELECT airing, ended_at, open FROM detections ORDER BY started_at"
            outcomes.add(tuple(rows(journal, sql)))
    ((one, two, three),) = outcomes
    assert one == two == (one[0], NOON + 30, 0)
    assert three == (repeat["detection"], NOON + 60, 0)


def prune(journal, now, **limits):
    while prune_step(journal.database, RetentionConfig(**limits), now):
        pass


def test_retention_spares_unsent_events_and_open_detections(journal):
    old = {"emitted_at": events.format_unix(NOON)}
    kept = [copy("started", number=2) | old, copy(at=15 * DAY_S, number=3)]
    journal.write([copy() | old, *kept], [watched(0, 20 * DAY_S)])
    journal.mark_sent(1)
    prune(journal, NOON + 20 * DAY_S, journal_days=10)
    assert [json.loads(body) for (body,) in rows(journal, "SELECT body FROM events")] == kept
    detections = rows(journal, "SELECT detection FROM detections ORDER BY started_at")
    assert detections == [(event["detection"],) for event in kept]
    assert rows(journal, "SELECT started_at FROM watched") == [(NOON + 10 * DAY_S,)]


def test_the_size_limit_drops_the_oldest_history_with_its_coverage(journal):
    journal.write([copy(at=100 * n, number=n) for n in range(2000)], [watched(0, 200_000)])
    journal.mark_sent(2000)
    prune(journal, NOON + 200_000, journal_max_gb=0.002)
    ((count, oldest),) = rows(journal, "SELECT count(*), min(started_at) FROM detections")
    assert 0 < count < 2000
    assert oldest == NOON + 100 * (2000 - count)
    assert rows(journal, "SELECT started_at FROM watched") == [(oldest - 70,)]


def test_a_full_journal_holds_events_in_order_and_sheds_updates_first(journal, monkeypatch):
    monkeypatch.setattr(recording, "MAX_HELD", 20)
    recorder = recording.Recorder(journal)
    journal.database.execute("PRAGMA max_page_count = 1")
    large = {"metadata": {"notes": "x" * 9000}}
    given = [copy(number=n, **large) for n in range(25)]
    for event in [*given, copy("updated", number=99)]:
        recorder.record(event)
    assert "full" in recorder.problem
    assert (journal.count_unsent(), recorder.dropped) == (0, 1)
    journal.database.execute("PRAGMA max_page_count = 100000")
    recorder.flush()
    assert [event for _, event in journal.unsent(0, 99)] == given
    assert recorder.problem is None
