"""A consistent copy of the library and the journal, taken while the daemon runs."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from cbcdmon.daemon import journal
from cbcdmon.errors import InputError, UsageError
from cbcdmon.library.store import Library


def back_up(library: Path, state: Path, destination: Path) -> None:
    """`destination` appears only when it is complete, with the folders `library` and `state`."""
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise UsageError(f"{destination} already exists; name a new folder")
    partial = None
    try:
        with Library.open(library) as references, closing(journal.open_reader(state)) as history:
            destination.parent.mkdir(parents=True, exist_ok=True)
            prefix = f"{destination.name}.partial-"
            partial = Path(tempfile.mkdtemp(prefix=prefix, dir=destination.parent))
            (partial / "state").mkdir()
            with closing(sqlite3.connect(partial / "state" / journal.FILE_NAME)) as copy:
                history.backup(copy)
            references.backup(partial / "library")
        partial.rename(destination)
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"cannot write a backup to {destination}: {error}") from None
    finally:
        if partial:
            shutil.rmtree(partial, ignore_errors=True)
