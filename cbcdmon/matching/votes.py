"""What the scouts hand on: frame matches for the temporal pyramids, and leads to verify."""

from dataclasses import dataclass

from cbcdmon.arrays import Array
from cbcdmon.matching.placement import Placement


@dataclass(frozen=True)
class FrameMatches:
    """One detector's best matches for one stream moment, with similarities from 0 to 1.

    Each row of `reference_s` holds the first and last moment that look alike.
    """

    detector: str
    stream_s: float
    reference: Array
    reference_s: Array
    similarity: Array


@dataclass(frozen=True)
class SoundLead:
    """The sound at `stream_s` may be the reference's at `reference_s`, give or take `reach_s`."""

    number: int
    stream_s: float
    reference_s: float
    reach_s: float
    votes: float
    tempo: float = 1.0
    pitch: float = 1.0
    tempo_reach: float = 0.0


@dataclass(frozen=True)
class PictureLead:
    """The picture looks like the reference at `reference_s`, and perhaps all through `span_s`."""

    number: int
    reference_s: float
    span_s: tuple[float, float]
    placement: Placement
    votes: float
