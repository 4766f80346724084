"""Runs the HTTP server on the daemon's event loop."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from cbcdmon.config import Config, HttpConfig
from cbcdmon.daemon.api.app import create_app
from cbcdmon.daemon.api.desk import Desk
from cbcdmon.daemon.supervisor import Supervisor
from cbcdmon.errors import UsageError

MAX_CONNECTIONS = 256
SHUTDOWN_S = 1
# How long the event loop waits for a request's thread to give up the interpreter. Journaling an
# alert waits like this a dozen times, and the default is five times as long.
SWITCH_INTERVAL_S = 0.001


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the daemon's."""
        yield


@asynccontextmanager
async def serving(config: Config, supervisor: Supervisor) -> AsyncIterator[int]:
    """Yields the port, which the configuration may leave to the system."""
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    with _listen(config.http) as listener:
        desk = Desk(config, supervisor)
        settings = uvicorn.Config(
            create_app(desk),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=SHUTDOWN_S,
        )
        server = _Server(settings)
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            await desk.close()
            await task


def _listen(http: HttpConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
    try:
        listener = socket.create_server((http.host, http.port), family=family)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise UsageError(f"cannot listen on {http.listen}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
