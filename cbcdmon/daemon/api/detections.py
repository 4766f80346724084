"""Detections and their proof. Events are sent as the journal holds them, without being parsed."""

import asyncio
import json
import sqlite3
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, WithJsonSchema

from cbcdmon.daemon.api import jobs
from cbcdmon.daemon.api.children import run_in_child
from cbcdmon.daemon.api.desk import AtDesk, Desk, Page, Period, Turns
from cbcdmon.daemon.evidence.preview import write_preview
from cbcdmon.daemon.evidence.store import folder_of
from cbcdmon.errors import InputError
from cbcdmon.events import SCHEMA_PATH

KEPT_PREVIEWS = 8
MAX_SCORES = 240
MEDIA_TYPES = {
    ".jpg": "image/jpeg",
    ".mp4": "video/mp4",
    ".ts": "video/mp2t",
    ".mkv": "video/matroska",
}

router = APIRouter(tags=["detections"])
Event = Annotated[dict[str, Any], WithJsonSchema(json.loads(SCHEMA_PATH.read_bytes()))]


class Detections(BaseModel):
    items: list[Event]
    next: str | None


class Previews:
    """A player asks for a clip in several ranges, so the last few previews are kept."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._made: dict[Path, Path] = {}
        self._turns = Turns("previews", running=1, waiting=8)

    async def of(self, clip: Path) -> Path:
        if clip not in self._made:
            async with self._turns.take():
                if clip not in self._made:
                    await self._make(clip)
        return self._made[clip]

    async def _make(self, clip: Path) -> None:
        path = self._desk.new_file()
        await run_in_child(write_preview, clip, path)
        self._made[clip] = path
        if len(self._made) > KEPT_PREVIEWS:
            await asyncio.to_thread(self._made.pop(next(iter(self._made))).unlink)


@router.get("/detections", response_model=Detections)
async def list_detections(
    desk: AtDesk,
    window: Period,
    page: Page,
    airing: str | None = None,
    only_open: Annotated[bool, Query(alias="open", description="Only those on air.")] = False,
) -> Response:
    """The newest event of each detection that started in the period, latest start first."""
    conditions, values = window.conditions()
    values |= {"airing": airing, "limit": page.limit + 1}
    if page.cursor:
        started_at, _, values["detection"] = page.cursor.partition("_")
        try:
            values["before"] = float(started_at)
        except ValueError:
            raise InputError("the cursor is not the `next` of an earlier page") from None
        # One upper bound only: given two, SQLite may seek to the wrong one and scan from there.
        values["end"] = min(window.end, float(started_at) + 0.001)
        conditions += (
            " AND (started_at < :before OR (started_at = :before AND detection < :detection))"
        )
    conditions += " AND airing = :airing" * bool(airing) + " AND open" * only_open
    index = "detections_by_airing" if airing else "detections_open" if only_open else None
    query = (
        f"SELECT started_at, detection, event FROM detections {f'INDEXED BY {index}' * bool(index)}"
        f" WHERE {conditions} ORDER BY started_at DESC, detection DESC LIMIT :limit"
    )
    rows = await desk.read(lambda database: database.execute(query, values).fetchall())
    cursor = "{!r}_{}".format(*rows[-2]) if len(rows) > page.limit else None
    items = ",".join(row[2] for row in rows[: page.limit])
    return json_response(f'{{"items":[{items}],"next":{json.dumps(cursor)}}}')


@router.get("/detections/{detection}", response_model=Event)
async def read_detection(detection: str, desk: AtDesk) -> Response:
    return json_response(await _event_text(desk, detection))


@router.get("/detections/{detection}/scores")
async def read_scores(detection: str, desk: AtDesk) -> list[tuple[float, float]]:
    """Stream seconds and score. Until its end brings the history, they come from its updates."""
    history = json.loads(await _event_text(desk, detection)).get("score_history")
    query = """SELECT json_extract(body, '$.stream_end'), json_extract(body, '$.score') FROM events
        WHERE id > ?1 || '-' AND id < ?1 || '.' ORDER BY seq"""
    points = history or await desk.read(lambda db: db.execute(query, (detection,)).fetchall())
    return list(points[:: len(points) // MAX_SCORES + 1])


@router.get("/detections/{detection}/proof", response_class=FileResponse)
async def download_proof(detection: str, desk: AtDesk) -> Response:
    """A ZIP file of the event, its stills and clip, and their hashes."""
    event = json.loads(await _event_text(desk, detection))
    files = [_kept(desk, event, kind) for kind in event["evidence"] or ()]
    return await desk.download(f"proof-{detection}.zip", jobs.write_proof, event, files)


@router.get("/detections/{detection}/preview", response_class=FileResponse)
async def read_preview(detection: str, request: Request, desk: AtDesk) -> Response:
    """The clip, converted for browsers."""
    clip, _ = _kept(desk, json.loads(await _event_text(desk, detection)), "clip")
    previews: Previews = request.app.state.previews
    return FileResponse(await previews.of(clip), media_type="video/mp4")


@router.get("/evidence/{detection}/{name}", response_class=FileResponse)
async def read_evidence(detection: str, name: str, desk: AtDesk) -> Response:
    """A file that an event's `evidence` links to."""
    path = _file(desk, json.loads(await _event_text(desk, detection)), name)
    return FileResponse(path, media_type=MEDIA_TYPES[path.suffix])


def json_response(text: str) -> Response:
    return Response(text, media_type="application/json")


async def _event_text(desk: Desk, detection: str) -> str:
    def find(database: sqlite3.Connection) -> Any:
        query = "SELECT event FROM detections WHERE detection = ?"
        return database.execute(query, (detection,)).fetchone()

    if row := await desk.read(find):
        return str(row[0])
    raise HTTPException(404, f"there is no detection {detection!r}")


def _kept(desk: Desk, event: Event, kind: str) -> tuple[Path, str]:
    link = (event["evidence"] or {}).get(kind)
    if not link:
        raise HTTPException(404, f"no {kind} was kept")
    return _file(desk, event, link["url"].rpartition("/")[2]), link["sha256"]


def _file(desk: Desk, event: Event, name: str) -> Path:
    """Picks from what is in the folder, rather than joining a client's text to a path."""
    for path in folder_of(desk.config.state, event["detection"]).glob("*"):
        if path.name == name and path.suffix in MEDIA_TYPES:
            return path
    node, cluster = event.get("node"), desk.config.cluster
    elsewhere = node and not (cluster and cluster.node == node)
    raise HTTPException(
        404, f"the proof is on the node {node}" if elsewhere else "no such file is kept"
    )
