"""Verification of a claim on the original DC-SIFT descriptors (multimodal paper, 4.6)."""

import functools
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import cv2

from cbcdmon.arrays import Array
from cbcdmon.engine.uniform.sampling import Part, active_picture
from cbcdmon.fingerprint import dcsift
from cbcdmon.library.store import Library
from cbcdmon.matching.frame_matches import Assertion

_GLIMPSES = 10
_FRAMES_COMPARED = 3


@dataclass(frozen=True, eq=False)
class Glimpse:
    """The views of one frame, at the size that DC-SIFT works on."""

    stream_s: float
    views: Sequence[Array]


def glimpse(stream_s: float, parts: Sequence[Part]) -> Glimpse:
    views = [cv2.resize(part.bgr, dcsift.SIZE, interpolation=cv2.INTER_AREA) for part in parts]
    return Glimpse(stream_s, views)


class Verifier:
    """The reference's descriptors are made afresh from its proxy film, which is far smaller."""

    def __init__(self, library: Library, *, mirror: bool) -> None:
        self._library, self._mirror = library, mirror
        self._glimpses: deque[Glimpse] = deque(maxlen=_GLIMPSES)
        self._describe = functools.lru_cache(_GLIMPSES)(self._describe_views)
        self._compare = functools.lru_cache(64)(self._compare_frames)

    def feed(self, seen: Glimpse) -> None:
        self._glimpses.append(seen)

    def similarity(self, found: Assertion) -> float:
        """The mean over the last few frames that it asserts; 0 where there is no picture."""
        inside = [g for g in self._glimpses if found.stream_start <= g.stream_s < found.stream_end]
        scores = [
            self._compare(seen, found.reference, round(seen.stream_s - found.offset_s, 1))
            for seen in inside[-_FRAMES_COMPARED:]
        ]
        return sum(scores) / max(len(scores), _FRAMES_COMPARED - 1)

    def _describe_views(self, seen: Glimpse) -> list[dcsift.Dense]:
        mirrored = [cv2.flip(view, 1) for view in seen.views if self._mirror]
        return [dcsift.describe(view) for view in (*seen.views, *mirrored)]

    def _compare_frames(self, seen: Glimpse, number: int, reference_s: float) -> float:
        reference = self._library.by_number(number)
        still = self._library.still(reference.id, reference_s) if reference else None
        if still is None:
            return 0.0
        original = dcsift.describe(active_picture(still))
        return max(dcsift.descriptor_similarity(view, original) for view in self._describe(seen))
