"""Copies compressed packets into a file that is playable even if the writer is killed."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import av
from av.container import OutputContainer
from av.stream import Stream

from cbcdmon.daemon.evidence.store import Link, link_to
from cbcdmon.media.packets import TICKS_PER_S, TIME_BASE, Codec, Packet

BROWSER_CODECS = {"h264", "aac", "mp3", "opus"}
MP4_CODECS = BROWSER_CODECS | {"hevc", "ac3", "eac3"}
TS_CODECS = MP4_CODECS | {"mpeg1video", "mpeg2video", "mp2", "aac_latm", "s302m", "vvc"}
# A fragmented MP4 needs no index at its end, so it can be hashed as it is written.
MP4_OPTIONS = {"movflags": "delay_moov+default_base_moof", "frag_duration": "1000000"}
# Packets are written in batches this long. Raising it loses more of a clip to a crash.
BATCH_S = 1.0


class _HashedFile:
    def __init__(self, path: Path, reserve: Callable[[int], None]) -> None:
        self.hash = hashlib.sha256()
        self._path, self._reserve = path, reserve
        self._pending: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._pending.append(data)
        return len(data)

    def commit(self) -> None:
        """Disk errors are raised here, not inside FFmpeg."""
        chunks, self._pending = self._pending, []
        if chunks:
            self._reserve(sum(map(len, chunks)))
            with self._path.open("ab") as file:
                file.writelines(chunks)
            for chunk in chunks:
                self.hash.update(chunk)


class Clip:
    """Holds `packets`, and those appended, until a batch is due: starting a clip costs nothing."""

    def __init__(
        self, folder: Path, packets: Sequence[Packet], reserve: Callable[[int], None]
    ) -> None:
        self._codecs = {packet.track: packet.codec for packet in packets}
        names = {_name(codec) for codec in self._codecs.values()}
        suffix = "mp4" if names <= MP4_CODECS else "ts" if names <= TS_CODECS else "mkv"
        self.path = folder / f"clip.{suffix}"
        keys = (packet for packet in packets if packet.track == "picture" and packet.key)
        self.start_s = self.end_s = next(keys, packets[0]).stream_s
        self._browser_playable = names <= BROWSER_CODECS
        self._file = _HashedFile(self.path, reserve)
        self._pending = list(packets)
        self._due_s = packets[-1].stream_s + BATCH_S
        self._container: OutputContainer | None = None
        self._streams: dict[str, Stream] = {}
        self._unwrap_aac: av.BitStreamFilterContext | None = None
        self._last_dts = dict.fromkeys(self._codecs, -(1 << 62))
        self._failed = False

    def append(self, packet: Packet) -> None:
        self._pending.append(packet)
        if packet.stream_s >= self._due_s:
            self._due_s = packet.stream_s + BATCH_S
            self._write_pending()

    def close(self) -> Link | None:
        """After a failed write, the clip is whatever reached the disk."""
        sha256 = None
        with suppress(OSError, ValueError, av.FFmpegError):
            try:
                if not self._failed:
                    self._write_pending()
            finally:
                if self._container:
                    self._container.close()
            if not self._failed:
                self._file.commit()
                sha256 = self._file.hash.hexdigest()
        if not self.path.exists():
            return None
        return link_to(self.path, sha256) | {
            "stream_start": round(self.start_s, 3),
            "stream_end": round(self.end_s, 3),
            "browser_playable": self._browser_playable,
        }

    def _write_pending(self) -> None:
        self._failed = True
        container = self._container or self._open()
        origin, end_s = round(self.start_s * TICKS_PER_S), self.end_s
        packets, self._pending = self._pending, []
        for packet in packets:
            source, track = packet.data, packet.track
            dts = (source.dts or 0) - origin
            # An open GOP's leading pictures cannot be decoded, nor a track that changed codec.
            codec = self._codecs.get(track)
            if not codec or codec.name != packet.codec.name or packet.stream_s < self.start_s:
                continue
            if dts <= self._last_dts[track]:
                continue
            data: av.Packet[Any] = av.Packet(cast(bytes, source))  # Shares the bytes.
            data.stream = self._streams[track]
            data.time_base = TIME_BASE
            data.dts = self._last_dts[track] = dts
            data.pts = max((source.pts or 0) - origin, dts)
            data.duration = source.duration
            data.is_keyframe = packet.key
            try:
                unwrap = self._unwrap_aac if track == "sound" else None
                container.mux(unwrap.filter(data) if unwrap else data)
            except av.FFmpegError:
                continue  # Damaged in transmission.
            end_s = max(end_s, packet.stream_s + packet.duration_s)
        self._file.commit()
        self.end_s, self._failed = end_s, False

    def _open(self) -> OutputContainer:
        name = {".mp4": "mp4", ".ts": "mpegts", ".mkv": "matroska"}[self.path.suffix]
        options = MP4_OPTIONS if name == "mp4" else {}
        file = cast(io.BufferedWriter, self._file)
        self._container = av.open(file, "w", name, container_options=options, buffer_size=1 << 18)
        for track in sorted(self._codecs):
            packets = [packet for packet in self._pending if packet.track == track]
            self._codecs[track] = codec = _measured(packets)
            self._streams[track] = stream = _add_stream(self._container, codec)
            if name == "mp4" and _name(codec) == "aac" and bytes(packets[0].data)[:1] == b"\xff":
                # FFmpeg removes a transport stream's ADTS headers itself only when unfragmented.
                self._unwrap_aac = av.BitStreamFilterContext("aac_adtstoasc", stream)
        return self._container


def _name(codec: Codec) -> str:
    """A codec's name, where `codec.name` is its decoder's, such as mp3float."""
    return av.Codec(codec.name, "r").canonical_name


def _measured(packets: Sequence[Packet]) -> Codec:
    """A stream joined mid-GOP is described before its size or sample rate is known."""
    codec = packets[-1].codec
    if codec.width or (codec.sample_rate and codec.layout):
        return codec
    decoder = cast("av.VideoCodecContext", av.CodecContext.create(codec.name, "r"))
    decoder.thread_count, decoder.extradata = 1, codec.extradata
    for packet in packets:
        with suppress(av.FFmpegError):
            for frame in decoder.decode(packet.data):
                if isinstance(frame, av.AudioFrame):
                    return replace(codec, sample_rate=frame.sample_rate, layout=frame.layout.name)
                return replace(codec, width=frame.width, height=frame.height)
    return codec


def _add_stream(container: OutputContainer, codec: Codec) -> Stream:
    name = _name(codec)
    if container.format.name == "mpegts" or (codec.width and not codec.extradata):
        # The packets describe themselves.
        if codec.width:
            return container.add_mux_stream(name, width=codec.width, height=codec.height)
        return container.add_mux_stream(name, codec.sample_rate)
    # Only a stream made from a template takes extradata without starting an encoder. The
    # source's own streams cannot serve, as its connection may have closed.
    with av.open(io.BytesIO(), "w", container.format.name) as scratch:
        stream = container.add_stream_from_template(scratch.add_stream(name), opaque=True)
    stream.codec_context.extradata = codec.extradata
    stream.time_base = TIME_BASE
    if isinstance(stream, av.VideoStream):
        stream.width, stream.height = codec.width, codec.height
        if codec.sample_aspect:
            stream.codec_context.sample_aspect_ratio = codec.sample_aspect
        if codec.rotation:
            stream.set_display_rotation(codec.rotation)
    elif isinstance(stream, av.AudioStream):
        stream.codec_context.sample_rate = codec.sample_rate
        stream.codec_context.layout = av.AudioLayout(codec.layout or "stereo")
    return cast(Stream, stream)
