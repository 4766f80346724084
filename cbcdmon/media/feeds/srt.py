"""SRT, which PyAV's wheel lacks, through the system's libsrt.

A helper program would take the passphrase as an argument, which every local user can read.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import socket
import struct
import time
from contextlib import ExitStack
from urllib.parse import unquote, urlsplit

from cbcdmon.errors import InputError
from cbcdmon.media.feeds.streams import ByteStream
from cbcdmon.media.options import SourceOptions

LIBRARIES = ("libsrt.so.1.5", "libsrt-gnutls.so.1.5", "libsrt.so.1.4", "libsrt-gnutls.so.1.4")
# From srt.h: SRT_SOCKOPT, SRT_EASYNCRCV and SRT_ETIMEOUT.
_BLOCKING, _READ_TIMEOUT, _CONNECT_TIMEOUT, _IPV6_ONLY = 2, 14, 36, 54
_NUMBERS = {"latency": 23, "pbkeylen": 27, "rcvlatency": 43, "peerlatency": 44}
_TEXTS = {"passphrase": 26, "streamid": 46, "packetfilter": 60}
_TRY_AGAIN = (6002, 6003)
_LARGEST_MESSAGE = 1500


@functools.cache
def _load(names: tuple[str, ...]) -> ctypes.CDLL:
    for name in names:
        with contextlib.suppress(OSError):
            srt = ctypes.CDLL(name)
            srt.srt_rejectreason_str.restype = ctypes.c_char_p
            srt.srt_setloglevel(0)  # Its log repeats the stream id, which may hold a password.
            srt.srt_startup()
            atexit.register(srt.srt_cleanup)
            return srt
    raise InputError("SRT needs the library libsrt (Debian: libsrt1.5-gnutls)")


class _Socket:
    def __init__(self, srt: ctypes.CDLL, number: int, resources: ExitStack) -> None:
        self._srt, self._number, self._resources = srt, number, resources
        self._message = ctypes.create_string_buffer(_LARGEST_MESSAGE)
        resources.callback(srt.srt_close, number)

    def set(self, option: int, value: int | bytes) -> bool:
        data = value if isinstance(value, bytes) else struct.pack("i", min(value, 2**31 - 1))
        return bool(self._srt.srt_setsockflag(self._number, option, data, len(data)) == 0)

    def call(self, address: bytes, timeout_s: float) -> _Socket:
        self.set(_CONNECT_TIMEOUT, round(timeout_s * 1000))
        if self._srt.srt_connect(self._number, address, len(address)) < 0:
            reason = self._srt.srt_rejectreason_str(self._srt.srt_getrejectreason(self._number))
            raise InputError(
                f"the SRT connection failed ({reason.decode()}); "
                "check the address, stream id and passphrase"
            )
        return self

    def listen(self, address: bytes, timeout_s: float) -> _Socket:
        srt, until_s = self._srt, time.monotonic() + timeout_s
        self.set(_BLOCKING, 0)  # A blocking accept has no timeout.
        self.set(_IPV6_ONLY, 1)
        if srt.srt_bind(self._number, address, len(address)) or srt.srt_listen(self._number, 1):
            raise InputError("cannot listen for SRT: the port is taken, or the address is not ours")
        while (number := srt.srt_accept(self._number, None, None)) < 0:
            if time.monotonic() > until_s:
                raise TimeoutError
            time.sleep(0.02)
        caller = _Socket(srt, number, self._resources)
        caller.set(_BLOCKING, 1)
        return caller

    def receive(self) -> bytes:
        size = self._srt.srt_recvmsg(self._number, self._message, _LARGEST_MESSAGE)
        if size < 0 and self._srt.srt_getlasterror(None) in _TRY_AGAIN:
            raise TimeoutError
        return self._message.raw[: max(size, 0)]


def open_srt(url: str, options: SourceOptions, resources: ExitStack) -> ByteStream:
    # By convention a stream id starts with a bare #, so the query runs to the URL's end.
    pairs = (pair.partition("=") for pair in url.partition("?")[2].split("&") if pair)
    given = {key: unquote(value) for key, _, value in pairs}
    if options.password:
        given["passphrase"] = options.password
    parts, srt = urlsplit(url), _load(LIBRARIES)
    mode = given.pop("mode", "caller" if parts.hostname else "listener")
    if mode not in ("caller", "listener"):
        raise InputError("SRT's mode must be caller or listener")
    own = _Socket(srt, srt.srt_create_socket(), resources)
    for key, value in given.items():
        _configure(own, key, value)
    address = _address(parts.hostname or "0.0.0.0", parts.port)
    peer = (own.call if mode == "caller" else own.listen)(address, options.open_timeout_s)
    peer.set(_READ_TIMEOUT, round(options.open_timeout_s * 1000))
    head = peer.receive()
    peer.set(_READ_TIMEOUT, round(options.read_timeout_s * 1000))
    return ByteStream(peer.receive, head)


def _configure(own: _Socket, key: str, value: str) -> None:
    if key in _TEXTS:
        accepted = own.set(_TEXTS[key], value.encode())
    elif key in _NUMBERS:
        accepted = value.isdecimal() and own.set(_NUMBERS[key], int(value))
    else:
        raise InputError(f"an SRT URL takes only {', '.join(['mode', *_TEXTS, *_NUMBERS])}")
    if not accepted:
        hint = ": it needs 10 to 79 characters" if key == "passphrase" else ""
        raise InputError(f"SRT's {key} is not valid{hint}")


def _address(host: str, port: int | None) -> bytes:
    """A sockaddr_in or sockaddr_in6. IPv4 is preferred."""
    family, *_, (ip, *_) = min(socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM))
    layout = "!H4s8x" if family == socket.AF_INET else "!H4x16s4x"
    return struct.pack("H", family) + struct.pack(layout, port, socket.inet_pton(family, str(ip)))
