"""Opens containers on bytes that another part of the program fetches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, BinaryIO, cast

import av
from av.container import InputContainer

from cbcdmon.media.demux import DEMUX_OPTIONS

# No playlist or script formats, and no protocols: the bytes cannot name a file or a host.
_OPTIONS = {
    **DEMUX_OPTIONS,
    "format_whitelist": "mpegts,mpeg,flv,live_flv,mov,matroska,ogg,aac,loas,mp3,ac3,eac3,flac,wav",
    "protocol_whitelist": "none",
}


class ByteStream:
    """A file for PyAV over `fetch`, which returns some bytes, or none at the end.

    A failure ends the file and is kept in `error`, since it cannot cross FFmpeg's frames.
    """

    def __init__(self, fetch: Callable[[], bytes], head: bytes = b"") -> None:
        self.error: Exception | None = None
        self._fetch, self._pending = fetch, head
        self._ended = False

    def read(self, size: int) -> bytes:
        if not self._pending and not self._ended:
            try:
                self._pending = self._fetch()
            except Exception as error:
                self.error = error
            self._ended = not self._pending  # FFmpeg reads again after the end.
        chunk, self._pending = self._pending[:size], self._pending[size:]
        return chunk


def open_bytes(file: ByteStream | BinaryIO, container_format: str | None = None) -> InputContainer:
    container: InputContainer = av.open(
        cast("Any", file), "r", container_format, options=_OPTIONS, metadata_errors="replace"
    )
    return container
