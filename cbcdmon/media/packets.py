"""Compressed packets on the stream's timeline, and what it takes to decode them."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import av

Track = Literal["picture", "sound"]

TICKS_PER_S = 90_000
TIME_BASE = Fraction(1, TICKS_PER_S)

# DCI 4K and a little more. A decoder holds up to 17 pictures, so this bounds a worker's memory.
MAX_PIXELS = 4096 * 2304


@dataclass(frozen=True, slots=True, eq=False)
class Codec:
    """How a track is coded. Compared by identity: a change of coding makes a new object."""

    name: str
    extradata: bytes | None = None
    tag: str = "\0\0\0\0"
    width: int = 0
    height: int = 0
    pixel_format: str | None = None
    bits_per_coded_sample: int = 0
    rotation: int = 0  # Degrees counterclockwise that make the picture upright.
    sample_aspect: Fraction | None = None  # The container's, where it overrides the bitstream's.
    in_decode_order: bool = False  # The container times packets, not pictures, as AVI does.
    sample_rate: int = 0
    layout: str | None = None
    # The demuxer's own decoder, for the codecs that need parameters which PyAV does not expose.
    borrowed: av.AudioCodecContext | None = None


@dataclass(frozen=True, slots=True)
class Packet:
    """One coded frame. `data.pts` and `data.dts` are on the timeline too, in TIME_BASE."""

    track: Track
    stream_s: float
    duration_s: float
    key: bool
    data: av.Packet[Any]
    codec: Codec
