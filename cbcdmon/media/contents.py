"""What a source holds, as plain values that outlive its container."""

from __future__ import annotations

from dataclasses import dataclass, replace

import av
from av.container import InputContainer
from av.stream import Stream

from cbcdmon.media.selection import Tracks, has_data, list_programmes, printable


@dataclass(frozen=True, slots=True)
class TrackInfo:
    programme: int | None
    service: str | None
    pid: int | None
    kind: str  # picture, sound, subtitle, data...
    codec: str | None
    detail: str
    language: str | None
    selected: bool


@dataclass(frozen=True, slots=True)
class Contents:
    format: str
    tracks: tuple[TrackInfo, ...]

    @property
    def has_picture(self) -> bool:
        return any(track.selected and track.kind == "picture" for track in self.tracks)

    @property
    def has_sound(self) -> bool:
        return any(track.selected and track.kind == "sound" for track in self.tracks)

    def with_sound(self, other: Contents) -> Contents:
        """The sound comes from another container instead."""
        own = [replace(t, selected=t.selected and t.kind != "sound") for t in self.tracks]
        return replace(self, tracks=(*own, *(t for t in other.tracks if t.kind == "sound")))


def list_contents(container: InputContainer, tracks: Tracks) -> Contents:
    selected = {stream.index for stream in tracks.streams}
    return Contents(
        container.format.name.partition(",")[0],
        tuple(
            TrackInfo(
                programme.number,
                programme.service,
                None if programme.number is None else stream.id,
                {"video": "picture", "audio": "sound"}.get(stream.type, stream.type),
                _codec_name(stream),
                _detail(stream),
                stream.language and printable(stream.language),
                stream.index in selected,
            )
            for programme in list_programmes(container)
            for stream in programme.streams
        ),
    )


def _codec_name(stream: Stream) -> str | None:
    if stream.codec_context is None:
        return getattr(stream, "name", None)
    return stream.codec_context.codec.canonical_name


def _detail(stream: Stream) -> str:
    if stream.codec_context is None or not isinstance(stream, av.VideoStream | av.AudioStream):
        return ""
    if not has_data(stream):
        waiting = ", or no keyframe yet" if stream.type == "video" else ""
        return f"empty or scrambled{waiting}"
    if isinstance(stream, av.AudioStream):
        return f"{stream.codec_context.sample_rate} Hz {stream.codec_context.layout.name}"
    picture, rate = stream.codec_context, stream.average_rate or stream.codec_context.framerate
    size = f"{picture.width}x{picture.height}"
    return f"{size}, {float(rate):.4g} fps" if rate else size
