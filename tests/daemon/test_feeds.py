"""Live references in the daemon, on one machine and across two."""

import time
from contextlib import closing

import pytest

from cbcdmon.config import StreamConfig
from cbcdmon.daemon.feeds import Feeds
from cbcdmon.evaluation.programme import Piece, write_programme
from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.library.store import Library
from tests.support.adding import make_record
from tests.support.broadcast import Broadcast
from tests.support.broker import new_name
from tests.support.cluster import node_toml
from tests.support.daemon import Daemon, cbcdmon, stream_table
from tests.support.waiting import wait_for

REFERENCE = 'role = "reference"\n'


def test_a_re_stream_is_one_airing_through_its_rebuffering(tmp_path):
    match = write_programme(tmp_path / "match.ts", [Piece(Footage(1), 70)])
    with Broadcast(match) as feed, Broadcast(match) as pirate:
        toml = stream_table("pirate", pirate.url) + stream_table("partner", feed.url)
        with Daemon(tmp_path, toml) as daemon:
            feed.started_at = time.time()
            pirate.started_at = feed.started_at - 3
            terms = {"licensed_streams": ["partner"], "metadata": {"event": "Final"}}
            body = {"id": "final", "url": feed.url, "role": "reference", **terms}
            assert daemon.request("POST", "/api/v1/streams", json=body).status_code == 201
            pirate.drop_clients()
            first = daemon.wait_for("copy.started")
            pirate.started_at += 6
            pirate.drop_clients()
            second = daemon.wait_for("copy.started", 2)
            assert daemon.request("DELETE", "/api/v1/streams/final").is_success
            with Library.open(tmp_path / "state" / "live") as live:
                wait_for(lambda: not live.references(), "the feed to be discarded")
            daemon.stop()
    assert (first["reference"], first["metadata"]) == ("final", {"event": "Final"})
    assert [first["delay_seconds"], second["delay_seconds"]] == pytest.approx([-3, 3], abs=1.5)
    assert second["airing"] == first["airing"] != second["detection"]
    assert "reference" in daemon.events("copy.ended")[0]["evidence"]
    assert daemon.events("copy.started", stream="partner") == []


def test_a_feed_on_one_node_finds_a_re_stream_on_another(kafka, marathon, tmp_path):
    name = new_name("cluster")
    room = "[sources]\nmax_streams = 1\n"
    with Broadcast(marathon.channel) as channel:
        feed = stream_table("final", channel.url) + REFERENCE
        with Daemon(tmp_path / "a", node_toml(kafka.address, name, "a") + room + feed) as a:
            wait_for(lambda: kafka.records(f"{name}.live") if a.streams_up() else None, "a part")
            pirate = stream_table("pirate", channel.url)
            with Daemon(tmp_path / "b", node_toml(kafka.address, name, "b") + room + pirate) as b:
                alert = a.wait_for("copy.started")
                assert (a.streams_up(), b.streams_up()) == ({"final"}, {"pirate"})
    assert (alert["node"], alert["reference"]) == ("b", "final")
    assert alert["delay_seconds"] == pytest.approx(0, abs=1.5)


def test_a_feed_cannot_take_the_id_of_a_file(marathon, tmp_path):
    toml = marathon.toml + stream_table("concert", "udp://127.0.0.1:5000") + REFERENCE
    checked = cbcdmon("check", "--config", Daemon(tmp_path, toml).config)
    assert checked.returncode == 2
    assert "a reference in the library has that id already" in checked.stderr


def test_a_dead_feed_is_kept_for_its_window_and_no_longer(tmp_path):
    streams = [StreamConfig(id="final", url="udp://127.0.0.1:5000", role="reference")]
    with (
        Library.open(tmp_path / "library", create=True) as library,
        closing(Feeds(tmp_path, library)) as feeds,
    ):
        feeds.live.add("final", make_record(library), epoch=0.0)
        for now, count in ((5000, 1), (6799, 1), (6801, 0)):
            feeds.prune(streams, now)
            assert len(feeds.live.references()) == count
