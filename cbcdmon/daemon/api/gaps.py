"""Periods that were not watched, alone and beside the airings."""

import json
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from fastapi import APIRouter, Response
from pydantic import BaseModel

from cbcdmon.daemon.api.desk import AtDesk, Page, Period
from cbcdmon.daemon.api.detections import json_response
from cbcdmon.daemon.reports.coverage import Blind, blind_periods, first_record, streams_in
from cbcdmon.daemon.reports.window import Window
from cbcdmon.events import format_unix

MAX_PER_LANE = 2000
# A page of the timeline takes no more lanes once it has about this much JSON.
FULL_PAGE_BYTES = 500_000
DAY_S = 86_400
# SQLite builds this JSON without the interpreter's lock, so a full timeline delays no alert.
LANE_QUERY = """
SELECT count(*), json_group_array(json_object(
    'detection', detection, 'reference', reference,
    'started_at', strftime('%Y-%m-%dT%H:%M:%fZ', started_at, 'unixepoch'),
    'ended_at', strftime('%Y-%m-%dT%H:%M:%fZ', ended_at, 'unixepoch')))
FROM (SELECT detection, reference, started_at, ended_at FROM detections
    INDEXED BY detections_by_stream
    WHERE stream = :stream AND started_at < :end AND ended_at > :start
    AND started_at >= :start - (SELECT max(ended_at - started_at) FROM detections)
    ORDER BY started_at LIMIT :limit)"""

router = APIRouter(tags=["gaps"])


class Gap(BaseModel):
    stream: str
    started_at: str
    ended_at: str
    seconds: float
    reason: str


class Gaps(BaseModel):
    items: list[Gap]
    next: str | None


class Mark(BaseModel):
    detection: str
    reference: str
    started_at: str
    ended_at: str


class Lane(BaseModel):
    stream: str
    airings: list[Mark]
    gaps: list[Gap]
    truncated: bool


class Timeline(BaseModel):
    started_at: str
    ended_at: str
    items: list[Lane]
    next: str | None


@router.get("/gaps")
async def list_gaps(desk: AtDesk, window: Period, page: Page) -> Gaps:
    """Every period in which a stream was not watched, by stream and then by time."""
    current = [status.id for status in desk.supervisor.streams()]
    from_time, _, from_stream = page.cursor.partition("_")

    def periods(database: sqlite3.Connection) -> Iterator[Blind]:
        start = window.start or first_record(database)
        for stream in streams_in(database, window, current):
            if stream >= from_stream:
                for blind in blind_periods(database, stream, start, window.end):
                    if stream > from_stream or format_unix(blind.start) >= from_time:
                        yield blind

    found = await desk.read(lambda database: list(islice(periods(database), page.limit + 1)))
    cursor = f"{format_unix(found[-1].start)}_{found[-1].stream}" if found[page.limit :] else None
    return Gaps(items=list(map(_gap, found[: page.limit])), next=cursor)


@router.get("/timeline", response_model=Timeline)
async def read_timeline(desk: AtDesk, window: Period, page: Page) -> Response:
    """A lane for each stream, with its detections and gaps. The default is the last 24 hours."""
    current = [status.id for status in desk.supervisor.streams()]
    end = time.time() if window.end == Window.end else window.end
    window = replace(window, start=window.start or end - DAY_S, end=end)

    def draw(database: sqlite3.Connection) -> str:
        streams = [name for name in streams_in(database, window, current) if name > page.cursor]
        lanes: list[str] = []
        while streams[len(lanes) : page.limit] and sum(map(len, lanes)) < FULL_PAGE_BYTES:
            lanes.append(_lane(database, streams[len(lanes)], window))
        head = {
            "started_at": format_unix(window.start),
            "ended_at": format_unix(window.end),
            "next": streams[len(lanes) - 1] if streams[len(lanes) :] else None,
        }
        return _with_raw(head, "items", f"[{','.join(lanes)}]")

    return json_response(await desk.read(draw))


def _lane(database: sqlite3.Connection, stream: str, window: Window) -> str:
    values = {"stream": stream, "start": window.start, "end": window.end, "limit": MAX_PER_LANE}
    count, airings = database.execute(LANE_QUERY, values).fetchone()
    periods = blind_periods(database, stream, window.start, window.end)
    lane = {
        "stream": stream,
        "gaps": [_gap(blind).model_dump() for blind in periods[:MAX_PER_LANE]],
        "truncated": max(count, len(periods)) >= MAX_PER_LANE,
    }
    return _with_raw(lane, "airings", airings)


def _with_raw(fields: object, key: str, json_text: str) -> str:
    return f'{json.dumps(fields)[:-1]},"{key}":{json_text}}}'


def _gap(blind: Blind) -> Gap:
    return Gap(
        stream=blind.stream,
        started_at=format_unix(blind.start),
        ended_at=format_unix(blind.end),
        seconds=round(blind.end - blind.start, 3),
        reason=blind.reason,
    )
