"""The papers' preprocessing: black frames, dark borders and pictures in pictures."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbcdmon.arrays import Array

# A frame with a lower mean luminance and nothing bright in it is black.
_BLACK = 12
_BRIGHT = 40
# A border may be as light as this, after a change of contrast or a camcorder.
_LIGHTEST_BORDER = 80
# A row or column that is nearly all within this of the border's luminance is border too.
_BORDER_SPREAD = 22
# The step in any colour that makes a full edge vote.
_EDGE = 20
# The share of its votes that an edge keeps from one sampled frame to the next.
_MEMORY = 0.65
_LINES = 14
_SMALLEST, _LARGEST = 0.2, 0.82
# The mean vote along an inset's sides. Lowering it finds fainter insets, and more furniture.
_SUPPORT = 0.52


@dataclass(frozen=True)
class Box:
    """Pixels. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    def of(self, image: Array) -> Array:
        return image[self.top : self.bottom, self.left : self.right]


def is_black(bgr: Array) -> bool:
    gray = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    return bool(gray.mean() < _BLACK and (gray > _BRIGHT).mean() < 0.002)


def without_borders(bgr: Array, box: Box | None = None) -> Box:
    """What is left of the box, or of the whole, without its dark margins."""
    box = box or Box(0, 0, bgr.shape[1], bgr.shape[0])
    gray = cv2.cvtColor(box.of(bgr), cv2.COLOR_BGR2GRAY)
    sides = (gray[0], gray[-1], gray[:, 0], gray[:, -1])
    border = min((side.mean() for side in sides if side.std() < 6), default=255)
    lit = gray > _BORDER_SPREAD + (border if border < _LIGHTEST_BORDER else 0)
    columns, rows = (np.flatnonzero(lit.mean(axis=axis) > 0.12) for axis in (0, 1))
    # A dark scene with one lit corner has no border.
    if len(columns) < lit.shape[1] / 4 or len(rows) < lit.shape[0] / 4:
        return box
    left, right, top, bottom = map(int, (columns[0], columns[-1] + 1, rows[0], rows[-1] + 1))
    return Box(box.left + left, box.top + top, box.left + right, box.top + bottom)


class InsetFinder:
    """A Hough transform for level and upright lines, over edges that stay from frame to frame."""

    def __init__(self) -> None:
        self._upright: Array = np.zeros((0, 0), np.float32)
        self._level: Array = self._upright

    def find(self, bgr: Array) -> Box | None:
        """The best-supported rectangle, given each sampled frame in turn."""
        upright, level = _edge_votes(bgr), _edge_votes(cv2.transpose(bgr))
        if upright.shape == self._upright.shape:
            upright = cv2.addWeighted(self._upright, _MEMORY, upright, 1 - _MEMORY, 0)
            level = cv2.addWeighted(self._level, _MEMORY, level, 1 - _MEMORY, 0)
        self._upright, self._level = upright, level
        height, width = upright.shape
        if min(height, width) < 4 * _LINES:
            return None
        (left, right), (top, bottom) = _line_pairs(upright), _line_pairs(level)
        sides = [_support(upright, line, top, bottom) for line in (left, right)]
        sides += [_support(level, line, left, right).T for line in (top, bottom)]
        wide, tall = ((right - left) / width)[:, None], ((bottom - top) / height)[None]
        # Insets are shaped much like the picture, and one weak side is often just camouflage.
        scores = 0.7 * np.mean(sides, axis=0) + 0.3 * np.min(sides, axis=0)
        scores -= 0.35 * np.abs(np.log(wide / tall))
        if not scores.size or scores.max() < _SUPPORT:
            return None
        i, j = np.unravel_index(scores.argmax(), scores.shape)
        return Box(int(left[i]) + 1, int(top[j]) + 1, int(right[i]), int(bottom[j]))


def _edge_votes(bgr: Array) -> Array:
    """From 0 to 1 for each pixel: how far its step across exceeds the steps beside it."""
    step = np.zeros(bgr.shape[:2], np.uint8)
    blue, green, red = cv2.split(cv2.absdiff(bgr[:, 2:], bgr[:, :-2]))
    step[:, 1:-1] = cv2.max(cv2.max(blue, green), red)
    ridge = cv2.morphologyEx(step, cv2.MORPH_TOPHAT, np.ones((1, 5), np.uint8))
    votes: Array = np.sqrt(np.minimum(ridge, _EDGE) * np.float32(1 / _EDGE))
    return votes


def _line_pairs(votes: Array) -> tuple[Array, Array]:
    """Pairs of the strongest columns that are an inset's width apart."""
    height, width = votes.shape
    # A side spans only part of its line, so the accumulator holds the line's best stretch.
    stretch = cv2.blur(votes, (1, height // 4)).max(axis=0)
    peaks = stretch * (stretch >= cv2.dilate(stretch[None], np.ones((1, 5), np.uint8))[0])
    lines = np.sort(np.argsort(peaks)[-_LINES:])
    apart = (lines[None] - lines[:, None]) / width
    first, second = np.nonzero((apart >= _SMALLEST) & (apart <= _LARGEST))
    return lines[first], lines[second]


def _support(votes: Array, columns: Array, starts: Array, ends: Array) -> Array:
    """The mean vote of each column over each span of rows: columns x spans."""
    running = np.cumsum(votes[:, columns].T, axis=1)
    means: Array = (running[:, ends] - running[:, starts]) / (ends - starts)
    return means
