"""The streams that are watched."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from cbcdmon.config import StreamConfig
from cbcdmon.daemon.api.desk import AtDesk, Desk
from cbcdmon.daemon.evidence import WallPicture
from cbcdmon.daemon.status import StreamStatus
from cbcdmon.errors import InputError
from cbcdmon.events import format_unix

router = APIRouter(prefix="/streams", tags=["streams"])


class Match(BaseModel):
    detection: str
    reference: str
    started_at: str
    score: float


class Stream(BaseModel):
    """`url` has no credentials. `matching` lists the detections that are open now."""

    id: str
    url: str
    origin: str
    role: str
    state: str
    since: str
    error: str | None
    lag_seconds: float
    reconnects: int
    has_picture: bool
    has_sound: bool
    node: str | None
    matching: list[Match]


class Streams(BaseModel):
    items: list[Stream]


@router.get("")
async def list_streams(desk: AtDesk) -> Streams:
    return Streams(items=await _described(desk, desk.supervisor.streams()))


@router.post("", status_code=201)
async def add_stream(stream: StreamConfig, desk: AtDesk) -> Stream:
    """Takes the keys of a [[streams]] table. The stream is still there after a restart."""
    try:
        await desk.supervisor.add_stream(stream)
    except InputError as error:
        raise HTTPException(409, str(error)) from None
    return await read_stream(stream.id, desk)


@router.get("/{stream}")
async def read_stream(stream: str, desk: AtDesk) -> Stream:
    return (await _described(desk, [_status(desk, stream)]))[0]


@router.delete("/{stream}", status_code=204)
async def remove_stream(stream: str, desk: AtDesk) -> None:
    """409 for a stream of the configuration file."""
    _status(desk, stream)
    try:
        await desk.supervisor.remove_stream(stream)
    except InputError as error:
        raise HTTPException(409, str(error)) from None
    WallPicture(desk.config.state, stream).discard()


@router.get("/{stream}/picture", response_class=Response)
async def read_picture(stream: str, desk: AtDesk) -> Response:
    """A current JPEG. Pictures are made on demand: 204 until the keyframe after a first request."""
    _status(desk, stream)
    jpeg = await desk.in_thread(WallPicture(desk.config.state, stream).ask)
    return Response(jpeg, media_type="image/jpeg") if jpeg else Response(status_code=204)


def _status(desk: Desk, stream: str) -> StreamStatus:
    for status in desk.supervisor.streams():
        if status.id == stream:
            return status
    raise HTTPException(404, f"there is no stream {stream!r}")


async def _described(desk: Desk, statuses: Sequence[StreamStatus]) -> list[Stream]:
    matches = await desk.read(_open_matches)
    return [
        Stream.model_validate(
            vars(status) | {"since": format_unix(status.since), "matching": matches[status.id]}
        )
        for status in statuses
    ]


def _open_matches(database: sqlite3.Connection) -> dict[str, list[Match]]:
    matches = defaultdict(list)
    for stream, detection, reference, start, score in database.execute(
        "SELECT stream, detection, reference, started_at, json_extract(event, '$.score')"
        " FROM detections INDEXED BY detections_open WHERE open ORDER BY started_at"
    ):
        match = Match(
            detection=detection, reference=reference, started_at=format_unix(start), score=score
        )
        matches[stream].append(match)
    return matches
