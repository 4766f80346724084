"""A feed is a reference while it airs, whether the re-stream is behind it or ahead."""

import pytest

from cbcdmon.engine.engine import Engine
from cbcdmon.engine.live_feed import FeedRecorder, store_part
from cbcdmon.evaluation.programme import Piece
from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.library.store import Library
from tests.support.scenes import airings

MATCH, FILLER = Footage(1), Footage(3)


@pytest.fixture
def live(bench, tmp_path):
    with Library.open(tmp_path / "live", create=True, recipe=bench.library.recipe) as library:
        yield library


def parts_of(bench, packets, connection="first", epoch=1000.0):
    """Each part, with the feed's time at which it was ready."""
    recorder = FeedRecorder(bench.library.recipe, "match", connection, lambda: epoch)
    return [(packet.stream_s, part) for packet in packets if (part := recorder.feed(packet))]


def watch(bench, live, parts, packets, feed_starts_s):
    engine, findings, parts = Engine(bench.library, "pirate", live=live), [], list(parts)
    for packet in packets:
        while parts and parts[0][0] + feed_starts_s <= packet.stream_s:
            store_part(live, parts.pop(0)[1])
        findings += engine.feed(packet)
    return findings + engine.finish("shutdown")


@pytest.mark.parametrize("track", ["picture", "sound"])
def test_a_restream_is_found_from_well_behind_to_thirty_seconds_ahead(bench, tmp_path, track):
    parts = parts_of(bench, bench.packets(Piece(MATCH, 24)))
    copy = Piece(MATCH, 14, 4, alter_picture=lambda frame, _: frame[:, ::-1])
    packets = bench.packets(Piece(FILLER, 5), copy, Piece(FILLER, 44, 20))
    packets = [packet for packet in packets if packet.track == track]
    for delay_s in (600, 3, 0, -9, -30):
        with Library.open(tmp_path / str(delay_s), True, bench.library.recipe) as live:
            findings = watch(bench, live, parts, packets, feed_starts_s=1 - delay_s)
        (found,) = airings(findings)
        assert (found.reference, found.reference_epoch) == ("match", 1000.0)
        assert (found.stream_start, found.stream_end) == pytest.approx((5, 19), abs=0.15), delay_s
        assert found.reference_start == pytest.approx(4, abs=0.15)
        assert findings[0].stream_time - max(5, 5 - delay_s) < 5, delay_s


def test_the_window_bounds_the_store_and_outlives_a_reconnect(bench, live):
    packets = bench.packets(Piece(MATCH, 80))
    for _, part in parts_of(bench, packets):
        store_part(live, part, window_s=10)
        store_part(live, part, window_s=10)
    feed = live.get("match")
    assert (feed.from_s, feed.seconds) == (68, 78)
    kept = live.export("match")
    assert min(kept.chunks["picture"]) == 32
    assert kept.tables["orb"].reference_ms.min() > 40_000

    again = parts_of(bench, bench.packets(Piece(Footage(2), 16)), "second", epoch=1080.0)
    store_part(live, again[0][1], window_s=10)
    (found,) = bench.air(Piece(MATCH, 5, 72), live=live)
    assert found.reference_epoch == 1000.0
    assert bench.air(Piece(MATCH, 5, 50), live=live) == []
    for _, part in again:
        store_part(live, part, window_s=10)
    assert [reference.epoch for reference in live.references()] == [1080.0]
