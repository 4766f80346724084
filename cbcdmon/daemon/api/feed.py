"""The live event feed. It reads the journal, so a slow client delays nobody and loses nothing."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request
from fastapi.responses import StreamingResponse

from cbcdmon.daemon.api.desk import AtDesk, Desk, Turns

MAX_FEEDS = 64
BATCH = 200
KEEP_ALIVE_S = 15.0
LAST_POSITION = 2**62

router = APIRouter(tags=["events"])


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/events", response_class=EventStream)
async def follow_events(
    request: Request,
    desk: AtDesk,
    after: Annotated[
        int | None, Query(ge=0, le=LAST_POSITION, description="0 replays every kept event.")
    ] = None,
    last_event_id: Annotated[int | None, Header(ge=0, le=LAST_POSITION)] = None,
) -> EventStream:
    """Server-sent events: `data` is the event, and `id` a position from which to resume."""
    feeds: Turns = request.app.state.feeds
    feeds.check()
    newest = await desk.read(_newest)
    position = next(given for given in (last_event_id, after, newest) if given is not None)
    messages = _messages(desk, feeds, min(position, newest))
    return EventStream(messages, headers={"X-Accel-Buffering": "no"})


async def _messages(desk: Desk, feeds: Turns, position: int) -> AsyncIterator[str]:
    async with feeds.take():
        yield f"retry: 2000\nid: {position}\n\n"
        while not desk.closing.is_set():
            # Listening starts before reading, so that no commit falls between the two.
            waits = (desk.supervisor.changed(), desk.closing.wait())
            wakers = [asyncio.create_task(wait) for wait in waits]
            try:
                await asyncio.sleep(0)
                if rows := await desk.read(partial(_after, position=position)):
                    position = rows[-1][0]
                    yield "".join(f"id: {seq}\ndata: {body}\n\n" for seq, body in rows)
                    continue
                woken, _ = await asyncio.wait(
                    wakers, timeout=KEEP_ALIVE_S, return_when=asyncio.FIRST_COMPLETED
                )
                if not woken:
                    yield ":\n\n"
            finally:
                for waker in wakers:
                    waker.cancel()


def _newest(database: sqlite3.Connection) -> int:
    row = database.execute("SELECT seq FROM sqlite_sequence WHERE name = 'events'").fetchone()
    return int(row[0]) if row else 0


def _after(database: sqlite3.Connection, position: int) -> list[tuple[int, str]]:
    query = "SELECT seq, body FROM events WHERE seq > ? ORDER BY seq LIMIT ?"
    return database.execute(query, (position, BATCH)).fetchall()
