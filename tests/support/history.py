"""Writes a past into a journal, through the daemon's own event and journal code."""

from contextlib import closing
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from cbcdmon import events
from cbcdmon.daemon.journal import Journal, Watched
from cbcdmon.findings import Alterations, Finding
from cbcdmon.library.record import Content, Record
from cbcdmon.library.store import Library

DAY = "2025-01-15"
_connections = count()


def at(clock: str, day: str = DAY) -> float:
    """A UTC time of day, as a Unix time."""
    return events.to_unix(f"{day}T{clock}Z")


def copy(
    stream: str,
    reference: str,
    start: float,
    shown: tuple[float, float] = (0, 30),
    *,
    seconds: float = 30,
    tracks: tuple[str, ...] = ("picture", "sound"),
    kind: str = "ended",
    **fields: object,
) -> events.Event:
    """The event of a detection that starts at a Unix time and shows part of its reference."""
    length = shown[1] - shown[0]
    finding = Finding(
        kind=kind,
        number=1,
        reference=reference,
        metadata={},
        stream_start=0,
        stream_end=length,
        stream_time=length,
        reference_start=shown[0],
        reference_end=shown[1],
        reference_seconds=seconds,
        coverage=length / seconds,
        score=0.9,
        detectors={"orb": 0.8, "peaks": 0.95},
        alterations=Alterations(1.0, False, None, tracks),
        reason="reference_finished" if shown[1] == seconds else "content_changed",
        score_history=tuple((s, 0.9) for s in range(0, int(length), 2)),
        reference_tracks=("picture", "sound"),
    )

    def utc(stream_s: float) -> datetime:
        return datetime.fromtimestamp(start + stream_s, UTC)

    name = str(next(_connections))
    return (
        events.copy_event(finding, stream=stream, connection=name, utc=utc, clock="test") | fields
    )


def watched(stream: str, start: float, end: float, reason="shutdown", node=None) -> Watched:
    return Watched(str(next(_connections)), stream, start, end, end, reason, node)


def write(state: Path, *history: events.Event | Watched) -> None:
    with closing(Journal(state)) as journal:
        new = [item for item in history if isinstance(item, dict)]
        journal.write(new, [item for item in history if isinstance(item, Watched)])
        journal.mark_sent(2**62)


def add_blank_reference(library: Library, name: str, seconds: float = 30, **details) -> None:
    """A catalogue entry with no fingerprints."""
    content = Content(seconds=seconds, digest=name, has_picture=True, has_sound=True, aspect=16 / 9)
    library.add(name, Record(content, library.recipe_digest, {}, {}), **details)
