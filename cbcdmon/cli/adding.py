"""The work of `cbcdmon add`: plan the additions, fingerprint in parallel, store one by one."""

import argparse
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from cbcdmon.cli.common import Failures, complain, in_parallel, media_files, workers_library
from cbcdmon.engine.ingest import file_digest, fingerprint_file
from cbcdmon.engine.profiles import load_recipe
from cbcdmon.errors import InputError, UsageError
from cbcdmon.library.catalogue import Policy, check_id, check_metadata
from cbcdmon.library.record import Record
from cbcdmon.library.store import Library
from cbcdmon.matching.duplicates import find_duplicates


@dataclass(frozen=True)
class _Entry:
    """`policy` holds only the fields that were given, so that the others stay as they are."""

    id: str
    path: Path | None
    metadata: Mapping[str, str] = field(default_factory=dict)
    policy: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return str(self.path or self.id)


def add(options: argparse.Namespace) -> int:
    failures = Failures()
    entries = _plan(options, failures.add)
    with _open(options) as library:
        new = []
        for entry in entries:
            try:
                if _is_new(library, entry, options.replace):
                    new.append(entry)
            except InputError as error:
                failures.add(error)
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Fingerprinting", total=len(new))
            records = _fingerprints(
                library, new, options.jobs, lambda n: bar.update(task, completed=n)
            )
            for entry, record in records:
                try:
                    if isinstance(record, InputError):
                        raise record
                    _store(library, entry, record, options.replace)
                except InputError as error:
                    failures.add(error)
    return failures.exit_status


def _open(options: argparse.Namespace) -> Library:
    recipe = load_recipe(options.profile or "default", options.vocabulary)
    library = Library.open(options.library, create=True, recipe=recipe)
    other_profile = options.profile and recipe.profile != library.profile
    if other_profile or (options.vocabulary and recipe.digest != library.recipe_digest):
        library.close()
        raise UsageError(
            f"{options.library} was created with the profile {library.profile} and its own "
            "vocabulary: --profile and --vocabulary apply to a new library only"
        )
    return library


def _given_policy(options: argparse.Namespace) -> dict[str, Any]:
    try:
        expires_at = options.expires and datetime.fromisoformat(options.expires)
    except ValueError:
        raise UsageError(f"--expires {options.expires!r} is not like 2027-06-01T00:00Z") from None
    fields = {
        "min_seconds": options.min_seconds,
        "excluded": options.exclude and tuple(options.exclude),
        "expires_at": expires_at and expires_at.replace(tzinfo=expires_at.tzinfo or UTC),
        "licensed_streams": options.licensed and tuple(options.licensed),
    }
    given = {name: value for name, value in fields.items() if value is not None}
    try:
        Policy(**given)
    except InputError as error:
        raise UsageError(str(error)) from None
    return given


def _plan(options: argparse.Namespace, fail: Callable[[InputError], None]) -> list[_Entry]:
    if not options.paths and not options.manifest:
        raise UsageError("name the files or folders to add, or a --manifest")
    metadata, policy = dict(options.meta), _given_policy(options)
    paths: dict[Path, Path] = {}
    for path in options.paths:
        try:
            paths |= {file.resolve(): file for file in media_files(path)}
        except InputError as error:
            fail(error)
    if options.id is not None and len(paths) != 1:
        raise UsageError(f"--id names one file, and {len(paths)} were given")
    stems = {path.stem: key for key, path in paths.items()}
    entries = []
    for row in _manifest(options):
        named = row.path.resolve() if row.path else stems.get(row.id)
        if named and named not in paths and not named.exists():  # listed by name, given by folder
            named = next((key for key in paths if key.name == named.name), named)
        path = paths.pop(named, row.path) if named else None
        own = {name: value for name in vars(Policy()) if (value := getattr(row, name))}
        entries.append(_Entry(row.id, path, metadata | dict(row.metadata), policy | own))
    for path in paths.values():
        entries.append(
            _Entry(path.stem if options.id is None else options.id, path, metadata, policy)
        )
    first: dict[str, _Entry] = {}
    for entry in entries:
        if first.setdefault(entry.id, entry) is not entry:
            fail(InputError(f"{entry}: {first[entry.id]} has the id {entry.id!r} too: use --id"))
    return list(first.values())


def _manifest(options: argparse.Namespace) -> list[Any]:
    if not options.manifest:
        return []
    from cbcdmon.manifest import read_manifest

    sheet = {name: getattr(options, name) for name in ("timezone", "date_order", "encoding")}
    return read_manifest(options.manifest, **sheet)


def _details(library: Library, entry: _Entry) -> tuple[Mapping[str, str], Policy]:
    """What was given, over what the reference has already."""
    old = library.get(entry.id)
    metadata = {**(old.metadata if old else {}), **entry.metadata}
    return metadata, replace(old.policy if old else Policy(), **entry.policy)


def _is_new(library: Library, entry: _Entry, may_replace: bool) -> bool:
    """Content that is there already only has its metadata and policy brought up to date."""
    check_id(entry.id)
    metadata, policy = _details(library, entry)
    check_metadata(metadata)
    old = library.get(entry.id)
    if not old:
        if not entry.path:
            raise InputError(f"the manifest lists {entry.id!r}, and there is no such file or id")
        return True
    if entry.path and file_digest(entry.path) != old.digest:
        if not may_replace:
            raise InputError(f"{entry}: the id {entry.id!r} holds other content: use --replace")
        return True
    changed = (metadata, policy) != (old.metadata, old.policy)
    if changed:
        library.edit(entry.id, metadata, policy)
    print(f"{'updated' if changed else 'unchanged'} {entry.id}")
    return False


def _fingerprints(
    library: Library, entries: list[_Entry], jobs: int, progress: Callable[[float], None]
) -> Iterator[tuple[_Entry, Record | InputError]]:
    if min(jobs, len(entries)) > 1:
        work = functools.partial(_fingerprint_apart, library.path)
        for done, result in enumerate(in_parallel(work, entries, jobs), 1):
            progress(done)
            yield result
        return
    recipe = library.recipe
    for done, entry in enumerate(entries):
        assert entry.path
        try:
            yield entry, fingerprint_file(entry.path, recipe, lambda s, n=done: progress(n + s))  # type: ignore[misc]
        except InputError as error:
            yield entry, error


def _fingerprint_apart(folder: Path, entry: _Entry) -> Record:
    assert entry.path
    return fingerprint_file(entry.path, workers_library(folder).recipe)


def _store(library: Library, entry: _Entry, record: Record, may_replace: bool) -> None:
    twins = [twin for twin in find_duplicates(library, record) if twin != entry.id]
    library.add(entry.id, record, *_details(library, entry), replace=may_replace)
    print(f"added {entry.id} ({record.content.seconds:.1f} s)", flush=True)
    if twins:
        complain(f"{entry.id} duplicates {', '.join(twins)}: alerts will list them as alternatives")
