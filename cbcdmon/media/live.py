"""Live sources: any network URL in, packets on one timeline and a UTC clock out."""

from __future__ import annotations

import errno
import http.client
import ssl
import time
import urllib.error
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from typing import Self
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from cbcdmon.errors import InputError
from cbcdmon.media.clock import StreamClock
from cbcdmon.media.contents import Contents, list_contents
from cbcdmon.media.demux import Coded, Demuxer, place
from cbcdmon.media.feeds.datagrams import open_rtp, open_udp
from cbcdmon.media.feeds.hls import HlsFeed
from cbcdmon.media.feeds.playlists import MAX_PLAYLIST_BYTES
from cbcdmon.media.feeds.sessions import open_session
from cbcdmon.media.feeds.srt import open_srt
from cbcdmon.media.feeds.streams import ByteStream, open_bytes
from cbcdmon.media.feeds.web import WebClient, read_body
from cbcdmon.media.options import Selection, SourceOptions
from cbcdmon.media.packets import TICKS_PER_S, Packet
from cbcdmon.media.timeline import ORDINARY_STEP_S, Timeline
from cbcdmon.media.urls import SourceError, check_network_url, redact

__all__ = ["LiveSource", "Selection", "SourceError", "SourceOptions"]

_FAILURES = (InputError, av.FFmpegError, OSError, http.client.HTTPException, ValueError)
_NO_DATA = "no data arrived in time"


class LiveSource:
    """Connects when it is made. Every failure, and every end, is a SourceError.

    A read cannot be cancelled, and closing from another thread crashes FFmpeg: give each source
    a process that can be killed.
    """

    def __init__(self, url: str, options: SourceOptions | None = None) -> None:
        self.clock = StreamClock()
        self.hls: HlsFeed | None = None
        self._options = options or SourceOptions()
        self._resources = ExitStack()
        self._demuxer: Demuxer | None = None
        self._bytes: ByteStream | None = None
        self._recording = False
        try:
            check_network_url(url)
        except InputError as error:
            raise SourceError(str(error)) from None
        self._name = redact(url)
        with self._explained():
            if container := self._connect(url):
                self._resources.enter_context(container)
                if not container.streams:
                    raise InputError(_NO_DATA)
                self._demuxer = Demuxer(container, self._options.selection)
            contents = self.contents()
        self.has_picture, self.has_sound = contents.has_picture, contents.has_sound

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def contents(self, named: bool = False) -> Contents:
        """With `named`, waits a moment for service names. Call before `packets`."""
        if self.hls:
            return self.hls.contents
        assert self._demuxer is not None
        if named:
            self._demuxer.await_service_names()
        return list_contents(self._demuxer.container, self._demuxer.tracks)

    def packets(self) -> Iterator[Packet]:
        with self._explained():
            asked_s = time.monotonic()
            for packet in self.hls.packets() if self.hls else self._demuxed():
                self.clock.arrive((packet.data.dts or 0) / TICKS_PER_S, time.monotonic() - asked_s)
                yield packet
                asked_s = time.monotonic()
            raise SourceError("the stream has ended", finished=self._recording)

    def _demuxed(self) -> Iterator[Packet]:
        assert self._demuxer is not None
        # A gap in timestamps is lost media only if about that much time has really passed.
        timeline: Timeline[Coded] = Timeline(
            self.has_picture, lambda: ORDINARY_STEP_S + self.clock.lag_s()
        )
        return place(self._demuxer.stamps(), timeline)

    def _connect(self, url: str) -> InputContainer | None:
        options, scheme = self._options, urlsplit(url).scheme
        if scheme == "udp":
            return open_udp(url, options)
        if scheme in ("rtp", "srt"):
            self._bytes = (open_rtp if scheme == "rtp" else open_srt)(url, options, self._resources)
            return open_bytes(self._bytes, "mpegts")
        if scheme in ("http", "https"):
            return self._connect_web(url)
        return open_session(url, options)

    def _connect_web(self, url: str) -> InputContainer | None:
        client = WebClient(url, self._options)
        response = self._resources.enter_context(client.open(url))
        # Servers that cannot stream without a length state an absurd one.
        self._recording = response.length is not None and response.length < 2**31 - 1
        head = response.read(16)
        if b"#EXTM3U" in head:
            body = head + read_body(response, MAX_PLAYLIST_BYTES)
            response.close()
            self.hls = HlsFeed(client, response.url, body, self._options, self.clock)
            client.timeout_s = max(self._options.read_timeout_s, self.hls.target_s)
            return None
        if self._recording and self._options.live_only:
            raise SourceError("it is a file, not a live stream", finished=True)
        self._bytes = ByteStream(lambda: response.read1(1 << 16), head)
        return open_bytes(self._bytes)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            self.close()
            cause = (self._bytes and self._bytes.error) or error
            finished = isinstance(cause, SourceError) and cause.finished
            raise SourceError(f"{self._name}: {_explain(cause)}", finished) from None


def _explain(error: BaseException) -> str:
    """In our own words: what libraries and servers say may repeat the URL or a header."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, urllib.error.HTTPError):
        phrase = next((status.phrase for status in HTTPStatus if status == error.code), "")
        return f"the server answered {error.code} {phrase}".strip()
    if isinstance(error, urllib.error.URLError) and isinstance(error.reason, BaseException):
        return _explain(error.reason)
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the TLS certificate is not trusted: {error.verify_message}"
    if isinstance(error, TimeoutError | av.error.ExitError):
        return _NO_DATA
    if isinstance(error, av.error.InvalidDataError | av.error.ArgumentError):
        return "no answer, or not media in a supported format"
    if isinstance(error, av.FFmpegError) and error.errno == errno.EIO:
        return "the connection failed or was closed; check the address, credentials and certificate"
    if isinstance(error, OSError | av.FFmpegError) and error.strerror:
        return error.strerror
    return f"the server's answer is broken or incomplete ({type(error).__name__})"
