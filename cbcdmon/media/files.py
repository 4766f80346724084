"""Local media files."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Self

import av
from av.container import InputContainer
from av.stream import Stream

from cbcdmon.errors import InputError
from cbcdmon.media.demux import DEMUX_OPTIONS, Coded, Demuxer, place
from cbcdmon.media.options import Selection
from cbcdmon.media.packets import Packet
from cbcdmon.media.timeline import LONGEST_HOLE_S, Stamp, Timeline
from cbcdmon.media.truncation import truncation

__all__ = ["MediaFile", "Selection"]

# No playlists or scripts: an uploaded file must not be able to name other files or hosts.
FORMATS = (
    "mpegts,mpeg,mov,matroska,mxf,avi,flv,asf,ogg,nut,dv,gxf,ivf,yuv4mpegpipe,h264,hevc,mpegvideo,"
    "wav,w64,aiff,caf,au,flac,mp3,aac,loas,ac3,eac3,wv,amr"
)
# Their timestamps may jump.
_BROADCAST_FORMATS = ("mpegts", "mpeg")
# Elsewhere a gap is a still picture or a pause, unless it is absurd.
_LONGEST_PAUSE_S = 600.0
# These state their duration, but not their size.
_FORMATS_THAT_STATE_LENGTH = ("mxf", "flv", "flac")


def _start_s(stream: Stream) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


class MediaFile:
    """Raises InputError, with the path and the cause, for a file that cannot be read."""

    def __init__(self, path: str | os.PathLike[str], selection: Selection | None = None) -> None:
        self.path = Path(path)
        container = self._container = self._open()
        self.damage = truncation(self.path)
        try:
            self.demuxer = Demuxer(container, selection or Selection())
        except InputError as error:
            self.close()
            raise self._error(str(error)) from None
        self.has_picture = self.demuxer.tracks.picture is not None
        self.has_sound = self.demuxer.tracks.sound is not None
        duration = self._container.duration
        self.seconds = duration / av.time_base if duration and duration > 0 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._container.close()

    def packets(self) -> Iterator[Packet]:
        """Everything that can be read. Afterwards `damage` says if that was not the whole."""
        broadcast = self._container.format.name in _BROADCAST_FORMATS
        hole_s = LONGEST_HOLE_S if broadcast else _LONGEST_PAUSE_S
        stamps = self._stamps()
        if (first := next(stamps, None)) is None:
            raise self._error(self.damage or "it holds no frame: it is truncated or scrambled")
        timeline: Timeline[Coded] = Timeline(
            self.has_picture, lambda: hole_s, self._priming_s(first)
        )
        # Stream time starts at the first picture, which may come well after the file's zero.
        end_s, starts_s = 0.0, _start_s(self.demuxer.tracks.streams[0])
        for packet in place(chain([first], stamps), timeline):
            if packet.stream_s > end_s:
                end_s = packet.stream_s + packet.duration_s
            yield packet
        self.damage = self.damage or self._shortfall(starts_s + end_s)

    def _stamps(self) -> Iterator[Stamp[Coded]]:
        try:
            yield from self.demuxer.stamps()
        except av.FFmpegError as error:
            stopped = f"truncated or damaged: reading stopped early ({error.strerror})"
            self.damage = self.damage or stopped

    def _priming_s(self, first: Stamp[Coded]) -> float:
        sound = self.demuxer.tracks.sound
        if self.has_picture or not sound or first.present_s is None:
            return 0.0
        priming_s = _start_s(sound) - first.present_s
        return priming_s if 0 < priming_s < 1 else 0.0

    def _shortfall(self, end_s: float) -> str | None:
        if not self._container.format.name.startswith(_FORMATS_THAT_STATE_LENGTH):
            return None
        stated_s = self.seconds
        if stated_s is not None and end_s < stated_s - 1:
            return f"truncated: it ends after {end_s:.1f} s of the {stated_s:.1f} s that it states"
        return None

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}")

    def _open(self) -> InputContainer:
        try:
            status = self.path.stat()
            if stat.S_ISDIR(status.st_mode):
                raise self._error("it is a folder, not a file")
            if stat.S_ISREG(status.st_mode) and not status.st_size:
                raise self._error("the file is empty")
            options = {**DEMUX_OPTIONS, "protocol_whitelist": "file", "format_whitelist": FORMATS}
            return av.open(f"file:{self.path}", options=options, metadata_errors="replace")
        except FileNotFoundError:
            raise self._error("no such file") from None
        except PermissionError:
            raise self._error("permission denied") from None
        except av.FFmpegError:
            raise self._error(self._why_unreadable()) from None
        except OSError as error:
            raise self._error(str(error.strerror)) from None

    def _why_unreadable(self) -> str:
        head = b""
        if self.path.is_file():  # A pipe cannot be read twice.
            with self.path.open("rb") as file:
                head = file.read(12)
        if head[4:8] == b"ftyp":
            return "truncated or damaged: the MP4 file has no readable index"
        if head.startswith((b"\x1a\x45\xdf\xa3", b"RIFF", b"OggS", b"fLaC", b"FLV")):
            return "truncated or damaged: its header is incomplete"
        return "not a media file, or not in a supported format"
