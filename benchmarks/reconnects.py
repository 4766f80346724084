"""Drops a live stream each time that it is up, and shows the daemon's footprint along the way."""

import argparse
import tempfile
from pathlib import Path

from tests.support.broadcast import Broadcast
from tests.support.channel import RADIO, make_station
from tests.support.daemon import Daemon, stream_table
from tests.support.waiting import wait_for


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    count = parser.parse_args().count
    with tempfile.TemporaryDirectory() as name:
        station = make_station(Path(name), [("advert", 10), (None, 10)], RADIO)
        with Broadcast(station.channel, speed=10) as channel:
            toml = "[sources]\nmax_retry_seconds = 0.01\n" + stream_table("one", channel.url)
            with Daemon(Path(name), toml) as daemon:
                print("reconnects  processes  descriptors  threads  PSS (MB)")
                for number in range(count + 1):
                    wait_for(lambda n=number: len(daemon.logs("stream up")) > n, "the stream")
                    if number % max(count // 5, 1) == 0 or number == 10:
                        family = daemon.family()
                        descriptors = sum(process.num_fds() for process in family)
                        threads = sum(process.num_threads() for process in family)
                        print(
                            f"{number:>10} {len(family):>10} {descriptors:>12} {threads:>8}"
                            f" {daemon.memory_mb():>9.1f}",
                            flush=True,
                        )
                    channel.drop_clients()


if __name__ == "__main__":
    main()
