"""The work that child processes do. It is apart from the routes so that they import no FastAPI."""

import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path
from typing import Any

from cbcdmon.daemon.api.children import Progress
from cbcdmon.daemon.reports.tables import Report
from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.errors import InputError
from cbcdmon.events import Event
from cbcdmon.library.store import Library
from cbcdmon.manifest import parse_manifest
from cbcdmon.matching.duplicates import find_duplicates
from cbcdmon.spreadsheet.reading import Sheet


def add_reference(
    library_path: Path, file: Path, reference: str, replace: bool, progress: Progress
) -> tuple[bool, str | None]:
    """Whether the library changed, and a note if the reference duplicates another."""
    with Library.open(library_path) as library:
        try:
            record = fingerprint_file(file, library.recipe, progress)
        except InputError as error:
            raise InputError(str(error).removeprefix(f"{file}: ")) from None
        added = library.add(reference, record, replace=replace)
        twins = ", ".join(twin for twin in find_duplicates(library, record) if twin != reference)
    return added, f"it duplicates {twins}" if twins else None


def remove_reference(library_path: Path, reference: str) -> None:
    with Library.open(library_path) as library:
        library.remove(reference)


def apply_manifest(
    library_path: Path, sheet: Sheet, zone: tzinfo, date_order: str | None
) -> dict[str, Any]:
    """Empty cells leave what is there."""
    rows = parse_manifest(sheet, Path(), zone, date_order)
    files = {row.path.name: row.id for row in rows if row.path}
    outcome: dict[str, Any] = {"updated": [], "unknown": [], "files": files}
    with Library.open(library_path) as library:
        for row in rows:
            if old := library.get(row.id):
                given = {name: value for name in vars(old.policy) if (value := getattr(row, name))}
                library.edit(row.id, {**old.metadata, **row.metadata}, replace(old.policy, **given))
            outcome["updated" if old else "unknown"].append(row.id)
    return outcome


def write_report(
    destination: Path, write: Callable[..., None], report: Report, *details: object
) -> None:
    # Excel takes a CSV file for UTF-8 only if it starts with a byte-order mark.
    encoding = "utf-8" if report.as_json else "utf-8-sig"
    with destination.open("w", encoding=encoding, errors="replace", newline="") as out:
        write(report, out, *details)


def write_proof(destination: Path, event: Event, files: Sequence[tuple[Path, str]]) -> None:
    """The hashes are those that the event recorded, so `sha256sum -c` shows any later change."""
    with zipfile.ZipFile(destination, "w") as archive:
        archive.writestr("detection.json", json.dumps(event, indent=2))
        archive.writestr("SHA256SUMS", "".join(f"{sha}  {path.name}\n" for path, sha in files))
        for path, _ in files:
            archive.write(path, path.name)
