"""Chooses one picture track and one sound track, always from the same programme."""

from __future__ import annotations

import re
from dataclasses import dataclass

import av
import av.logging
from av.container import InputContainer
from av.stream import Disposition, Stream

from cbcdmon.errors import InputError
from cbcdmon.media.options import Selection

_NOT_THE_MAIN_SOUND = Disposition.visual_impaired | Disposition.comment | Disposition.descriptions


@dataclass(frozen=True, slots=True)
class Programme:
    number: int | None  # None where the container has no programmes.
    service: str | None
    streams: tuple[Stream, ...]


@dataclass(frozen=True, slots=True)
class Tracks:
    picture: av.VideoStream | None
    sound: av.AudioStream | None

    @property
    def streams(self) -> list[Stream]:
        return [stream for stream in (self.picture, self.sound) if stream is not None]


def printable(text: str) -> str:
    """A broadcaster's text must not be able to steer a terminal or forge a line of a log."""
    return "".join(character for character in text if character.isprintable())


def list_programmes(container: InputContainer) -> list[Programme]:
    """PyAV has no interface to programmes, so they are read from FFmpeg's listing."""
    whole = [Programme(None, None, tuple(container.streams))]
    if container.format.name != "mpegts":
        return whole
    level = av.logging.get_level()
    av.logging.set_level(av.logging.INFO)
    try:
        listing = container.dumps_format()  # type: ignore[attr-defined]
    finally:
        av.logging.set_level(level)
    programmes = []
    for section in re.split(r"^  (?=Program \d|No Program)", listing, flags=re.MULTILINE):
        if number := re.match(r"Program (\d+)", section):
            service = re.search(r"^ +service_name *: (.*)$", section, re.MULTILINE)
            name = printable(service[1].strip()) if service else None
            indexes = re.findall(r"^ +Stream #\d+:(\d+)", section, re.MULTILINE)
            streams = tuple(container.streams[int(index)] for index in indexes)
            programmes.append(Programme(int(number[1]), name, streams))
    return programmes or whole


def choose_tracks(container: InputContainer, selection: Selection) -> Tracks:
    """Raises InputError, listing what there is, if the selection fits nothing."""
    programmes = list_programmes(container)
    wanted = [programme for programme in programmes if _is_selected(programme, selection)]
    if not wanted:
        held = ", ".join(map(_describe, programmes))
        raise InputError(f"no programme has {selection.describe()}; it holds {held}")
    choices = [_tracks_of(programme, selection) for programme in wanted]
    best = max(choices, key=lambda tracks: any(map(has_data, tracks.streams)))
    if not best.streams:
        raise InputError("it holds no picture or sound that can be decoded")
    return best


def awaits_service_names(container: InputContainer) -> bool:
    return any(p.number is not None and p.service is None for p in list_programmes(container))


def _describe(programme: Programme) -> str:
    pids = " ".join(str(stream.id) for stream in programme.streams)
    if programme.number is None:
        return "no programmes"
    return f"programme {programme.number} ({programme.service or 'unnamed'}; PIDs {pids})"


def _is_selected(programme: Programme, selection: Selection) -> bool:
    service = selection.service
    return (
        selection.programme in (None, programme.number)
        and (service is None or service.casefold() == (programme.service or "").casefold())
        and set(selection.pids) <= {stream.id for stream in programme.streams}
    )


def has_data(stream: Stream) -> bool:
    """False for a PID that is empty or scrambled, or whose first keyframe is yet to come."""
    if isinstance(stream, av.AudioStream):
        return stream.codec_context.sample_rate > 0
    return isinstance(stream, av.VideoStream) and stream.codec_context.width > 0


def _tracks_of(programme: Programme, selection: Selection) -> Tracks:
    decodable = [stream for stream in programme.streams if stream.codec_context is not None]
    pictures = [
        stream
        for stream in decodable
        if isinstance(stream, av.VideoStream) and not stream.disposition & Disposition.attached_pic
    ]
    sounds = [stream for stream in decodable if isinstance(stream, av.AudioStream)]
    if sounds and selection.language:
        spoken = [s for s in sounds if selection.language.lower() in _languages(s)]
        if not spoken:
            raise no_such_language(selection.language, [sound.language for sound in sounds])
        sounds = spoken

    def rank(stream: Stream) -> tuple[bool, ...]:
        return (
            stream.id in selection.pids,
            has_data(stream),
            not stream.disposition & _NOT_THE_MAIN_SOUND,
            bool(stream.disposition & Disposition.default),
        )

    return Tracks(max(pictures, key=rank, default=None), max(sounds, key=rank, default=None))


def no_such_language(wanted: str, held: list[str | None]) -> InputError:
    labels = ", ".join(printable(language or "unlabelled") for language in held)
    return InputError(f"no sound is in the language {wanted!r}; it holds {labels}")


def _languages(stream: Stream) -> list[str]:
    return (stream.language or "").lower().split(",")
