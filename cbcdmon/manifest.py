"""The CSV file that gives references their ids, metadata and policy."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path

from cbcdmon.errors import InputError
from cbcdmon.spreadsheet.reading import Column, Row, Sheet, read_rows
from cbcdmon.spreadsheet.values import DateReader, parse_seconds, time_zone

COLUMNS = (
    Column("file", ("file", "path", "file name", "file path", "media", "media file")),
    Column("id", ("id", "reference", "reference id")),
    Column("min_seconds", ("min seconds", "minimum seconds", "min duration", "minimum duration")),
    Column("excluded", ("excluded", "excluded ranges", "exclude")),
    Column("expires_at", ("expires at", "expires", "expiry", "expiry date", "valid until")),
    Column("licensed_streams", ("licensed streams", "licensed", "licensed channels")),
)


@dataclass(frozen=True)
class ManifestRow:
    """`path` is None in a row that names its reference by id alone."""

    line: int
    path: Path | None
    id: str
    metadata: Mapping[str, str]
    min_seconds: float = 0.0
    excluded: tuple[tuple[float, float], ...] = ()
    expires_at: datetime | None = None
    licensed_streams: tuple[str, ...] = ()


def read_manifest(
    path: Path,
    *,
    timezone: str | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
) -> list[ManifestRow]:
    """Files are named from the manifest's own folder."""
    return parse_manifest(Sheet.load(path, encoding), path.parent, time_zone(timezone), date_order)


def parse_manifest(
    sheet: Sheet, folder: Path, zone: tzinfo, date_order: str | None = None
) -> list[ManifestRow]:
    """Every column that is not one of COLUMNS is metadata, under its heading in lower case."""
    rows = read_rows(sheet, COLUMNS)
    if not rows:
        raise InputError(f"{sheet.name}: no rows below a header with a 'file' or an 'id' column")
    dates = DateReader(zone, (row.cells["expires_at"] for row in rows), date_order)
    entries: dict[str, ManifestRow] = {}
    for row in rows:
        with row.blamed():
            entry = _entry(row, folder, dates)
            if entry.id in entries:
                raise ValueError(f"the id {entry.id!r} is also on line {entries[entry.id].line}")
        entries[entry.id] = entry
    return list(entries.values())


def _entry(row: Row, folder: Path, dates: DateReader) -> ManifestRow:
    cells = row.cells
    if not cells["file"] and not cells["id"]:
        raise ValueError("neither a 'file' nor an 'id' is given")
    path = folder / cells["file"].replace("\\", "/")
    return ManifestRow(
        line=row.line,
        path=path if cells["file"] else None,
        id=cells["id"] or path.stem,
        metadata={heading.lower(): cell for heading, cell in row.others.items() if cell},
        min_seconds=parse_seconds(cells["min_seconds"] or "0"),
        excluded=_ranges(cells["excluded"]),
        expires_at=dates.end(cells["expires_at"]) if cells["expires_at"] else None,
        licensed_streams=tuple(_parts(r"[,;|\n]", cells["licensed_streams"])),
    )


def _parts(separator: str, text: str) -> list[str]:
    return [part.strip() for part in re.split(separator, text) if part.strip()]


def _ranges(text: str) -> tuple[tuple[float, float], ...]:
    """'0-2.5; 0:25-0:30' is two ranges of reference seconds."""
    ranges = []
    for part in _parts(r"[;|\n]|, ", text):
        edges = [parse_seconds(edge) for edge in re.split("[-\N{EN DASH}]", part)]
        if len(edges) != 2 or edges[0] >= edges[1]:
            raise ValueError(f"{part!r} is not a range of seconds; write ranges like 0-2.5; 25-30")
        ranges.append((edges[0], edges[1]))
    return tuple(ranges)
