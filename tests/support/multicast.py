"""Run inside a new network namespace: prints which sender each multicast source hears."""

import socket
import subprocess
import threading

from cbcdmon.media.live import LiveSource, SourceError, SourceOptions
from tests.support import offair
from tests.support import transport as ts
from tests.support.feeds import in_background

# Service name: the sender's address, the group, and whether it uses RTP.
SENDERS = {
    "one": ("10.1.0.1", "239.1.1.1", False),
    "two": ("10.2.0.1", "239.1.1.1", False),
    "noise": ("10.1.0.1", "232.1.1.1", False),
    "three": ("10.1.0.2", "232.1.1.1", False),
    "more noise": ("10.1.0.1", "232.2.2.2", True),
    "four": ("10.1.0.2", "232.2.2.2", True),
}
CASES = {
    "udp, first interface by name": ("udp://239.1.1.1:5000", {"interface": "a0"}),
    "udp, second interface by address": ("udp://@239.1.1.1:5000", {"interface": "10.2.0.1"}),
    "udp, second source": ("udp://232.1.1.1:5000", {"interface": "a0", "sources": ("10.1.0.2",)}),
    "rtp, source in the URL": ("rtp://10.1.0.2@232.2.2.2:5000", {"interface": "a0"}),
    "udp, a source that does not send": (
        "udp://232.1.1.1:5000",
        {"interface": "a0", "sources": ("10.1.0.9",), "open_timeout_s": 0.5},
    ),
}
NETWORK = """
link add a0 type veth peer a1
link add b0 type veth peer b1
address add 10.1.0.1/24 dev a0
address add 10.1.0.2/24 dev a0
address add 10.2.0.1/24 dev b0
link set lo up
link set a0 up
link set a1 up
link set b0 up
link set b1 up
"""


def send(stop: threading.Event) -> None:
    senders = []
    for name, (address, group, rtp) in SENDERS.items():
        sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        sender.bind((address, 0))
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(address))
        stream = ts.multiplex([ts.service_of(offair.plain(0, 2), name=name)])
        senders.append((sender, group, rtp, ts.split(stream, 1316)))
    number = 0
    while not stop.wait(0.002):
        for sender, group, rtp, datagrams in senders:
            header = b"\x80\x21" + (number % 65536).to_bytes(2) + bytes(8) if rtp else b""
            sender.sendto(header + datagrams[number % len(datagrams)], (group, 5000))
        number += 1


def heard(url: str, options: dict) -> str:
    try:
        with LiveSource(url, SourceOptions(**{"open_timeout_s": 30, **options})) as source:
            service = source.contents(named=True).tracks[0].service
            packets = source.packets()
            # Two senders at once would break most packets; one breaks only those where it loops.
            broken = sum(next(packets).data.is_corrupt for _ in range(100))
            return f"{service}" if broken < 20 else "a mixture"
    except SourceError:
        return "nothing"


if __name__ == "__main__":
    subprocess.run(["ip", "-batch", "-"], input=NETWORK, text=True, check=True)
    with in_background(send), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as neighbour:
        # Another stream on this machine watches the same group on both interfaces.
        for address in ("10.1.0.1", "10.2.0.1"):
            membership = socket.inet_aton("239.1.1.1") + socket.inet_aton(address)
            neighbour.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        for case, (url, options) in CASES.items():
            print(f"{case}: {heard(url, options)}")
