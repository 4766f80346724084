"""Nodes without their daemons: what they take from the topics, and what they must not."""

import asyncio
from contextlib import asynccontextmanager, closing

from cbcdmon.config import StreamConfig, build_config
from cbcdmon.daemon.cluster import node as nodes
from cbcdmon.daemon.journal import Journal
from cbcdmon.daemon.ports import free_port
from cbcdmon.daemon.recorder import Recorder
from cbcdmon.library.store import Library
from tests.support.adding import make_record
from tests.support.broker import new_name
from tests.support.waiting import until


@asynccontextmanager
async def running(folder, address, cluster, streams=(), secret="a" * 16):
    config = build_config(
        {
            "library": folder / "library",
            "state": folder / "state",
            "kafka": {"bootstrap_servers": address, "topic": cluster},
            "cluster": {"name": cluster, "secret": secret},
            "streams": [{"id": name, "url": "udp://127.0.0.1:5000"} for name in streams],
        }
    )
    with Library.open(config.library, create=True) as library, closing(Journal(folder)) as journal:
        node = nodes.Node(config, library, None, Recorder(journal))
        task = asyncio.create_task(node.run())
        try:
            yield node, library
        finally:
            task.cancel()
            await asyncio.wait([task])


def ours(node):
    return [name for name, entry in node.entries().items() if entry.is_ours]


async def test_a_node_with_the_wrong_secret_says_so_and_changes_nothing(kafka, tmp_path):
    name = new_name("cluster")
    async with running(tmp_path / "a", kafka.address, name, ["one"]) as (a, _):
        await until(lambda: kafka.records(f"{name}.streams") if ours(a) else None)
        async with running(tmp_path / "b", kafka.address, name, ["two"], "b" * 16) as (b, _):
            await until(lambda: b.problems() == ["cluster.secret differs from the other nodes'"])
            await asyncio.sleep(1.5)
            assert (ours(a), ours(b), a.problems()) == (["one"], [], [])
    assert len(kafka.records(f"{name}.streams")) == 1


async def test_a_lost_library_is_fetched_again_and_not_taken_for_a_removal(kafka, tmp_path):
    name = new_name("cluster")
    async with running(tmp_path, kafka.address, name) as (node, library):
        library.add("jingle", make_record(library), {"brand": "Zoë"})
        await until(lambda: not node.problems() and len(kafka.records(f"{name}.references")) == 2)
    (tmp_path / "library" / "data.mdb").unlink()
    async with running(tmp_path, kafka.address, name) as (_, library):
        await until(library.count)
        assert library.get("jingle").metadata == {"brand": "Zoë"}


async def test_a_node_that_starts_without_the_broker_goes_by_what_it_knew(
    kafka, tmp_path, monkeypatch
):
    name = new_name("cluster")
    async with running(tmp_path, kafka.address, name) as (node, _):
        node.add(StreamConfig(id="dealt", url="udp://127.0.0.1:5001"))
        await until(lambda: ours(node) and kafka.records(f"{name}.streams"))
        epoch = node.entries()["dealt"].epoch
    monkeypatch.setattr(nodes, "ALONE_S", 0.5)
    async with running(tmp_path, f"127.0.0.1:{free_port()}", name, ["new"]) as (node, _):
        await until(lambda: ours(node))
        epochs = {stream: entry.epoch for stream, entry in node.entries().items() if entry.is_ours}
        assert epochs == {"dealt": epoch, "new": 0}
