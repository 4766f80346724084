"""UDP and RTP, unicast and multicast."""

import contextlib
import random
import socket
import subprocess
import sys
import time

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbcdmon.errors import InputError
from cbcdmon.media.feeds.datagrams import unwrap_rtp
from cbcdmon.media.live import LiveSource, SourceError, SourceOptions
from cbcdmon.media.sending import send_udp
from tests.support import offair
from tests.support.feeds import in_background, unused_port
from tests.support.playback import assert_in_step, record
from tests.support.transport import shift, split


def rtp(number, payload):
    return b"\x80\x21" + (number % 65536).to_bytes(2) + bytes(8) + payload


def wait_until_bound(port, stop):
    while not stop.wait(0.02):
        if any(c.laddr.port == port for c in psutil.Process().net_connections("udp")):
            return


def receive(scheme, send):
    """Everything that `send(port, stop)` sends, once the source is listening."""
    port = unused_port(socket.SOCK_DGRAM)
    options = SourceOptions(open_timeout_s=30, read_timeout_s=1.5)
    with (
        in_background(lambda stop: (wait_until_bound(port, stop), send(port, stop))),
        LiveSource(f"{scheme}://127.0.0.1:{port}", options) as source,
    ):
        bound = [c.laddr for c in psutil.Process().net_connections("udp") if c.laddr.port == port]
        assert bound == [("127.0.0.1", port)]
        return record(source)


def test_udp_closes_up_a_short_jump_and_ends_when_the_sender_does(tmp_path):
    (tmp_path / "a.ts").write_bytes(shift(offair.plain(), 8, from_s=6))
    packets, error = receive("udp", lambda port, _: send_udp(tmp_path / "a.ts", port, speed=6))
    assert_in_step(packets)
    assert 11.7 < max(packet.stream_s for packet in packets) < 12.1
    assert "no data arrived in time" in str(error)


def test_rtp_is_put_back_in_order():
    datagrams = [rtp(n, part) for n, part in enumerate(split(offair.plain(), 1316), 65400)]
    for n in range(3, len(datagrams) - 1, 4):
        datagrams[n], datagrams[n + 1] = datagrams[n + 1], datagrams[n]

    def send(port, _):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            for datagram in datagrams:
                sender.sendto(datagram, ("127.0.0.1", port))
                time.sleep(0.001)

    packets, _ = receive("rtp", send)
    assert_in_step(packets)
    assert not any(packet.data.is_corrupt for packet in packets if packet.stream_s < 11)
    assert sum(packet.track == "picture" for packet in packets) == 300


@given(st.integers(0, 65535), st.integers())
def test_rtp_survives_loss_duplicates_and_reordering(first, seed):
    chance = random.Random(seed)
    kept = [n for n in range(1, 200) if chance.random() > 0.05] + list(range(200, 400))
    arriving = sorted(kept + kept[::9], key=lambda n: n + chance.uniform(0, 6) * (n < 200))
    datagrams = (rtp(first + n, b"\x47" + n.to_bytes(2)) for n in [0, *arriving])
    assert [int.from_bytes(payload[1:]) for payload in unwrap_rtp(datagrams)] == [0, *kept]


@pytest.mark.parametrize("restart", [400, 30000])
def test_rtp_follows_a_sender_that_restarts(restart):
    numbers = [*range(1000, 1010), *range(restart, restart + 200)]
    payloads = list(unwrap_rtp(rtp(n, b"\x47" + n.to_bytes(2)) for n in numbers))
    assert int.from_bytes(payloads[-1][1:]) == restart + 199


def test_rtp_extensions_and_padding_are_stripped():
    datagram = b"\xb1\x21" + bytes(10) + b"csrc" + b"\0\0\0\1" + b"more" + b"\x47ts" + b"\0\2"
    assert list(unwrap_rtp(iter([datagram]))) == [b"\x47ts"]


def test_bare_udp_on_an_rtp_port_is_explained():
    with pytest.raises(InputError, match="try udp://"):
        list(unwrap_rtp(iter(split(offair.plain(), 1316))))


@pytest.mark.parametrize("scheme", ["udp", "rtp"])
def test_silence_is_an_error(scheme):
    url = f"{scheme}://127.0.0.1:{unused_port(socket.SOCK_DGRAM)}"
    with pytest.raises(SourceError, match="no data arrived in time"):
        LiveSource(url, SourceOptions(open_timeout_s=0.2, read_timeout_s=0.2))


def test_an_unknown_interface_is_named():
    with pytest.raises(SourceError, match="no interface named 'absent0'"):
        LiveSource("udp://239.1.1.1:5000", SourceOptions(interface="absent0"))


def test_multicast_is_selected_by_interface_and_by_source():
    isolated = ["unshare", "--map-root-user", "--net"]
    with contextlib.suppress(FileNotFoundError):
        veth = ["ip", "link", "add", "a0", "type", "veth", "peer", "a1"]
        if subprocess.run([*isolated, *veth], capture_output=True).returncode == 0:
            script = [sys.executable, "-m", "tests.support.multicast"]
            done = subprocess.run([*isolated, *script], capture_output=True, text=True)
            assert done.stdout.splitlines() == [
                "udp, first interface by name: one",
                "udp, second interface by address: two",
                "udp, second source: three",
                "rtp, source in the URL: four",
                "udp, a source that does not send: nothing",
            ], done.stderr
            return
    pytest.skip("needs unshare, ip and the right to make a network namespace")
