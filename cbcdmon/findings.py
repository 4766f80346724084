"""What the engine decides about a stream, before ids and UTC make an event of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Track = Literal["picture", "sound"]

REFERENCE_FINISHED = "reference_finished"
CONTENT_CHANGED = "content_changed"
SUPERSEDED = "superseded"
END_OF_FILE = "end_of_file"


@dataclass(frozen=True)
class Region:
    """A rectangle in shares of the stream's picture."""

    x: float
    y: float
    width: float
    height: float

    def overlap(self, other: "Region") -> float:
        """The common area, as a share of the larger rectangle."""
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        larger = max(self.width * self.height, other.width * other.height)
        return max(width, 0) * max(height, 0) / max(larger, 1e-9)


@dataclass(frozen=True)
class Alterations:
    """How the copy differs from its reference. `mirrored` and `region` need a picture match."""

    speed: float
    mirrored: bool | None
    region: Region | None
    tracks: tuple[Track, ...]


@dataclass(frozen=True)
class Finding:
    """The state of one detection. `number` counts the detections of one engine from 1."""

    kind: Literal["started", "updated", "ended"]
    number: int
    reference: str
    metadata: Mapping[str, str]
    stream_start: float
    stream_end: float
    stream_time: float
    reference_start: float
    reference_end: float
    reference_seconds: float
    coverage: float
    score: float
    detectors: Mapping[str, float]
    alterations: Alterations
    alternatives: tuple[str, ...] = ()
    reason: str | None = None
    # On `ended`: at most 120 pairs of (stream seconds, fused score).
    score_history: tuple[tuple[float, float], ...] = ()
    # The tracks that the reference has, whichever of them aired.
    reference_tracks: tuple[Track, ...] = ()
    # Where the reference is a live feed: the UTC of its second 0, as a Unix time.
    reference_epoch: float | None = None
