"""Opens the daemon's SQLite stores, each of which carries a format version."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cbcdmon.errors import UsageError

MAX_LOG_BYTES = 16 << 20


def open_for_writing(path: Path, schema: str, version: int) -> sqlite3.Connection:
    """Creates the store if needed. A commit is on the disk when it returns."""
    with _opening(path) as on_failure:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Streams added through the API are stored with their credentials.
        path.touch(mode=0o640)
        database = sqlite3.connect(path)
        on_failure.callback(database.close)
        is_new = _check_version(database, path, version) == 0
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = FULL")
        database.execute(f"PRAGMA journal_size_limit = {MAX_LOG_BYTES}")
        if is_new:
            database.executescript(f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT")
    return database


def open_for_reading(path: Path, version: int) -> sqlite3.Connection:
    with _opening(path) as on_failure:
        if not path.exists():
            raise UsageError(
                f"{path} does not exist: the daemon has not run with this state folder"
            )
        uri = f"{path.absolute().as_uri()}?mode=ro"
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        on_failure.callback(database.close)
        _check_version(database, path, version)
    return database


@contextmanager
def _opening(path: Path) -> Iterator[ExitStack]:
    try:
        with ExitStack() as on_failure:
            yield on_failure
            on_failure.pop_all()
    except (OSError, sqlite3.Error) as error:
        raise UsageError(f"cannot open {path}: {error}") from None


def _check_version(database: sqlite3.Connection, path: Path, version: int) -> int:
    found: int = database.execute("PRAGMA user_version").fetchone()[0]
    if found > version:
        raise UsageError(
            f"{path} has format {found}, from a newer cbcdmon; this one reads format {version}"
        )
    return found
