"""Uniform sampling, and the views of a sampled frame that are looked up."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cbcdmon.arrays import Array
from cbcdmon.findings import Region
from cbcdmon.fingerprint.inset import Box, InsetFinder, is_black, without_borders
from cbcdmon.matching.frame_matches import View
from cbcdmon.media.decoder import FrameDecoder
from cbcdmon.media.files import MediaFile
from cbcdmon.media.frames import Frame

LONGER_SIDE = 384
# A frame stands in for earlier sampling times that had none of their own, up to this far back.
_STANDS_IN_S = 1.0
# After a longer hole, only this much of it is reported as empty: more than any matcher's window.
LONGEST_HOLE_S = 30.0
_SMALLEST_VIEW = 16


@dataclass(frozen=True)
class Part:
    """A view of a frame and its BGR pixels, which are not yet mirrored."""

    view: View
    bgr: Array


class FrameSampler:
    """Picks the frame nearest to each multiple of 1 / fps."""

    def __init__(self, fps: float) -> None:
        self._fps = fps
        self._next: int | None = None

    def feed(self, frame: Frame) -> Iterator[tuple[int, Array | None]]:
        """The sample numbers that are now due, with None for black or missing pictures."""
        due = math.floor((frame.stream_s + frame.duration_s / 2 + 1e-6) * self._fps)
        oldest = due - round(LONGEST_HOLE_S * self._fps)
        first = max(due if self._next is None else self._next, oldest, 0)
        if first > due:
            return
        self._next = due + 1
        bgr = usable_picture(frame)
        for number in range(first, due + 1):
            yield number, bgr if due - number < _STANDS_IN_S * self._fps else None


def usable_picture(frame: Frame) -> Array | None:
    bgr = frame.bgr(LONGER_SIDE)
    return bgr if min(bgr.shape[:2]) >= _SMALLEST_VIEW and not is_black(bgr) else None


def active_picture(bgr: Array) -> Array:
    """The one view of a reference frame."""
    return without_borders(bgr).of(bgr)


def sampled_pictures(path: Path, fps: float) -> Iterator[Array]:
    decoder, sampler = FrameDecoder(LONGER_SIDE), FrameSampler(fps)
    with MediaFile(path) as file:
        for packet in file.packets():
            for frame in decoder.feed(packet) if packet.track == "picture" else ():
                yield from (active_picture(p) for _, p in sampler.feed(frame) if p is not None)


class Splitter:
    """Splits a stream's frames into the whole, the inset and, if wanted, the background."""

    def __init__(self, *, inset: bool, background: bool) -> None:
        self._finder = InsetFinder() if inset or background else None
        self._inset, self._background = inset, background

    def parts(self, bgr: Array) -> list[Part]:
        whole = without_borders(bgr)
        parts = [_part(bgr, whole)]
        found = self._finder.find(bgr) if self._finder else None
        if found and self._inset:
            parts.append(_part(bgr, without_borders(bgr, found)))
        if found and self._background:
            covered = bgr.copy()
            found.of(covered)[:] = found.of(bgr).mean(axis=(0, 1))
            parts.append(_part(covered, whole))
        return parts


def _part(bgr: Array, box: Box) -> Part:
    height, width = bgr.shape[:2]
    size = (box.right - box.left) / width, (box.bottom - box.top) / height
    return Part(View(Region(box.left / width, box.top / height, *size), False), box.of(bgr))
