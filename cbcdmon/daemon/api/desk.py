"""What the routes share, and the rule that they do no slow work on the event loop."""

import asyncio
import secrets
import shutil
import sqlite3
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Query, Request
from fastapi.responses import FileResponse
from starlette.types import Receive, Scope, Send

from cbcdmon.config import Config
from cbcdmon.daemon.api.children import run_in_child
from cbcdmon.daemon.journal import open_reader
from cbcdmon.daemon.reports.window import Window, parse_window
from cbcdmon.daemon.supervisor import Supervisor
from cbcdmon.spreadsheet.values import time_zone

Result = TypeVar("Result")

# Each busy thread takes turns with the event loop, so raising this delays alerts.
THREADS = 2


class Turns:
    """Lets `running` callers through at a time, queues `waiting` more, and refuses the rest."""

    def __init__(self, what: str, running: int, waiting: int = 0) -> None:
        self._what, self._places = what, running + waiting
        self._semaphore = asyncio.Semaphore(running)

    def check(self) -> None:
        if not self._places:
            raise HTTPException(429, f"too many {self._what} at once", {"Retry-After": "5"})

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        self.check()
        self._places -= 1
        try:
            async with self._semaphore:
                yield
        finally:
            self._places += 1


class Desk:
    def __init__(self, config: Config, supervisor: Supervisor) -> None:
        self.config, self.supervisor, self.library = config, supervisor, supervisor.library
        self.closing = asyncio.Event()
        self.tasks: set[asyncio.Task[Any]] = set()
        self.scratch = config.state / "scratch"
        self.exports = Turns("slow requests", running=2, waiting=16)
        self._threads = ThreadPoolExecutor(THREADS, "api")
        shutil.rmtree(self.scratch, ignore_errors=True)

    async def close(self) -> None:
        self.closing.set()
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)

    def new_file(self) -> Path:
        """A name of our own choosing. No path is ever made from what a client sent."""
        self.scratch.mkdir(exist_ok=True)
        return self.scratch / secrets.token_hex(12)

    async def in_thread(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def read(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        def with_journal() -> Result:
            with closing(open_reader(self.config.state)) as database:
                return work(database)

        return await self.in_thread(with_journal)

    async def download(
        self, name: str, write: Callable[..., None], *details: object
    ) -> FileResponse:
        """Has a child process call `write(path, *details)`, and sends that file."""
        path = self.new_file()
        try:
            async with self.exports.take():
                await run_in_child(write, path, *details)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        return _Download(path, filename=name)


class _Download(FileResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await asyncio.to_thread(Path(self.path).unlink, missing_ok=True)


async def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


AtDesk = Annotated[Desk, Depends(_desk)]


async def _zone(
    desk: AtDesk,
    timezone: Annotated[str | None, Query(description="For times with no offset.")] = None,
) -> tzinfo:
    return time_zone(timezone or desk.config.timezone)


Zone = Annotated[tzinfo, Depends(_zone)]


async def _window(
    zone: Zone,
    start: Annotated[str | None, Query(alias="from", max_length=64)] = None,
    end: Annotated[
        str | None, Query(alias="to", max_length=64, description="A date includes its day.")
    ] = None,
    stream: str | None = None,
    reference: str | None = None,
) -> Window:
    return parse_window(start, end, zone, stream, reference)


Period = Annotated[Window, Depends(_window)]


@dataclass(frozen=True)
class Paging:
    limit: int
    cursor: str


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str, Query(description="The `next` of the page before.")] = "",
) -> Paging:
    return Paging(limit, cursor)


Page = Annotated[Paging, Depends(_paging)]
