"""Transport streams over UDP and RTP, unicast or multicast.

FFmpeg owns the socket, because its receiving thread goes on while Python is busy.
"""

from __future__ import annotations

import fcntl
import ipaddress
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from cbcdmon.errors import InputError
from cbcdmon.media.demux import DEMUX_OPTIONS
from cbcdmon.media.feeds.streams import ByteStream
from cbcdmon.media.options import SourceOptions

# What is kept while the reading thread waits: 8 s at 6 Mb/s. Beyond it, datagrams are lost.
BACKLOG_BYTES = 6 << 20
# A missing RTP datagram is given up once this many later ones have come.
REORDER_DEPTH = 16
_SIOCGIFADDR = 0x8915
_IP_MULTICAST_ALL = 49
_SEQUENCE_NUMBERS = 1 << 16


def open_udp(url: str, options: SourceOptions, container_format: str = "mpegts") -> InputContainer:
    parts = urlsplit(url)
    host = parts.hostname or "0.0.0.0"
    settings = {
        **DEMUX_OPTIONS,
        "protocol_whitelist": "udp",
        "fifo_size": str(BACKLOG_BYTES // 188),
        "overrun_nonfatal": "1",
        "buffer_size": str(4 << 20),
        "raw_packet_size": "65536",
    }
    if not _is_multicast(host):
        settings["localaddr"] = host  # FFmpeg would otherwise listen on every interface.
    elif options.interface:
        settings["localaddr"] = _interface_address(options.interface)
    # VLC writes a source-specific group as udp://source@group:port.
    if sources := options.sources or ([parts.username] if parts.username else []):
        settings["sources"] = ",".join(sources)
    address = f"udp://{f'[{host}]' if ':' in host else host}:{parts.port}"
    with _own_membership_only(host, parts.port) if _is_multicast(host) else nullcontext():
        return av.open(
            f"{address}?{parts.query}" if parts.query else address,
            format=container_format,
            options=settings,
            timeout=(options.open_timeout_s, options.read_timeout_s),
            metadata_errors="replace",
        )


@contextmanager
def _own_membership_only(group: str, port: int | None) -> Iterator[None]:
    """Linux gives a socket its group from every interface on which anyone has joined it.

    Two feeds that share a group would mix. FFmpeg has no option against that, and hides its
    socket, so the socket is looked for while FFmpeg opens it.
    """
    opened = threading.Event()

    def restrict() -> None:
        while not opened.wait(0.002):
            for descriptor in Path("/proc/self/fd").iterdir():
                with suppress(OSError):
                    borrowed = socket.socket(fileno=int(descriptor.name))
                    try:
                        if borrowed.getsockname() == (group, port):
                            borrowed.setsockopt(socket.IPPROTO_IP, _IP_MULTICAST_ALL, 0)
                            opened.set()
                    finally:
                        borrowed.detach()

    threading.Thread(target=restrict, daemon=True).start()
    try:
        yield
    finally:
        opened.set()


def open_rtp(url: str, options: SourceOptions, resources: ExitStack) -> ByteStream:
    """FFmpeg's own RTP input has no receiving thread, so RTP is unwrapped here."""
    datagrams = resources.enter_context(open_udp(url, options, "data"))
    payloads = unwrap_rtp(bytes(datagram) for datagram in datagrams.demux())
    return ByteStream(lambda: next(payloads, b""))


def unwrap_rtp(datagrams: Iterator[bytes]) -> Iterator[bytes]:
    """The transport packets in RTP datagrams (RFC 3550, RFC 2250), in order and once each."""
    early: dict[int, bytes] = {}
    expected: int | None = None
    strays = 0
    for datagram in datagrams:
        payload = _payload(datagram)
        number = int.from_bytes(datagram[2:4])
        late = expected is not None and 0 < (expected - number) % _SEQUENCE_NUMBERS <= 1000
        if not payload or late:
            strays += 1
            if strays <= 4 * REORDER_DEPTH:
                continue
            if not payload:
                raise InputError("the datagrams are not a transport stream in RTP; try udp://")
            expected = None  # The sender has restarted.
        strays = 0
        early[number] = payload
        if expected is None:
            expected = number
        elif len(early) > REORDER_DEPTH:
            expected += min((held - expected) % _SEQUENCE_NUMBERS for held in early)
        while (expected := expected % _SEQUENCE_NUMBERS) in early:
            yield early.pop(expected)
            expected += 1


def _payload(datagram: bytes) -> bytes:
    if len(datagram) < 12 or datagram[0] >> 6 != 2:
        return b""
    start = 12 + 4 * (datagram[0] & 0x0F)
    if datagram[0] & 0x10:
        start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4])
    payload = datagram[start : len(datagram) - (datagram[-1] if datagram[0] & 0x20 else 0)]
    return payload if payload.startswith(b"\x47") else b""


def _is_multicast(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_multicast
    except ValueError:
        return False


def _interface_address(interface: str) -> str:
    try:
        return str(ipaddress.ip_address(interface))
    except ValueError:
        request = struct.pack("256s", interface.encode()[:15])
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as query:
        try:
            return socket.inet_ntoa(fcntl.ioctl(query, _SIOCGIFADDR, request)[20:24])
        except OSError:
            raise InputError(f"no interface named {interface!r} has an IPv4 address") from None
