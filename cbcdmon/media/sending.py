"""Plays a transport stream file over UDP in real time, for the demo, tests and benchmarks."""

import argparse
import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.errors import InputError

TS_PACKET = 188
DATAGRAM = 7 * TS_PACKET
TICK_S = 0.02
# With this option Linux cuts one write into datagrams, which saves most of the system calls.
_UDP_SEGMENT = 103
_DATAGRAMS_PER_WRITE = 48


def schedule(stream: Array) -> Array:
    """When each datagram of these bytes is due, in seconds, by the first programme's PCR."""
    packets = stream[: len(stream) // TS_PACKET * TS_PACKET].reshape(-1, TS_PACKET)
    heads = np.asarray(packets[:, :11])
    has_pcr = (heads[:, 0] == 0x47) & (heads[:, 3] & 0x20 > 0) & (heads[:, 4] >= 7)
    rows = np.flatnonzero(has_pcr & (heads[:, 5] & 0x10 > 0))
    fields = heads[rows].astype(np.int64)
    pids = (fields[:, 1] & 0x1F) << 8 | fields[:, 2]
    rows, fields = rows[pids == pids[:1]], fields[pids == pids[:1]]
    ticks = fields[:, 6:10] @ [1 << 25, 1 << 17, 1 << 9, 1 << 1] + (fields[:, 10] >> 7)
    steps_s = np.diff(ticks) % 2**33 / 90_000
    regular = steps_s < 1
    if not regular.any():
        raise InputError("not a transport stream with a programme clock")
    usual_s = np.median(steps_s[regular])
    times_s = np.cumsum([0, *np.where(regular, steps_s, usual_s), usual_s])
    ends = np.arange(7, len(packets) + 7, 7)
    return np.asarray(np.interp(ends, [*rows, len(packets)], times_s))


def send_udp(
    path: Path | str,
    port: int | Iterable[int],
    host: str = "127.0.0.1",
    *,
    loop: bool = False,
    speed: float = 1.0,
    stop: threading.Event | None = None,
    on_start: Callable[[datetime], None] | None = None,
) -> None:
    """Sends the same bytes to every port, and returns at the end or once `stop` is set.

    `on_start` is told when each pass through the file begins.
    """
    addresses = [(host, number) for number in ([port] if isinstance(port, int) else port)]
    stream = np.memmap(path, np.uint8, "r")
    due_s, data = schedule(stream) / speed, stream.data
    stop = stop or threading.Event()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        per_write = 1
        with contextlib.suppress(OSError):
            sender.setsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT, DATAGRAM)
            per_write = _DATAGRAMS_PER_WRITE
        began_s = time.monotonic()
        while not stop.is_set():
            if on_start:
                on_start(datetime.fromtimestamp(time.time() - time.monotonic() + began_s, UTC))
            sent = 0
            while sent < len(due_s) and not stop.wait(TICK_S):
                # After a stall, catching up all at once would overflow the receivers' sockets.
                fastest_s = due_s[sent] + 8 * TICK_S
                due = int(due_s.searchsorted(min(time.monotonic() - began_s, fastest_s), "right"))
                for first in range(sent, due, per_write):
                    chunk = data[first * DATAGRAM : min(due, first + per_write) * DATAGRAM]
                    for address in addresses:
                        sender.sendto(chunk, address)
                sent = max(sent, due)
            if not loop:
                return
            began_s += due_s[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("ports", type=int, nargs="+")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--loop", action="store_true")
    parser.add_argument("--speed", type=float, default=1.0)
    options = parser.parse_args()
    with contextlib.suppress(KeyboardInterrupt):
        send_udp(options.file, options.ports, options.host, loop=options.loop, speed=options.speed)


if __name__ == "__main__":
    main()
