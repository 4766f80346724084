"""The way into the journal. It rides out a full disk, and wakes whoever waits for events."""

import asyncio
import sqlite3
from collections.abc import Iterable

import structlog

from cbcdmon.daemon import evidence
from cbcdmon.daemon.journal import Journal, Watched
from cbcdmon.events import Event, interrupted_end

# Events held in memory while the journal cannot be written. Beyond this, updates are dropped, and
# beyond twice this, everything.
MAX_HELD = 25_000

log = structlog.get_logger()


class Recorder:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.held: list[Event] = []
        self.dropped = 0
        self.problem: str | None = None
        self._periods: dict[str, Watched] = {}
        self._committed = asyncio.Event()

    def record(self, event: Event) -> None:
        limit = MAX_HELD if event["type"] == "copy.updated" else 2 * MAX_HELD
        if len(self.held) >= limit:
            self.dropped += 1
            return
        self.held.append(event)
        if self.problem is None:
            self.flush()

    def end(self, unfinished: Iterable[Event], reason: str, stamp: Event | None = None) -> None:
        """Ends detections whose engine cannot, given the last event of each."""
        for last in unfinished:
            end = interrupted_end(last, reason) | (stamp or {})
            if last["evidence"] and end.get("node") == last.get("node"):
                kept = evidence.recover(self.journal.state, last["detection"])
                end["evidence"] = (kept or {}) | last["evidence"]
            self.record(end)

    def watch(self, period: Watched) -> None:
        """Written with the next flush."""
        if len(self._periods) < MAX_HELD:
            self._periods[period.connection] = period

    def flush(self) -> None:
        if not self.held and not self._periods:
            return
        try:
            self.journal.write(self.held, self._periods.values())
        except sqlite3.Error as error:
            if self.problem is None:
                log.error("cannot write the journal; holding events in memory", error=str(error))
            self.problem = f"the journal cannot be written: {error}"
            return
        if self.problem:
            log.info("the journal can be written again", events=len(self.held))
        if self.held:
            self.notify()
        self.held, self._periods, self.problem = [], {}, None

    def notify(self) -> None:
        self._committed.set()
        self._committed = asyncio.Event()

    async def changed(self) -> None:
        """Returns at the next commit of events."""
        await self._committed.wait()
