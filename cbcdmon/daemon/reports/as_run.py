"""Gathers the journal's detections into airings, and marks how much of the reference each shows."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from pydantic_core import from_json

from cbcdmon.daemon.reports.coverage import Span, blind_periods, seconds_within, union
from cbcdmon.daemon.reports.window import Window
from cbcdmon.events import INTERRUPTIONS, Event

COMPLETE, CLIPPED, EDITED, ON_AIR = "complete", "clipped", "edited", "on air"
# A copy of a live feed, which has no whole to be compared with.
LIVE = "live copy"

# An airing is complete if no more than this is missing from its ends: about twice the error of
# an edge. Long references may lack a share (leaders, fades), and very short ones less.
MISSING_S = 1.0
LONG_MISSING_SHARE = 0.01
SHORT_MISSING_SHARE = 0.2
# A jump within the reference that is longer than this is an edit.
JUMP_S = 1.0
# Parts of an edited airing follow one another within this.
BACK_TO_BACK_S = 3.0
# Detections are read a stretch at a time, which bounds memory, with a margin for edits.
STRETCH_S = 3 * 3600.0
MARGIN_S = 300.0
# How far from a stretch its airings' blind time is looked for.
DAY_S = 86_400.0


class Part(NamedTuple):
    """One detection, with its times in Unix seconds."""

    start: float
    end: float
    airing: str
    is_open: bool
    event: Event


class Airing(NamedTuple):
    """`event` is that of its longest part. `blind_s` is how much of its due time was unwatched."""

    id: str
    stream: str
    reference: str
    start: float
    end: float
    reference_start: float
    reference_end: float
    coverage: float
    status: str
    blind_s: float
    tracks: tuple[str, ...]
    event: Event
    parts: Sequence[Part]

    @property
    def cut_by_blindness(self) -> bool:
        """Whether what seems to be missing may have aired unseen."""
        seconds = self.event["reference_seconds"]
        unexplained_s = (1 - self.coverage) * seconds - self.blind_s
        return self.status == CLIPPED and self.blind_s > 0 and unexplained_s <= BACK_TO_BACK_S


def airings(database: sqlite3.Connection, window: Window) -> Iterator[Airing]:
    """Those that start in the window, in order."""
    while (start := _next_start(database, window)) is not None:
        stretch = replace(window, start=start, end=min(start + STRETCH_S, window.end))
        yield from _airings_in(database, stretch)
        window = replace(window, start=stretch.end)


def _next_start(database: sqlite3.Connection, window: Window) -> float | None:
    conditions, values = window.conditions()
    query = f"SELECT started_at FROM detections WHERE {conditions} ORDER BY started_at LIMIT 1"
    row = database.execute(query, values).fetchone()
    return row[0] if row else None


def _airings_in(database: sqlite3.Connection, window: Window) -> list[Airing]:
    wide = _widened(window, MARGIN_S)
    tied = _read(database, *wide.conditions())
    # An edited film reaches further than the margin, and must be joined alike from either side.
    firsts = (parts[0].event for parts in tied.values())
    films = {(e["stream"], e["reference"], e["reference_seconds"]) for e in firsts if _is_film(e)}
    for stream, reference, seconds in films:
        film = _widened(replace(window, stream=stream, reference=reference), 2 * seconds)
        tied |= _read(database, *film.conditions())
    for airing, parts in list(tied.items()):
        if len(parts) > 1 or _is_film(parts[0].event) or _is_live(parts[0].event):
            tied |= _read(database, "airing = :airing", {"airing": airing})
    groups = _join_edits(tied.values())

    @cache
    def blind(stream: str) -> list[Span]:
        periods = blind_periods(database, stream, wide.start - DAY_S, wide.end + DAY_S)
        return [(period.start, period.end) for period in periods]

    found = (
        _describe(parts, blind(parts[0].event["stream"]))
        for parts in groups
        if window.start <= parts[0].start < window.end
    )
    return [airing for airing in found if window.reference in (None, "", airing.reference)]


def _widened(window: Window, margin_s: float) -> Window:
    return replace(window, start=window.start - margin_s, end=window.end + margin_s)


def _is_live(event: Event) -> bool:
    return "delay_seconds" in event


def _is_film(event: Event) -> bool:
    return event["reference_seconds"] > MARGIN_S / 2 and not _is_live(event)


def _read(
    database: sqlite3.Connection, conditions: str, values: dict[str, object]
) -> dict[str, list[Part]]:
    """Detections by airing, each airing's in order."""
    tied = defaultdict(list)
    for start, end, airing, is_open, text in database.execute(
        "SELECT started_at, ended_at, airing, open, event FROM detections"
        f" WHERE {conditions} ORDER BY started_at, detection",
        values,
    ):
        tied[airing].append(Part(start, end, airing, is_open, _parse(text)))
    return tied


def _parse(text: str) -> Event:
    """Without the score history, which is most of an event and is in no report."""
    head, _, history = text.partition(',"score_history":[[')
    event: Event = from_json(head + history.partition("]]")[2], cache_strings="keys")
    return event


def _order(part: Part) -> tuple[float, str]:
    return part.start, part.event["detection"]


def _join_edits(groups: Iterable[list[Part]]) -> list[list[Part]]:
    """An edit is followed at once by another part of the reference; a repeat is not."""
    joined: list[list[Part]] = []
    newest: dict[tuple[str, str], list[Part]] = {}
    for parts in sorted(groups, key=lambda parts: _order(parts[0])):
        key = parts[0].event["stream"], parts[0].event["reference"]
        earlier = newest.get(key)
        if earlier and abs(parts[0].start - earlier[-1].end) <= BACK_TO_BACK_S:
            shown = union(map(_shown, earlier))
            if all(seconds_within(shown, *_shown(part)) <= JUMP_S for part in parts):
                earlier += parts
                continue
        joined.append(parts)
        newest[key] = parts
    return joined


def _shown(part: Part) -> Span:
    return part.event["reference_start"], part.event["reference_end"]


def _describe(parts: list[Part], blind: Sequence[Span]) -> Airing:
    event, start, end = parts[0].event, parts[0].start, parts[0].end
    shown, coverage, tracks = [_shown(parts[0])], event["coverage"], event["alterations"]["tracks"]
    if len(parts) > 1:
        event = max(parts, key=lambda part: part.end - part.start).event
        end, shown = max(part.end for part in parts), union(map(_shown, parts)) or shown
        coverage = min(sum(b - a for a, b in shown) / event["reference_seconds"], 1.0)
        tracks = sorted({track for part in parts for track in part.event["alterations"]["tracks"]})
    head_s, tail_s = shown[0][0], max(event["reference_seconds"] - shown[-1][1], 0)
    if _is_live(event):
        head_s = tail_s = 0
    return Airing(
        id=parts[0].airing,
        stream=event["stream"],
        reference=event["reference"],
        start=start,
        end=end,
        reference_start=shown[0][0],
        reference_end=shown[-1][1],
        coverage=coverage,
        status=_status(
            parts, event, min(head_s + tail_s, (1 - coverage) * event["reference_seconds"]), tracks
        ),
        blind_s=seconds_within(blind, start - head_s, end + tail_s) if blind else 0.0,
        tracks=tuple(tracks),
        event=event,
        parts=parts,
    )


def _status(parts: Sequence[Part], event: Event, missing_s: float, tracks: Sequence[str]) -> str:
    seconds = event["reference_seconds"]
    if parts[-1].is_open:
        return ON_AIR
    if _is_live(event):
        return LIVE
    if len(parts) > 1 and any(_is_edit(*pair) for pair in pairwise(parts)):
        return EDITED
    if missing_s > min(max(MISSING_S, seconds * LONG_MISSING_SHARE), seconds * SHORT_MISSING_SHARE):
        return CLIPPED
    if len(tracks) == 1 and len(event.get("reference_tracks") or tracks) > 1:
        return f"{tracks[0]} alone"
    return COMPLETE


def _is_edit(earlier: Part, later: Part) -> bool:
    """Whether the alignment jumps. A new connection or node has its own clock, and proves none."""
    before, after = earlier.event, later.event
    if before.get("reason") in INTERRUPTIONS or before.get("epoch") != after.get("epoch"):
        return False
    skipped_s: float = after["reference_start"] - before["reference_end"]
    return abs(skipped_s - (later.start - earlier.end)) > JUMP_S
