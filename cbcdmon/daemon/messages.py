"""What the supervisor and a worker say to each other."""

import asyncio
import pickle
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cbcdmon.daemon.evidence import EvidenceLimits
from cbcdmon.events import Event
from cbcdmon.media.options import SourceOptions

HEARTBEAT_S = 0.5
_LENGTH = struct.Struct("!I")


@dataclass(frozen=True)
class FeedTerms:
    """How a stream serves as a live reference."""

    window_s: float
    metadata: Mapping[str, str]
    licensed_streams: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    """One connection to one stream. The only later word to a worker is the reason to stop."""

    stream: str
    connection: str
    url: str = field(repr=False)
    options: SourceOptions
    library: Path
    live: Path | None
    state: Path
    stall_s: float
    evidence: EvidenceLimits | None
    feed: FeedTerms | None  # Without it, the stream is monitored.
    in_cluster: bool


@dataclass(frozen=True)
class Up:
    """The first frame is decoded."""

    started_unix_s: float
    clock: str
    has_picture: bool
    has_sound: bool


@dataclass(frozen=True)
class Progress:
    """The heartbeat. The counts are since the previous one; `effort` is 2, 1 or 0."""

    examined_unix_s: float | None
    lag_s: float
    effort: int
    backlog_bytes: int
    frames_decoded: int
    skipped_s: float
    reduced_s: float


@dataclass(frozen=True)
class Emit:
    event: Event


@dataclass(frozen=True)
class Recorded:
    """The next part of a live reference, for the other nodes of a cluster."""

    started_unix_s: float
    record: bytes


@dataclass(frozen=True)
class Down:
    """The worker's last word."""

    reason: str
    detail: str


Message = Up | Progress | Emit | Recorded | Down


def encode(message: Message) -> bytes:
    data = pickle.dumps(message)
    return _LENGTH.pack(len(data)) + data


async def receive(reader: asyncio.StreamReader) -> Message | None:
    """None once the worker is gone, also if it died in mid-sentence."""
    try:
        (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
        message: Message = pickle.loads(await reader.readexactly(length))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None
    return message
