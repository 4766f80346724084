"""SRT, which PyAV's wheel lacks, through a child process that writes the stream to a pipe."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import select
import shutil
import signal
import subprocess
from contextlib import ExitStack
from urllib.parse import quote, urlsplit

from cbcdmon.errors import InputError
from cbcdmon.media.feeds.streams import ByteStream
from cbcdmon.media.options import SourceOptions

_PR_SET_PDEATHSIG = 1
_PIPE_BYTES = 1 << 20


def open_srt(url: str, options: SourceOptions, resources: ExitStack) -> ByteStream:
    if options.password:
        url += f"{'&' if urlsplit(url).query else '?'}passphrase={quote(options.password, safe='')}"
    prctl = ctypes.CDLL(None).prctl
    bridge = subprocess.Popen(
        _command(url),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # Both programs repeat the URL, passphrase and all.
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),  # Not to outlive a kill -9.
    )
    resources.enter_context(bridge)
    resources.callback(bridge.kill)
    assert bridge.stdout is not None
    pipe = bridge.stdout.fileno()
    with contextlib.suppress(OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    readable = select.poll()
    readable.register(pipe, select.POLLIN)

    def fetch(timeout_s: float = options.read_timeout_s) -> bytes:
        if not readable.poll(timeout_s * 1000):
            raise TimeoutError
        return os.read(pipe, 1 << 16)

    head = fetch(options.open_timeout_s)
    if not head:
        raise InputError("the SRT connection failed; check the address, stream id and passphrase")
    return ByteStream(fetch, head)


def _command(url: str) -> list[str]:
    if program := shutil.which("srt-live-transmit"):
        return [program, "-q", "-autoreconnect:no", url, "file://con"]
    if program := shutil.which("ffmpeg"):
        source = ["-protocol_whitelist", "srt", "-f", "data", "-i", url]
        copy = ["-map", "0", "-c", "copy", "-flush_packets", "1", "-f", "data", "-"]
        return [program, "-nostdin", "-v", "quiet", *source, *copy]
    raise InputError(
        "SRT needs the program srt-live-transmit (Debian: srt-tools), or an ffmpeg built with SRT;"
        " neither is on the PATH"
    )
