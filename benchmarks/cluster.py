"""Three nodes and a real broker on loopback: failover, and the rates that bound a cluster."""

import argparse
import asyncio
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from cbcdmon.config import KafkaConfig
from cbcdmon.daemon import kafka
from cbcdmon.daemon.cluster.plan import Member, deal
from cbcdmon.library.store import Library
from tests.daemon.samples import copy
from tests.support.broadcast import Broadcast
from tests.support.broker import new_name, shared_broker
from tests.support.channel import make_station
from tests.support.cluster import node_toml
from tests.support.daemon import Daemon, stream_table
from tests.support.waiting import wait_for

STREAMS = 6
REFERENCE_S = 60


def seconds_until(condition: Callable[[], object]) -> float:
    began_s = time.monotonic()
    wait_for(condition, "the cluster", 900)
    return time.monotonic() - began_s


async def publish(address: str, topic: str, count: int) -> None:
    """As other nodes would: 1,000 channels, each with a spot every minute."""
    events = [
        copy(at=n // 1000 * 60, number=n, stream=f"far-{n % 1000}", node="far", epoch=1)
        for n in range(count)
    ]
    options = kafka.client_options(KafkaConfig(bootstrap_servers=address))
    async with kafka.producing(options) as producer:
        for first in range(0, count, 200):
            await kafka.send_events(producer, topic, events[first : first + 200])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--references", type=int, default=120, help="of a minute each")
    parser.add_argument("--events", type=int, default=10_000)
    options = parser.parse_args()
    broker, name = shared_broker(), new_name("cluster")
    broker.start()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        station = make_station(folder / "a", [("film", REFERENCE_S)])
        with Library.open(station.library) as library:
            record = library.export("film")
            for number in range(1, options.references):
                library.add(f"film-{number}", record)
        megabytes = len(record.to_bytes()) * options.references / 1e6
        hours = options.references * REFERENCE_S / 3600

        def start(node: str) -> Daemon:
            return stack.enter_context(Daemon(folder / node, node_toml(broker.address, name, node)))

        def count_references(node: Daemon) -> float | None:
            return node.metric("cbcdmon_library_references")

        a, b = start("a"), start("b")
        wait_for(lambda: count_references(b) == options.references, "the library", 900)
        c = start("c")
        cpu_s = c.cpu_s()
        took_s = seconds_until(lambda: count_references(c) == options.references)
        print(f"an empty node fetched {hours:g} h ({megabytes:.0f} MB) in {took_s:.1f} s", end="")
        print(f", on {c.cpu_s() - cpu_s:.1f} s of CPU")

        cpu_s, sql = c.cpu_s(), "SELECT count(*) FROM detections"
        asyncio.run(publish(broker.address, f"{name}.alerts", options.events))
        wait_for(lambda: c.query(sql) == [(options.events,)], "the events", 900)
        cost_ms = (c.cpu_s() - cpu_s) / options.events * 1000
        ((pages,),), ((size,),) = c.query("PRAGMA page_count"), c.query("PRAGMA page_size")
        print(f"another node's detection costs {cost_ms:.2f} ms of CPU", end="")
        print(f" and {pages * size / options.events:.0f} bytes, with one event")

        filler = make_station(folder / "filler", [(None, 20)]).channel
        channel = stack.enter_context(Broadcast(filler))
        tables = "".join(stream_table(f"s{number}", channel.url) for number in range(STREAMS))
        a.configure(node_toml(broker.address, name, "a") + tables)
        a.reload()
        wait_for(lambda: all(len(n.streams_up()) == STREAMS // 3 for n in (a, b, c)), "the deal")
        c.kill()
        took_s = seconds_until(lambda: len(a.streams_up() | b.streams_up()) == STREAMS)
        print(f"a killed node's streams were up again after {took_s:.1f} s")
        b.process.terminate()
        took_s = seconds_until(lambda: len(a.streams_up()) == STREAMS)
        print(f"a stopped node's streams were up again after {took_s:.1f} s")

    members = {f"n{number}": Member(f"n{number}", 256, {}) for number in range(40)}
    cpu_s = time.process_time()
    deal([f"s{number}" for number in range(1000)], members, 1)
    print(f"dealing 1,000 streams to 40 nodes takes {(time.process_time() - cpu_s) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
