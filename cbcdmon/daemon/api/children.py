"""Runs heavy work in processes of low priority, so that it never holds up an alert."""

import asyncio
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from cbcdmon.daemon.forking import CONTEXT
from cbcdmon.errors import CbcdmonError

Result = TypeVar("Result")
Progress = Callable[[float], None]

NICENESS = 10


async def run_in_child(
    work: Callable[..., Result], *arguments: object, progress: Progress | None = None
) -> Result:
    """With `progress`, `work` gets a last argument that reports to it. Cancelling kills it."""
    ours, theirs = CONTEXT.Pipe(duplex=False)
    child = CONTEXT.Process(
        target=_main, args=(theirs, work, arguments, bool(progress)), daemon=True
    )
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    with ours:
        with theirs:
            await asyncio.to_thread(child.start)
        loop.add_reader(ours.fileno(), readable.set)
        try:
            while True:
                while not ours.poll():
                    readable.clear()
                    await readable.wait()
                kind, value = ours.recv()
                if kind == "result":
                    return value  # type: ignore[no-any-return]
                if kind == "error":
                    raise value
                if progress:
                    progress(value)
        except EOFError:
            raise CbcdmonError("the process that did the work died; see the daemon's log") from None
        finally:
            loop.remove_reader(ours.fileno())
            child.kill()


def _main(
    pipe: Connection, work: Callable[..., Any], arguments: tuple[object, ...], reports: bool
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(NICENESS)
    if reports:
        arguments += (lambda share: pipe.send(("progress", share)),)
    try:
        pipe.send(("result", work(*arguments)))
    except CbcdmonError as error:
        pipe.send(("error", error))
    except OSError as error:
        pipe.send(("error", CbcdmonError(error.strerror or str(error))))
