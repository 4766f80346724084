"""Reads HLS segments onto the timeline, joining a separate sound rendition to the picture."""

from __future__ import annotations

import contextlib
import heapq
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import av

from cbcdmon.errors import InputError
from cbcdmon.media.clock import StreamClock
from cbcdmon.media.contents import Contents, list_contents
from cbcdmon.media.demux import Coded, Demuxer, to_packet
from cbcdmon.media.feeds.playlists import Rendition, Segment, choose_variant, list_variants, parse
from cbcdmon.media.feeds.streams import open_bytes
from cbcdmon.media.feeds.web import WebClient
from cbcdmon.media.options import Selection, SourceOptions
from cbcdmon.media.packets import TICKS_PER_S, Codec, Packet
from cbcdmon.media.timeline import LONGEST_HOLE_S, WRAP_S, Stamp, Timeline
from cbcdmon.media.urls import SourceError

# Bare sound segments state their first timestamp in an ID3 tag (RFC 8216, 3.4).
_PACKED_TIMESTAMP = re.compile(
    rb"ID3.{0,4096}?com\.apple\.streaming\.transportStreamTimestamp\0(.{8})", re.DOTALL
)
_MAX_BAD_SEGMENTS = 3
# Renditions further apart than this do not share a clock.
_COMPARABLE_S = 60.0


@dataclass(slots=True)
class _Part:
    """A segment's packets. `start_s` is a source time."""

    segment: Segment
    stamps: list[Stamp[Coded]]
    first: Stamp[Coded]  # What the segment's date refers to.
    start_s: float

    def seconds_past(self, other: _Part) -> float:
        """How far this part's end lies after the other's."""
        ends_s = [part.start_s + part.segment.duration_s for part in (self, other)]
        return math.remainder(ends_s[0] - ends_s[1], WRAP_S)


class _PartReader:
    """Each segment is opened alone, so PIDs and codecs are free to change between them."""

    def __init__(self, rendition: Rendition, selection: Selection) -> None:
        self.rendition, self._selection = rendition, selection
        self.contents: Contents | None = None
        self._codecs: dict[str, Codec] = {}

    def read(self) -> _Part | None:
        lost_s = 0.0
        for _ in range(_MAX_BAD_SEGMENTS):
            if (segment := self.rendition.next_segment()) is None:
                return None
            segment = replace(segment, skipped_s=segment.skipped_s + lost_s)
            if stamps := self._demux(segment.media):
                leading = [stamp for stamp in stamps if stamp.picture] or stamps
                start_s = _source_s(leading[0])
                first = min(leading[:8], key=lambda stamp: stamp.present_s or 0.0)
                return _Part(replace(segment, media=b""), stamps, first, start_s)
            lost_s = segment.skipped_s + segment.duration_s
        raise InputError("its segments are not media, or not in a supported format")

    def _demux(self, media: bytes) -> list[Stamp[Coded]]:
        stamps: list[Stamp[Coded]] = []
        with contextlib.suppress(av.FFmpegError), open_bytes(io.BytesIO(media)) as container:
            demuxer = Demuxer(container, self._selection, self._codecs)
            if self.contents is None:
                demuxer.await_service_names()
                self.contents = list_contents(container, demuxer.tracks)
            for stamp in demuxer.stamps():
                stamps.append(stamp)
        if packed := _PACKED_TIMESTAMP.match(media):
            for stamp in stamps:
                start_s = _source_s(stamp) + int.from_bytes(packed[1]) / TICKS_PER_S
                stamp.decode_s = stamp.present_s = start_s
        return stamps


def _source_s(stamp: Stamp[Coded]) -> float:
    return (stamp.present_s if stamp.decode_s is None else stamp.decode_s) or 0.0


class HlsFeed:
    """Downloads one variant, and one sound rendition if the variant has its sound apart."""

    def __init__(
        self, client: WebClient, url: str, body: bytes, options: SourceOptions, clock: StreamClock
    ) -> None:
        selection = options.selection
        self.variants = list_variants(parse(body), url, selection.language)
        self.variant = choose_variant(self.variants) if self.variants else None
        self._sound: _PartReader | None = None
        if self.variant:
            url = self.variant.url
            if b"TYPE=AUDIO" in body:  # The master playlist has settled the language.
                selection = replace(selection, language=None)
        self._main = _PartReader(Rendition(client, url, options), selection)
        if self.variant and self.variant.sound_url:
            rendition = Rendition(client, self.variant.sound_url, options)
            self._sound = _PartReader(rendition, Selection())
        self._clock = clock
        self.target_s = self._main.rendition.target_s
        if options.live_only:  # Or each retry would replay the end of a frozen playlist.
            self._main.rendition.await_segments(2)
        self._first = self._main.read()
        if self._first is None or self._main.contents is None:
            raise InputError("the playlist has no segments")
        self._next_sound = self._sound.read() if self._sound else None
        self._last_sound: _Part | None = None
        self._sound_waits = 0
        self.contents = replace(self._main.contents, format="hls")
        if self._sound and self._sound.contents:
            self.contents = self.contents.with_sound(self._sound.contents)

    def packets(self) -> Iterator[Packet]:
        skipped_s = 0.0
        timeline: Timeline[Coded] = Timeline(
            self.contents.has_picture, lambda: LONGEST_HOLE_S + skipped_s
        )
        part, self._first = self._first, None
        while part:
            segment, skipped_s = part.segment, part.segment.skipped_s
            self._clock.burst_s = self._main.rendition.target_s
            placed = []
            if segment.discontinuity and self._last_sound:
                for stamp in self._sound_before_splice():
                    placed += timeline.feed(stamp)
            if segment.discontinuity:
                placed += timeline.splice()
            for stamp in self._interleave(part):
                placed += timeline.feed(stamp)
            if segment.utc and any(stamp is part.first for stamp in placed):
                self._clock.date(part.first.present_s or 0.0, segment.utc)
            yield from map(to_packet, placed)
            part = self._main.read()
        yield from map(to_packet, timeline.flush())
        raise SourceError("the playlist has ended", finished=True)

    def _peek_sound(self) -> _Part | None:
        if self._next_sound is None and self._sound:
            self._next_sound = self._sound.read()
        return self._next_sound

    def _take_sound(self) -> list[Stamp[Coded]]:
        self._last_sound, self._next_sound = self._next_sound, None
        return [s for s in self._last_sound.stamps if not s.picture] if self._last_sound else []

    def _sound_before_splice(self) -> list[Stamp[Coded]]:
        sound = self._peek_sound()
        return self._take_sound() if sound and not sound.segment.discontinuity else []

    def _interleave(self, part: _Part) -> list[Stamp[Coded]]:
        """The part, with the sound segments that lie mostly before its end."""
        if self._sound is None:
            return part.stamps
        sounds: list[Stamp[Coded]] = []
        if part.segment.discontinuity:
            self._last_sound = None
        while self._sound_is_due(part, taken=bool(sounds)) and (sound := self._peek_sound()):
            if sound.segment.discontinuity and self._last_sound and not self._sound_waits:
                self._sound_waits = 1  # It belongs after the picture's discontinuity.
                break
            self._sound_waits = 0
            sounds += self._take_sound()
        pictures = [stamp for stamp in part.stamps if stamp.picture]
        return list(heapq.merge(pictures, sounds, key=_source_s))

    def _sound_is_due(self, part: _Part, taken: bool) -> bool:
        if self._last_sound is None:
            return True
        behind_s = part.seconds_past(self._last_sound)
        if abs(behind_s) > _COMPARABLE_S + part.segment.skipped_s:
            return not taken
        return behind_s > self._last_sound.segment.duration_s / 2
