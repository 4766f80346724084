"""Look for copies in recordings.

Events go to stdout as JSON Lines, or as a table on a terminal.
"""

from __future__ import annotations

import argparse
import functools
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from cbcdmon.cli.common import (
    add_jobs_option,
    add_library_option,
    complain,
    in_parallel,
    workers_library,
)
from cbcdmon.errors import InputError

if TYPE_CHECKING:
    from cbcdmon.events import Event
    from cbcdmon.library.store import Library


def configure(parser: argparse.ArgumentParser) -> None:
    add_library_option(parser)
    add_jobs_option(parser)
    parser.add_argument(
        "--start-time",
        type=_moment,
        metavar="TIME",
        help="when the recording began, like 2027-01-04T18:00:00Z; UTC unless it has an offset",
    )
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")


def _moment(text: str) -> datetime:
    from datetime import UTC

    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 2027-01-04T18:00:00Z") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def run(options: argparse.Namespace) -> int:
    from cbcdmon.events import to_json
    from cbcdmon.library.store import Library

    status, found = 0, 0
    table = sys.stdout.isatty()
    with Library.open(options.library) as library:
        for item in _events(library, options):
            if isinstance(item, InputError):
                complain(item)
                status = 1
            elif not table:
                print(to_json(item), flush=True)
            elif item["type"] == "copy.ended":
                print(f"{_HEADER}\n{_row(item)}" if not found else _row(item))
                found += 1
    if table and not found:
        print("No copies found.")
    return status


def _events(library: Library, options: argparse.Namespace) -> Iterator[Event | InputError]:
    if min(options.jobs, len(options.files)) == 1:
        for path in options.files:
            yield from _scan(library, options.start_time, path)
        return
    work = functools.partial(_scan_apart, options.library, options.start_time)
    for _, result in in_parallel(work, options.files, options.jobs):
        yield from [result] if isinstance(result, InputError) else result


def _scan(library: Library, start: datetime | None, path: Path) -> Iterator[Event | InputError]:
    from cbcdmon.engine.scanning import scan_file

    try:
        yield from scan_file(library, path, start)
    except InputError as error:
        yield error


def _scan_apart(folder: Path, start: datetime | None, path: Path) -> list[Event | InputError]:
    return list(_scan(workers_library(folder), start, path))


_HEADER = f"{'stream':20} {'from':>11} {'to':>11}  {'reference':24} {'from':>11} {'score':>6}  as"


def _row(event: Event) -> str:
    def clock(seconds: float) -> str:
        return f"{seconds // 3600:.0f}:{seconds // 60 % 60:02.0f}:{seconds % 60:05.2f}"

    changes = event["alterations"]
    notes = [" and ".join(changes["tracks"])]
    notes += ["mirrored"] if changes["mirrored"] else []
    notes += [f"speed {changes['speed']:.0%}"] if changes["speed"] != 1 else []
    notes += [f"or {other}" for other in event["alternatives"]]
    return (
        f"{event['stream']:20} {clock(event['stream_start']):>11} "
        f"{clock(event['stream_end']):>11}  "
        f"{event['reference']:24} {clock(event['reference_start']):>11} {event['score']:6.2f}  "
        + ", ".join(notes)
    )
