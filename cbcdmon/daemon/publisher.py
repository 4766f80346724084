"""Delivers the outbox, at least once and in order for each stream, to Kafka or standard output."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial

import structlog

from cbcdmon.config import KafkaConfig
from cbcdmon.daemon.recorder import Recorder
from cbcdmon.events import Event, to_json, to_unix

BATCH = 200
FIRST_RETRY_S = 0.25
MAX_RETRY_S = 5.0

Deliver = Callable[[list[Event]], Awaitable[None]]
Sink = Callable[[], AbstractAsyncContextManager[Deliver]]

log = structlog.get_logger()


class OutputClosedError(Exception):
    """Whoever read standard output is gone, and will not be back."""


class Publisher:
    def __init__(self, recorder: Recorder, sink: Sink) -> None:
        self._recorder, self._journal, self._sink = recorder, recorder.journal, sink
        # Runs ahead of the journal when a full disk keeps deliveries from being noted there.
        self._sent_seq = 0
        self.error: str | None = None

    async def run(self) -> None:
        """Returns only if standard output is closed."""
        retry_s = FIRST_RETRY_S
        while True:
            try:
                async with self._sink() as deliver:
                    while True:
                        await self._deliver_next(deliver)
                        retry_s = FIRST_RETRY_S
            except OutputClosedError:
                return
            except (Exception, asyncio.CancelledError) as error:
                raise_if_cancelled()
                message = str(error) or type(error).__name__
                if message != self.error:
                    log.warning("cannot deliver events; they wait in the outbox", error=message)
                self.error = message
            await asyncio.sleep(retry_s)
            retry_s = min(2 * retry_s, MAX_RETRY_S)

    def oldest_age_s(self) -> float:
        oldest = self._journal.unsent(self._sent_seq, 1)
        return max(time.time() - to_unix(oldest[0][1]["emitted_at"]), 0.001) if oldest else 0.0

    async def _deliver_next(self, deliver: Deliver) -> None:
        while not (batch := self._journal.unsent(self._sent_seq, BATCH)):
            await self._recorder.changed()
        await deliver([event for _, event in batch])
        self._sent_seq = batch[-1][0]
        with suppress(sqlite3.Error):
            self._journal.mark_sent(self._sent_seq)
        if self.error:
            log.info("delivering events again")
        self.error = None


def raise_if_cancelled() -> None:
    """aiokafka both lets its own tasks' cancellations escape, and turns ours into other errors."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


def sink_for(config: KafkaConfig | None) -> Sink:
    """Raises UsageError if a certificate cannot be loaded."""
    if config is None:
        return _standard_output
    from cbcdmon.daemon import kafka  # A machine without Kafka does not pay for the import.

    options = kafka.client_options(config)

    @asynccontextmanager
    async def connect() -> AsyncIterator[Deliver]:
        async with kafka.producing(options) as producer:
            yield partial(kafka.send_events, producer, config.topic)

    return connect


@asynccontextmanager
async def _standard_output() -> AsyncIterator[Deliver]:
    yield _print


async def _print(batch: list[Event]) -> None:
    """On a thread that nobody joins: a reader that stops reading must not hold up a shutdown."""
    done: Future[None] = Future()
    done.set_running_or_notify_cancel()

    def write() -> None:
        try:
            with open(1, "w", encoding="utf-8", closefd=False) as output:
                output.writelines(to_json(event) + "\n" for event in batch)
            done.set_result(None)
        except OSError as error:
            done.set_exception(OutputClosedError() if isinstance(error, BrokenPipeError) else error)

    threading.Thread(target=write, daemon=True).start()
    await asyncio.wrap_future(done)
