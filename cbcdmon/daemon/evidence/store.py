"""The proof folder: a subfolder per detection, under one cap that all workers share.

Workers add what they are about to write to a count in a locked file. Only when the count passes
the cap is the folder scanned, which corrects the count and removes the oldest proof.
"""

import fcntl
import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Link = dict[str, Any]

DETECTION_ID = re.compile(r"[A-Za-z0-9_-]{1,80}")
# Pruning goes down to this share of the cap. Raising it makes workers scan more often.
PRUNED_SHARE = 0.9
# The proof of a running detection is in a folder with this file, which is touched as it runs.
IN_USE = "in-use"
IN_USE_S = 120.0


@dataclass(frozen=True, order=True)
class _Folder:
    changed_at: float
    path: Path
    size_bytes: int


def folder_of(state: Path, detection: str) -> Path:
    if not DETECTION_ID.fullmatch(detection):
        raise FileNotFoundError(f"{detection!r} is not a detection's id")
    return state / "evidence" / detection


def link_to(path: Path, sha256: str | None = None) -> Link:
    """What an event says about one file."""
    if sha256 is None:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "url": f"/api/v1/evidence/{path.parent.name}/{path.name}",
        "sha256": sha256,
        "bytes": path.stat().st_size,
    }


def reserve(state: Path, size_bytes: int, max_bytes: float) -> None:
    """Makes room for a write. Raises OSError if running detections' proof fills the cap."""
    with _locked_count(state) as count:
        used = _read(count)
        if used is None or used + size_bytes > max_bytes:
            used = _remove_oldest(_scan(state), max_bytes * PRUNED_SHARE - size_bytes, None)
        fits = used + size_bytes <= max_bytes
        _write(count, used + size_bytes * fits)
    if not fits:
        raise OSError("the proof of running detections fills evidence.max_gb")


def prune(state: Path, max_bytes: float, older_than: float | None = None) -> None:
    """Applies the cap, and removes proof from before a Unix time. No worker waits for it."""
    with _locked_count(state) as count:
        before = _read(count) or 0
    used = _remove_oldest(_scan(state), max_bytes * PRUNED_SHARE, older_than)
    with _locked_count(state) as count:
        _write(count, used + max((_read(count) or 0) - before, 0))


@contextmanager
def _locked_count(state: Path) -> Iterator[int]:
    (state / "evidence").mkdir(parents=True, exist_ok=True)
    count = os.open(state / "evidence" / ".used", os.O_RDWR | os.O_CREAT, 0o640)
    try:
        fcntl.flock(count, fcntl.LOCK_EX)
        yield count
    finally:
        os.close(count)


def _read(count: int) -> int | None:
    data = os.pread(count, 8, 0)
    return int.from_bytes(data) if len(data) == 8 else None


def _write(count: int, used: int) -> None:
    os.pwrite(count, used.to_bytes(8), 0)


def _scan(state: Path) -> list[_Folder]:
    folders = []
    for entry in os.scandir(state / "evidence"):
        with suppress(FileNotFoundError, NotADirectoryError):
            size_bytes = sum(file.stat().st_size for file in os.scandir(entry))
            folders.append(_Folder(entry.stat().st_mtime, Path(entry), size_bytes))
    return sorted(folders)


def _remove_oldest(folders: list[_Folder], keep_bytes: float, older_than: float | None) -> int:
    used = sum(folder.size_bytes for folder in folders)
    for folder in folders:
        if used <= keep_bytes and folder.changed_at >= (older_than or 0):
            break
        with suppress(FileNotFoundError):
            if (folder.path / IN_USE).stat().st_mtime > time.time() - IN_USE_S:
                continue
        shutil.rmtree(folder.path, ignore_errors=True)
        used -= folder.size_bytes
    return used
