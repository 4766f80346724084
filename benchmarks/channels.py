"""Holds many live UDP streams of one transport stream file, and shows lag, CPU and memory.

The streams start at different moments, and their senders run on the same machine. Each should give
as many detections as `cbcdmon scan` finds in the file, on every pass.
"""

import argparse
import json
import socket
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np

from cbcdmon.daemon.ports import free_port
from cbcdmon.media.sending import schedule, send_udp
from tests.support.daemon import Daemon, cbcdmon, stream_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--streams", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--stagger", type=float, default=60, help="seconds over which they start")
    options = parser.parse_args()
    scanned = cbcdmon("scan", "--library", options.library, options.file).stdout.splitlines()
    copies = [event for event in map(json.loads, scanned) if event["type"] == "copy.ended"]
    loop_s = float(schedule(np.memmap(options.file, np.uint8, "r"))[-1])
    ports: dict[int, str] = {}
    while len(ports) < options.streams:
        ports.setdefault(free_port(socket.SOCK_DGRAM), f"s{len(ports)}")
    library = f'library = "{options.library.absolute()}"\n'
    tables = "".join(stream_table(name, f"udp://127.0.0.1:{p}") for p, name in ports.items())
    # No worker gives up and rebinds its port just as its sender starts.
    tables += f"[sources]\nopen_timeout_seconds = {options.stagger + 30}\n"

    with tempfile.TemporaryDirectory() as folder:
        began_s = time.monotonic()
        with Daemon(Path(folder), library) as daemon:
            print(f"ready after            {time.monotonic() - began_s:.1f} s")
            time.sleep(3)
            idle_mb = daemon.memory_mb()
            daemon.configure(library + tables)
            daemon.reload()
            for port in ports:
                daemon.wait_for_udp(port)
            stop, started_s = threading.Event(), {}
            for port, name in ports.items():
                started_s[name] = time.monotonic()
                keywords = {"loop": True, "stop": stop}
                threading.Thread(
                    target=send_udp, args=(options.file, port), kwargs=keywords, daemon=True
                ).start()
                time.sleep(options.stagger / options.streams)
            cpu_s, senders_s, began_s = daemon.cpu_s(), time.process_time(), time.monotonic()
            lags_s: list[float] = []
            added_mb: list[float] = []
            while (elapsed_s := time.monotonic() - began_s) < options.seconds:
                lags_s += daemon.by_stream("cbcdmon_stream_lag_seconds").values()
                if elapsed_s > options.seconds / 2 + 10 * len(added_mb):
                    added_mb.append((daemon.memory_mb() - idle_mb) / options.streams)
                time.sleep(1)
            cpu_s, senders_s = daemon.cpu_s() - cpu_s, time.process_time() - senders_s
            skipped_s = sum(daemon.by_stream("cbcdmon_stream_skipped_seconds_total").values())
            reduced_s = sum(daemon.by_stream("cbcdmon_stream_reduced_seconds_total").values())
            played_s = {name: time.monotonic() - at_s for name, at_s in started_s.items()}
            found = Counter((e["stream"], e["reference"]) for e in daemon.events("copy.started"))
            downs = len(daemon.events("stream.down"))
            stop.set()
            began_s = time.monotonic()
            daemon.stop()
            print(f"stopped after          {time.monotonic() - began_s:.1f} s")

    aired: Counter[tuple[str, str]] = Counter()
    for name, seconds in played_s.items():
        for copy in copies:
            aired[name, copy["reference"]] += int((seconds - copy["stream_end"]) // loop_s) + 1
    print(f"lag                    median {np.median(lags_s):.2f} s", end="")
    print(f", p99 {np.percentile(lags_s, 99):.2f} s")
    print(f"cores                  daemon {cpu_s / elapsed_s:.2f}", end="")
    print(f", senders {senders_s / elapsed_s:.2f}")
    print(f"PSS                    idle {idle_mb:.0f} MB; per added stream", end="")
    print(f", mean {np.mean(added_mb):.0f} MB, most {max(added_mb):.0f} MB")
    print(f"shed                   reduced {reduced_s:.0f} s, skipped {skipped_s:.0f} s")
    print(f"disconnections         {downs}")
    print(f"airings missed         {(aired - found).total()} of {aired.total()}")


if __name__ == "__main__":
    main()
