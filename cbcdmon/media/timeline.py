"""One continuous timeline for picture and sound, whatever their timestamps do.

Each track has an offset from source time to stream time. Where timestamps jump, packets are held
for a few frames, until the earliest picture after the jump is known. That picture then follows
the last one before the jump, and the sound takes the same offset, which keeps the two in step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

Payload = TypeVar("Payload")

WRAP_S = 2**33 / 90_000
# A longer gap in a broadcast recording is a jump; a shorter one is lost packets. FFmpeg agrees.
LONGEST_HOLE_S = 10.0
# Decode times that fall back by less than this are jitter, not a jump.
JITTER_S = 0.3
# Steps up to this long are ordinary, and need no further thought.
ORDINARY_STEP_S = 1.0
# How far apart a multiplexer may put the picture and sound of one moment.
SKEW_S = 2.0
MAX_HELD = 400
_REORDER_S = 0.5
_TICK_S = 0.001


@dataclass(slots=True)
class Stamp(Generic[Payload]):
    """A packet's times: source times on the way in, stream times on the way out."""

    picture: bool
    decode_s: float | None
    present_s: float | None
    duration_s: float
    key: bool
    payload: Payload
    shown: bool = True  # False for a picture that an edit list only needs as a reference.


@dataclass(slots=True)
class _Track:
    offset_s: float | None = None
    decode_s: float = -math.inf
    next_decode_s: float = 0.0
    end_s: float = 0.0


def _unwrap(seconds: float) -> float:
    """The equivalent difference nearest to zero, modulo the 33-bit clock."""
    return math.remainder(seconds, WRAP_S)


class Timeline(Generic[Payload]):
    """Feed stamps in the order of arrival. `longest_hole_s` tells loss from a forward jump.

    `priming_s` is the start of a lone sound track that its decoder drops.
    """

    def __init__(
        self,
        has_picture: bool,
        longest_hole_s: Callable[[], float] = lambda: LONGEST_HOLE_S,
        priming_s: float = 0.0,
    ) -> None:
        self._has_picture = has_picture
        self._longest_hole_s = longest_hole_s
        self._picture, self._sound = _Track(), _Track(next_decode_s=-priming_s)
        self._held: list[Stamp[Payload]] = []

    def feed(self, stamp: Stamp[Payload]) -> list[Stamp[Payload]]:
        """The stamps that now have a place, each track's in the order they came."""
        waiting = self._held and any(held.picture == stamp.picture for held in self._held)
        if not waiting and self._place(stamp):
            return [stamp]
        self._held.append(stamp)
        return self._rejoin() if self._seen_enough() else []

    def flush(self) -> list[Stamp[Payload]]:
        placed = []
        while self._held:
            placed += self._rejoin()
        return placed

    def splice(self) -> list[Stamp[Payload]]:
        """The source announces that its timestamps start afresh."""
        placed = self.flush()
        self._picture.offset_s = self._sound.offset_s = None
        return placed

    def _place(self, stamp: Stamp[Payload]) -> bool:
        track, other = self._tracks(stamp)
        source_s = stamp.present_s if stamp.decode_s is None else stamp.decode_s
        if source_s is None:
            self._settle(stamp, track, track.next_decode_s)
            return True
        own_s, others_s = track.offset_s, other.offset_s
        if own_s is not None and others_s in (None, own_s):
            step_s = source_s + own_s - track.next_decode_s
            if -JITTER_S <= step_s <= ORDINARY_STEP_S:
                self._settle(stamp, track, source_s + own_s)
                return True
        # A wrap, a hole, or a track that joins or follows the other: take the least step.
        from_s = track.next_decode_s if own_s is not None else other.next_decode_s
        newest_s = max(from_s, other.next_decode_s)
        longest_s = newest_s - from_s + max(ORDINARY_STEP_S, self._longest_hole_s())
        fits = []
        for offset_s in {own_s, others_s}:
            if offset_s is not None:
                step_s = _unwrap(source_s + offset_s - from_s)
                if own_s is None:
                    fit = abs(step_s) <= longest_s + SKEW_S
                else:  # Sound may overlap itself at a splice, since the picture places that.
                    follows = offset_s != own_s and not stamp.picture
                    fit = -(SKEW_S if follows else JITTER_S) <= step_s <= longest_s
                if fit:
                    fits.append((abs(step_s), step_s, offset_s))
        if not fits:
            return False
        _, step_s, track.offset_s = min(fits)
        self._settle(stamp, track, from_s + step_s)
        return True

    def _tracks(self, stamp: Stamp[Payload]) -> tuple[_Track, _Track]:
        """The stamp's own track, and the other."""
        return (self._picture, self._sound) if stamp.picture else (self._sound, self._picture)

    def _is_plausible(self, delay_s: float, stamp: Stamp[Payload]) -> bool:
        """Whether reordering can put this long between decoding and presenting."""
        return 0 <= delay_s <= max(SKEW_S, 17 * stamp.duration_s, self._longest_hole_s())

    def _settle(self, stamp: Stamp[Payload], track: _Track, decode_s: float) -> None:
        delay_s = 0.0
        if stamp.decode_s is not None and stamp.present_s is not None:
            delay_s = stamp.present_s - stamp.decode_s
            if not 0 <= delay_s <= ORDINARY_STEP_S:
                delay_s = _unwrap(delay_s)
                if not self._is_plausible(delay_s, stamp):
                    delay_s = 0.0  # A damaged presentation time.
        present_s = decode_s + delay_s
        if stamp.decode_s is None and stamp.present_s is not None and stamp.picture:
            # Presentation times go to and fro, but a muxer needs decode times that ascend.
            decode_s = max(track.decode_s + _TICK_S, present_s - _REORDER_S)
            track.next_decode_s = max(track.next_decode_s, decode_s)
        else:
            track.next_decode_s = decode_s + stamp.duration_s
        track.decode_s = stamp.decode_s = decode_s
        stamp.present_s = present_s
        end_s = stamp.present_s + stamp.duration_s
        if end_s > track.end_s:
            track.end_s = end_s

    def _run(self, picture: bool) -> list[Stamp[Payload]]:
        return [stamp for stamp in self._held if stamp.picture == picture]

    def _seen_enough(self) -> bool:
        if len(self._held) >= MAX_HELD or not self._has_picture:
            return True
        pictures = [stamp for stamp in self._run(True) if stamp.shown]
        if not pictures:
            return sum(stamp.duration_s for stamp in self._run(False)) > 2 * SKEW_S
        if self._sound_was_running() and not self._run(False):
            return sum(stamp.duration_s for stamp in pictures) > SKEW_S / 2
        # No picture is presented before it is decoded, so none can now precede the first.
        first_s, last_s = pictures[0].present_s, pictures[-1].decode_s
        if len(pictures) > 16 or first_s is None:
            return True
        return last_s is not None and _unwrap(last_s - first_s) >= 0

    def _sound_was_running(self) -> bool:
        return self._sound.end_s > max(0.0, self._picture.end_s - SKEW_S)

    def _frames_lost_s(self, offset_s: float, frame_s: float) -> float:
        """If the sound would overlap itself by whole frames, the splice cost that many pictures."""
        sounds = self._run(False)
        if not self._sound_was_running() or not sounds or sounds[0].present_s is None:
            return 0.0
        # An encoder's first frame of sound is only priming.
        resumes_s = sounds[0].present_s + sounds[0].duration_s + offset_s
        overlap_s = _unwrap(self._sound.end_s - resumes_s)
        return overlap_s // frame_s * frame_s if 0 < overlap_s < JITTER_S else 0.0

    def _rejoin(self) -> list[Stamp[Payload]]:
        """Start a new stretch where the last one ended, and place what was held."""
        run = self._run(True) or self._run(False)
        first = run[0]
        track, other = self._tracks(first)
        source_s = first.present_s if first.decode_s is None else first.decode_s
        if source_s is None:
            source_s = 0.0
        if first.picture and (first.key or track.offset_s is None):
            delays_s = [
                _unwrap(stamp.present_s - source_s)
                for stamp in run
                if stamp.present_s is not None and stamp.shown
            ]
            nearby_s = [delay_s for delay_s in delays_s if self._is_plausible(delay_s, first)]
            decode_s = track.end_s - min(nearby_s, default=0.0)
            decode_s += self._frames_lost_s(decode_s - source_s, first.duration_s)
        else:
            decode_s = track.next_decode_s
        if decode_s < other.next_decode_s - SKEW_S:
            decode_s = other.next_decode_s  # This track was away while the other went on.
        track.offset_s, track.next_decode_s = decode_s - source_s, decode_s
        self._settle(first, track, decode_s)
        held, self._held = self._held, []
        placed = [first]
        for stamp in held:
            if stamp is not first:
                placed += self.feed(stamp)
        return placed
