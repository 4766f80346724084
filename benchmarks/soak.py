"""One engine watches a day of copy-free programme, as fast as it can: alerts, memory and CPU.

FOOTAGE must share nothing with the library. It is remixed into pieces, which air in random order,
each from a random keyframe and with another piece's sound.
"""

import argparse
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import av
import psutil

from benchmarks.remix import PIECE_S, remix
from benchmarks.timing import header, row
from cbcdmon.engine.engine import Engine
from cbcdmon.library.store import Library
from cbcdmon.media.files import MediaFile
from cbcdmon.media.packets import TICKS_PER_S, TIME_BASE, Packet


def moved(packet: Packet, by_s: float, codecs: dict) -> Packet:
    data = av.Packet(bytes(packet.data))
    data.pts, data.dts = (t + round(by_s * TICKS_PER_S) for t in (packet.data.pts, packet.data.dts))
    data.duration, data.time_base = packet.data.duration, TIME_BASE
    codec = codecs.setdefault(packet.track, packet.codec)
    return replace(packet, stream_s=packet.stream_s + by_s, data=data, codec=codec)


def programme(pieces: list[Path], seconds: float) -> Iterator[Packet]:
    rng, codecs, at_s = random.Random(0), {}, 0
    while at_s < seconds:
        length_s, packets = rng.randrange(4, PIECE_S, 2), []
        for track, from_s in (
            ("picture", rng.randrange(0, PIECE_S - length_s + 1, 2)),
            ("sound", rng.uniform(0, PIECE_S - length_s)),
        ):
            with MediaFile(rng.choice(pieces)) as file:
                taken = [p for p in file.packets() if p.track == track]
            taken = [p for p in taken if -0.001 <= p.stream_s - from_s < length_s - 0.001]
            packets += [moved(packet, at_s - from_s, codecs) for packet in taken]
        yield from sorted(packets, key=lambda packet: packet.data.dts)
        at_s += length_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--footage", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, required=True, help="keeps the remix")
    parser.add_argument("--remix-hours", type=float, default=1)
    parser.add_argument("--hours", type=int, default=24)
    options = parser.parse_args()
    pieces = remix(options.footage, options.out, options.remix_hours, backwards=False)
    header("Hours", "False alarms", "Private memory, MB", "CPU, ms/s")
    alarms, hour, began_s = 0, 1, time.process_time()
    with Library.open(options.library) as library:
        engine = Engine(library, "soak")
        for packet in programme(pieces, options.hours * 3600 + 1):
            for finding in engine.feed(packet):
                alarms += finding.kind == "started"
                print(finding)
            if packet.stream_s >= hour * 3600:
                memory_mb = psutil.Process().memory_full_info().uss / 1e6
                row(hour, alarms, memory_mb, (time.process_time() - began_s) / 3.6)
                hour, began_s = hour + 1, time.process_time()


if __name__ == "__main__":
    main()
