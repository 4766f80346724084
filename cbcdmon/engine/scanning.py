"""Runs the engine over a recording."""

import functools
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from cbcdmon.engine.engine import Engine
from cbcdmon.errors import InputError
from cbcdmon.events import Event, copy_event
from cbcdmon.findings import END_OF_FILE, Finding
from cbcdmon.library.store import Library
from cbcdmon.media.files import MediaFile


def _after(start: datetime, stream_s: float) -> datetime:
    return start + timedelta(seconds=stream_s)


def scan_file(library: Library, path: Path, start: datetime | None = None) -> Iterator[Event]:
    """A damaged file gives the events of its readable part, and then raises InputError."""
    utc = functools.partial(_after, start) if start else None
    engine = Engine(library, path.stem, utc or (lambda _: None))
    with MediaFile(path) as file:
        connection = f"{path.resolve()} {path.stat().st_mtime_ns} {start}"

        def event(finding: Finding) -> Event:
            return copy_event(
                finding, stream=path.stem, connection=connection, utc=utc, clock="start_time"
            )

        for packet in file.packets():
            for finding in engine.feed(packet):
                yield event(finding)
        yield from map(event, engine.finish(END_OF_FILE))
        if file.damage:
            raise InputError(f"{path}: {file.damage}")
