"""Which streams exist, and which of them this machine watches."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import structlog
from pydantic import ValidationError

from cbcdmon.config import Config, StreamConfig, describe
from cbcdmon.daemon.journal import Journal
from cbcdmon.daemon.messages import Recorded
from cbcdmon.daemon.status import Origin


@dataclass(frozen=True)
class Entry:
    """`epoch` is a cluster's, and grows each time the stream changes owner."""

    stream: StreamConfig
    origin: Origin
    is_ours: bool = True
    epoch: int | None = None


class Roster(Protocol):
    """A single machine's, or a cluster's. It sets `changed` when `entries` would differ."""

    changed: asyncio.Event

    def entries(self) -> Mapping[str, Entry]: ...

    def capacity(self) -> int: ...

    def configure(self, config: Config) -> None: ...

    def add(self, stream: StreamConfig) -> None: ...

    def remove(self, stream_id: str) -> None: ...

    def share(self, stream: str, epoch: int, recorded: Recorded) -> None: ...

    def problems(self) -> list[str]: ...

    async def run(self) -> None: ...


def parse_stream(definition: str | bytes) -> StreamConfig | None:
    """A stored definition that this version refuses must not stop the other streams."""
    try:
        return StreamConfig.model_validate_json(definition)
    except ValidationError as error:
        structlog.get_logger().error("ignoring a stored stream", error=describe(error))
        return None


class LocalRoster:
    """The configuration file's streams, and those added through the API. The file wins."""

    def __init__(self, config: Config, journal: Journal) -> None:
        self.changed = asyncio.Event()
        self._config, self._journal = config, journal
        self._added = {s.id: s for s in map(parse_stream, journal.added_streams()) if s}

    def entries(self) -> Mapping[str, Entry]:
        added = {name: Entry(stream, "api") for name, stream in self._added.items()}
        return added | {stream.id: Entry(stream, "config") for stream in self._config.streams}

    def capacity(self) -> int:
        return self._config.sources.max_streams

    def configure(self, config: Config) -> None:
        self._config = config

    def add(self, stream: StreamConfig) -> None:
        self._journal.add_stream(stream.id, stream.model_dump_json(exclude_defaults=True))
        self._added[stream.id] = stream

    def remove(self, stream_id: str) -> None:
        self._journal.remove_stream(stream_id)
        del self._added[stream_id]

    def share(self, stream: str, epoch: int, recorded: Recorded) -> None:
        """There is no other node to tell."""

    def problems(self) -> list[str]:
        return []

    async def run(self) -> None:
        await asyncio.Future()
