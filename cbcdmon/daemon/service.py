"""The daemon's life: start, recovery, housekeeping, reload and shutdown."""

import asyncio
import fcntl
import signal
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import structlog

from cbcdmon import events
from cbcdmon.config import Config
from cbcdmon.daemon import evidence, retention
from cbcdmon.daemon.api.server import serving
from cbcdmon.daemon.feeds import Feeds, check_feeds
from cbcdmon.daemon.journal import Journal
from cbcdmon.daemon.logs import Redactor, configure_logging
from cbcdmon.daemon.notify import notify
from cbcdmon.daemon.publisher import Publisher, sink_for
from cbcdmon.daemon.recorder import Recorder
from cbcdmon.daemon.roster import LocalRoster, Roster
from cbcdmon.daemon.supervisor import Supervisor
from cbcdmon.engine.profiles import load_recipe
from cbcdmon.errors import InputError, UsageError
from cbcdmon.library.store import Library

# How often coverage is committed: the most that a crash adds to the recorded gap.
TICK_S = 1.0
PRUNE_EVERY_S = 60.0
PRUNE_FEEDS_EVERY_S = 2.0
LAST_DELIVERY_S = 2.0
NEED_RESTART = ("library", "state", "timezone", "log_level", "http", "kafka", "cluster")

log = structlog.get_logger()


def run_daemon(config: Config, reread: Callable[[], Config]) -> None:
    """Returns after SIGTERM or SIGINT. SIGHUP applies what `reread` gives."""
    redactor = Redactor()
    redactor.learn(config, config.streams)
    configure_logging(config.log_level, redactor)
    with ExitStack() as stores:
        is_new = not config.library.exists()
        recipe = None if config.profile == "default" else load_recipe(config.profile)
        library = stores.enter_context(Library.open(config.library, create=True, recipe=recipe))
        if is_new:
            log.warning("created an empty library", path=config.library)
        elif not library.count():
            log.warning("the library is empty", path=config.library)
        stores.enter_context(_locked(config.state))
        journal = stores.enter_context(closing(Journal(config.state)))
        check_feeds(config.streams, library)
        feeds = None
        if library.profile == "default":
            feeds = stores.enter_context(closing(Feeds(config.state, library)))
        asyncio.run(_Service(config, reread, library, feeds, journal, redactor).run())


@contextmanager
def _locked(state: Path) -> Iterator[None]:
    try:
        state.mkdir(parents=True, exist_ok=True)
        lock = (state / "daemon.lock").open("a")
    except OSError as error:
        raise UsageError(f"cannot use {state} as the state folder: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another daemon is using the state folder {state}") from None
        yield


class _Service:
    def __init__(
        self,
        config: Config,
        reread: Callable[[], Config],
        library: Library,
        feeds: Feeds | None,
        journal: Journal,
        redactor: Redactor,
    ) -> None:
        self._reread, self._journal, self._feeds = reread, journal, feeds
        live = feeds.live if feeds else None
        self._recorder = Recorder(journal)
        self._publisher = Publisher(self._recorder, sink_for(config.kafka))
        self._roster: Roster
        if config.cluster:
            from cbcdmon.daemon.cluster.node import Node  # A single machine never imports it.

            self._roster = Node(config, library, live, self._recorder)
        else:
            self._roster = LocalRoster(config, journal)
        self._supervisor = Supervisor(
            config, library, live, self._roster, self._recorder, self._publisher, redactor
        )
        self._stop, self._hangup = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop.set)
        loop.add_signal_handler(signal.SIGINT, self._stop.set)
        loop.add_signal_handler(signal.SIGHUP, self._hangup.set)
        supervisor, config = self._supervisor, self._supervisor.config
        self._end_what_a_crash_left(config.node)
        async with serving(config, supervisor) as port:
            await supervisor.align()
            duties = (
                self._stop.wait(),
                self._publisher.run(),
                self._roster.run(),
                supervisor.follow_roster(),
                self._tick(),
                self._prune(),
                self._prune_feeds(),
                self._reload(),
            )
            tasks = [asyncio.create_task(duty) for duty in duties]
            supervisor.ready = True
            log.info("ready", host=config.http.host, port=port, streams=len(supervisor.streams()))
            notify("READY=1")
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await self._shut_down(tasks)
        for task in ended:
            task.result()

    async def _shut_down(self, tasks: Sequence[asyncio.Task[object]]) -> None:
        notify("STOPPING=1")
        await self._supervisor.close()
        self._recorder.flush()
        deadline_s = time.monotonic() + (0 if self._publisher.error else LAST_DELIVERY_S)
        while self._publisher.oldest_age_s() and time.monotonic() < deadline_s:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=LAST_DELIVERY_S)
        if self._recorder.held:
            log.error("events are lost: the journal is not writable", lost=len(self._recorder.held))
        log.info("stopped", unsent=self._journal.count_unsent())

    def _end_what_a_crash_left(self, node: str | None) -> None:
        unfinished = self._journal.open_detections()
        ours = [last for last in unfinished if node is None or last.get("node") in (None, node)]
        self._recorder.end(ours, events.DAEMON_DIED)

    async def _tick(self) -> None:
        metrics, dropped = self._supervisor.metrics, 0
        while True:
            self._recorder.flush()
            metrics.outbox.set(self._journal.count_unsent())
            metrics.outbox_age.set(self._publisher.oldest_age_s())
            metrics.unjournaled.set(len(self._recorder.held))
            metrics.dropped.inc(self._recorder.dropped - dropped)
            dropped = self._recorder.dropped
            notify("WATCHDOG=1")
            await asyncio.sleep(TICK_S)

    async def _prune(self) -> None:
        while True:
            config = self._supervisor.config
            older_than = time.time() - config.retention.evidence_days * retention.DAY_S
            max_bytes = int(config.evidence.max_gb * 1e9)
            try:
                await asyncio.to_thread(evidence.prune, config.state, max_bytes, older_than)
                while retention.prune_step(self._journal.database, config.retention, time.time()):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
            except (OSError, sqlite3.Error) as error:
                log.warning("cannot apply the retention limits", error=str(error))
            await asyncio.sleep(PRUNE_EVERY_S)

    async def _prune_feeds(self) -> None:
        while True:
            await asyncio.sleep(PRUNE_FEEDS_EVERY_S)
            if self._feeds and self._feeds.live.references():
                streams = [entry.stream for entry in self._roster.entries().values()]
                try:
                    await asyncio.to_thread(self._feeds.prune, streams, time.time())
                except InputError as error:
                    log.warning("cannot discard a live reference", error=str(error))

    async def _reload(self) -> None:
        while await self._hangup.wait():
            self._hangup.clear()
            notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                await self._apply(self._reread())
                self._supervisor.metrics.reload_success.set(1)
                log.info("reloaded")
            except UsageError as error:
                self._supervisor.metrics.reload_success.set(0)
                log.error("keeping the old configuration", error=str(error))
            notify("READY=1")

    async def _apply(self, new: Config) -> None:
        fixed = {key: getattr(self._supervisor.config, key) for key in NEED_RESTART}
        if changed := [key for key, value in fixed.items() if getattr(new, key) != value]:
            log.warning("some changes need a restart", keys=", ".join(changed))
        await self._supervisor.reconfigure(new.model_copy(update=fixed))
