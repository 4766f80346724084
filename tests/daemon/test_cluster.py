"""Three daemons and Apache Kafka, on loopback."""

import csv
import shutil
from contextlib import ExitStack

import pytest

from cbcdmon.library.catalogue import Policy
from cbcdmon.library.store import Library
from tests.support.broadcast import Broadcast, Relay
from tests.support.broker import new_name
from tests.support.cluster import node_toml
from tests.support.daemon import Daemon, cbcdmon, stream_table
from tests.support.waiting import wait_for

PASSWORD = "feed-password-1"
STREAMS = ["s1", "s2", "s3"]


def reference_in(node, name="concert"):
    with Library.open(node.folder / "library") as library:
        return library.get(name)


def matching(node):
    """The streams on which this node has an open detection."""
    sql = "SELECT stream FROM detections WHERE open AND node = ?"
    return {stream for (stream,) in node.query(sql, node.folder.name)}


def settled(nodes):
    """Each stream is up and matching on exactly one node, and the nodes share them evenly."""

    def look():
        shares = [node.streams_up() for node in nodes]
        even = all(len(share) >= len(STREAMS) // len(nodes) for share in shares)
        once = sorted(stream for share in shares for stream in share) == STREAMS
        return even and once and list(map(matching, nodes)) == shares and shares

    return wait_for(look, f"the streams to settle on {len(nodes)} nodes")


@pytest.mark.timeout(600)
def test_a_cluster_through_joins_a_kill_a_cut_link_and_a_broker_restart(kafka, marathon, tmp_path):
    name = new_name("cluster")
    shutil.copytree(marathon.library, tmp_path / "a" / "library")
    with ExitStack() as stack:
        channel = stack.enter_context(Broadcast(marathon.channel))
        link = stack.enter_context(Relay(kafka.ports["relay"], kafka.ports["far"]))
        url = f"{channel.url}?token={PASSWORD}"

        def start(node, address=kafka.address, streams=""):
            toml = node_toml(address, name, node, session_seconds=3) + streams
            return stack.enter_context(Daemon(tmp_path / node, toml))

        # What one node is given reaches an empty one.
        a = start("a", streams=stream_table("s1", url) + stream_table("s2", url))
        b = start("b", kafka.listener("relay"))
        assert b.request("POST", "/api/v1/streams", json={"id": "s3", "url": url}).is_success
        settled([a, b])
        assert reference_in(b).digest == reference_in(a).digest
        assert PASSWORD.encode() not in b"".join(r.value for r in kafka.records(f"{name}.streams"))

        # A join interrupts only the stream that moves.
        before = {event["id"] for event in kafka.events(f"{name}.alerts")}
        c = start("c")
        (moved,) = settled([a, b, c])[2]
        since = [event for event in kafka.events(f"{name}.alerts") if event["id"] not in before]
        downs = [(e["stream"], e["reason"]) for e in since if e["type"] == "stream.down"]
        assert downs == [(moved, "moved")]

        # The successor of a killed node ends its detection and records the gap.
        orphan = c.events("copy.started", node="c")[-1]
        c.kill()
        settled([a, b])
        end = a.wait_for("copy.ended", detection=orphan["detection"])
        assert (end["id"], end["reason"]) == (f"{orphan['detection']}-ended", "node_lost")
        assert end["epoch"] > orphan["epoch"]
        b.wait_for("stream.gap", stream=moved, reason="node_lost")

        # A node that is cut off goes on watching, and so does its successor.
        cut_off = b.streams_up()
        link.is_cut = True
        settled([a])
        assert matching(b) == cut_off
        link.is_cut = False
        shares = settled([a, b])

        # An outage of the broker stops nothing, and changes made meanwhile arrive afterwards.
        kafka.kill()
        channel.drop_clients()
        for node, share in zip((a, b), shares, strict=True):
            node.wait_for("copy.ended", len(share), reason="stream_lost")
        assert settled([a, b]) == shares
        with Library.open(b.folder / "library") as library:
            library.edit("concert", {"owner": "Zoë"}, Policy(excluded=((290.0, 300.0),)))
        wait_for(lambda: "broker does not answer" in a.request("GET", "/healthz").text, "the alarm")
        kafka.start()
        wait_for(lambda: reference_in(a).metadata == {"owner": "Zoë"}, "the edit")
        assert reference_in(a).policy == reference_in(b).policy

        # Any node answers for all, and counts each airing once.
        listed = b.request("GET", "/api/v1/streams").text
        assert all(stream in listed for stream in STREAMS)
        for node in (a, b):

            def reported(node=node):
                report = cbcdmon("report", "--config", node.config).stdout.lstrip("\ufeff")
                return sorted(row["stream"] for row in csv.DictReader(report.splitlines()))

            wait_for(lambda: reported() == STREAMS, "one row per airing")

        assert cbcdmon("remove", "--library", a.folder / "library", "concert").returncode == 0
        wait_for(lambda: reference_in(b) is None, "the removal")
        assert a.stop() == b.stop() == 0
    kinds = {kind: set() for kind in ("copy.started", "copy.ended")}
    for event in kafka.events(f"{name}.alerts"):
        kinds.get(event["type"], set()).add(event.get("detection"))
    assert kinds["copy.started"] == kinds["copy.ended"]
