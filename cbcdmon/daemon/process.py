"""The supervisor's handle on one worker."""

import asyncio
import socket
import time
from collections.abc import Callable

from cbcdmon import events
from cbcdmon.daemon import worker
from cbcdmon.daemon.forking import CONTEXT
from cbcdmon.daemon.messages import Down, Job, Message, receive

# How long a worker may take to end its detections before it is killed.
STOP_GRACE_S = 3.0


class WorkerProcess:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._writer: asyncio.StreamWriter | None = None
        self._stop_reason: str | None = None
        self._deadline: asyncio.Timeout | None = None
        self.heard_at_s = time.monotonic()
        self.pid: int | None = None

    async def run(self, on_message: Callable[[Message], None]) -> Down:
        """Returns when the process is gone, however that came about."""
        ours, theirs = socket.socketpair()
        process = CONTEXT.Process(target=worker.main, args=(self._job, theirs), daemon=True)
        with ours:
            with theirs:
                await asyncio.to_thread(process.start)
            self.pid = process.pid
            try:
                down = await self._listen(ours, on_message)
            finally:
                process.kill()
                await asyncio.to_thread(process.join)
                status = process.exitcode or 0
                process.close()
        how = f"signal {-status}" if status < 0 else f"status {status}"
        return down or Down(events.WORKER_DIED, f"the worker ended with {how}")

    def stop(self, reason: str) -> None:
        self._stop_reason = reason
        if self._writer and self._deadline and not self._deadline.expired():
            self._writer.write(reason.encode())
            self._deadline.reschedule(asyncio.get_running_loop().time() + STOP_GRACE_S)

    async def _listen(
        self, channel: socket.socket, on_message: Callable[[Message], None]
    ) -> Down | None:
        reader, self._writer = await asyncio.open_unix_connection(sock=channel)
        # The worker's own watchdog is the quicker one. This one is for a worker that hangs.
        patience_s = self._job.stall_s + 5
        opening_s = 2 * self._job.options.open_timeout_s
        try:
            async with asyncio.timeout(opening_s + patience_s) as self._deadline:
                if self._stop_reason:
                    self.stop(self._stop_reason)
                while message := await receive(reader):
                    if isinstance(message, Down):
                        return message
                    self.heard_at_s = time.monotonic()
                    if not self._stop_reason and not self._deadline.expired():
                        self._deadline.reschedule(self.heard_at_s + patience_s)
                    on_message(message)
                return None
        except TimeoutError:
            return Down(self._stop_reason or events.WORKER_DIED, "the worker stopped responding")
        finally:
            self._deadline = None
            self._writer.close()
