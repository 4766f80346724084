"""Options and plumbing that several commands share."""

import argparse
import functools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from cbcdmon.errors import InputError

if TYPE_CHECKING:
    from cbcdmon.library.store import Library

Job = TypeVar("Job")
Result = TypeVar("Result")

# In folders, only these are taken. A file that is named outright is tried whatever its name.
MEDIA_SUFFIXES = re.compile(
    r"\.(3gp|aac|e?ac3|aiff?|asf|avi|caf|dv|flac|flv|gxf|m2ts?|m2v|m4[av]|mk[av]|mov|mp[234]|mpe?g"
    r"|mts|mxf|og[agv]|opus|ts|vob|wav|webm|wm[av])",
    re.IGNORECASE,
)


def add_library_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--library", type=Path, required=True, metavar="DIR", help="the library's folder"
    )


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        type=_at_least_one,
        default=len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
        metavar="N",
        help="files to work on at once (default: one for each core)",
    )


def _at_least_one(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


class Failures:
    """Inputs that failed while a command went on with the others."""

    def __init__(self) -> None:
        self.exit_status = 0

    def add(self, error: object) -> None:
        complain(error)
        self.exit_status = 1


def complain(message: object) -> None:
    print(f"cbcdmon: {message}", file=sys.stderr)


def media_files(path: Path) -> list[Path]:
    """The file itself, or the media files under the folder, hidden ones aside."""
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if MEDIA_SUFFIXES.fullmatch(file.suffix)
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise InputError(f"{path}: the folder holds no media files")
    return found


@functools.cache
def workers_library(folder: Path) -> "Library":
    """Opened once in each process of `in_parallel`, and kept until it exits."""
    from cbcdmon.library.store import Library

    return Library.open(folder)


def in_parallel(
    work: Callable[[Job], Result], jobs: Iterable[Job], processes: int
) -> Iterator[tuple[Job, Result | InputError]]:
    """Results in the jobs' order. A job that kills its process fails alone."""
    import collections
    import concurrent.futures as futures
    import multiprocessing

    def pool(size: int) -> futures.ProcessPoolExecutor:
        return futures.ProcessPoolExecutor(size, multiprocessing.get_context("spawn"))

    def outcome(future: futures.Future[Result]) -> Result | InputError:
        try:
            return future.result()
        except InputError as error:
            return error

    waiting = collections.deque(jobs)
    while waiting:
        running: collections.deque[futures.Future[Result]] = collections.deque()
        executor = pool(processes)
        try:
            while waiting:
                while len(running) < min(len(waiting), 2 * processes):
                    running.append(executor.submit(work, waiting[len(running)]))
                result = outcome(running.popleft())
                yield waiting.popleft(), result
        except futures.BrokenExecutor:
            job = waiting.popleft()
            try:
                with pool(1) as alone:
                    result = outcome(alone.submit(work, job))
            except futures.BrokenExecutor:
                result = InputError(f"{job}: the decoder crashed, or ran out of memory")
            yield job, result
        finally:
            executor.shutdown(cancel_futures=True)
