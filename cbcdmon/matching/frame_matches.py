"""What the papers' detectors hand to their sequence matchers, and what those assert."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from cbcdmon.findings import Region

# Both papers keep this many reference frames for each query frame.
TOP_MATCHES = 20


@dataclass(frozen=True)
class View:
    """The part of the stream's picture that was looked up."""

    region: Region
    mirrored: bool


class FrameMatch(NamedTuple):
    """`reference` is the library's number for it. `view` is None for sound."""

    reference: int
    reference_s: float
    similarity: float
    view: View | None = None


@dataclass(frozen=True)
class Sample:
    """One query frame, or the middle of one sound clip, with its matches from best to worst."""

    detector: str
    stream_s: float
    matches: Sequence[FrameMatch]


# A query frame's time, and the match that a matcher chose for it.
Pair = tuple[float, FrameMatch]


@dataclass(frozen=True)
class Assertion:
    """One detector's video-level match. Reference time is stream time less `offset_s`."""

    detector: str
    reference: int
    score: float
    offset_s: float
    stream_start: float
    stream_end: float
    pairs: Sequence[Pair]

    def overlaps(self, other: "Assertion") -> bool:
        """Formula 8 of the multimodal paper: in the stream, and in the same reference."""
        return self.reference == other.reference and all(
            self.stream_start + shift < other.stream_end
            and other.stream_start < self.stream_end + shift
            for shift in (0, other.offset_s - self.offset_s)
        )


def assertion(detector: str, score: float, pairs: Iterable[Pair], step_s: float) -> Assertion:
    """The copy runs from the first pair to the last, leaving out faint ones, which are chance."""
    pairs = list(pairs)
    faint = 0.6 * max(match.similarity for _, match in pairs)
    pairs = [pair for pair in pairs if pair[1].similarity >= faint]
    offsets_s = sorted(stream_s - match.reference_s for stream_s, match in pairs)
    start_s, end_s = pairs[0][0] - step_s / 2, pairs[-1][0] + step_s / 2
    reference, offset_s = pairs[0][1].reference, offsets_s[len(pairs) // 2]
    return Assertion(detector, reference, min(score, 1.0), offset_s, start_s, end_s, pairs)


class SequenceMatcher(Protocol):
    """Turns one detector's samples over a sliding window into assertions."""

    def feed(self, sample: Sample) -> None: ...

    def assertions(self) -> list[Assertion]: ...
