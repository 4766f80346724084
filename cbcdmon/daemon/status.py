"""What the API and the metrics say about a stream."""

from dataclasses import dataclass
from typing import Literal

Origin = Literal["config", "api"]


@dataclass(frozen=True)
class StreamStatus:
    """`url` is redacted, `since` is a Unix time, and `node` is the watcher in a cluster."""

    id: str
    url: str
    origin: Origin
    role: str
    state: Literal["connecting", "up", "down"]
    since: float
    error: str | None = None
    lag_seconds: float = 0.0
    reconnects: int = 0
    has_picture: bool = False
    has_sound: bool = False
    node: str | None = None
