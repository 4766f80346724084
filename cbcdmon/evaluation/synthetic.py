"""Seeded, endless footage: painted scenes under a moving camera, with music or speech.

advert = Footage(1)
write_programme(folder / "advert.mp4", [Piece(advert, 10)])
write_programme(folder / "channel.ts", [Piece(Footage(2), 5), Piece(advert, 6, start_s=2)])
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.evaluation.programme import SAMPLE_RATE, Encoding, Piece, Size, write_programme
from cbcdmon.evaluation.synthetic_sound import music_bar, speech_bar

__all__ = ["Black", "Encoding", "Footage", "Piece", "write_programme"]

MEAN_SHOT_S = 3.0
BAR_S = 2
CANVAS = (960, 540)
# The backdrop is this much larger than the frame, which leaves the camera room to move.
OVERSCAN = 1.4
SPRITES = 5


@dataclass(frozen=True)
class Footage:
    """The same seed and time always give the same content, at any size. Seeds share nothing."""

    seed: int
    sound: Literal["music", "speech"] = "music"

    def frame(self, time_s: float, size: Size = (320, 180)) -> Array:
        shot = int(time_s // MEAN_SHOT_S)
        if time_s < self._cut_s(shot):
            shot -= 1
        elif time_s >= self._cut_s(shot + 1):
            shot += 1
        return _scene(self.seed, shot, size).frame(time_s - self._cut_s(shot))

    def frames(self, times_s: Iterable[float], size: Size) -> Iterator[Array]:
        return (self.frame(time_s, size) for time_s in times_s)

    def samples(self, start_s: float, seconds: float) -> Array:
        bar, length = music_bar if self.sound == "music" else speech_bar, BAR_S * SAMPLE_RATE
        start, count = round(start_s * SAMPLE_RATE), round(seconds * SAMPLE_RATE)
        numbers = range(start // length, (start + count) // length + 1)
        bars = [bar(np.random.default_rng([self.seed, 2, n]), length) for n in numbers]
        return np.concatenate(bars)[start % length :][:count]

    def _cut_s(self, shot: int) -> float:
        return shot * MEAN_SHOT_S + _jitter_s(self.seed, shot) if shot else 0.0


@dataclass(frozen=True)
class Black:
    """Black and silence."""

    def frames(self, times_s: Iterable[float], size: Size) -> Iterator[Array]:
        return (np.zeros((size[1], size[0], 3), np.uint8) for _ in times_s)

    def samples(self, start_s: float, seconds: float) -> Array:
        return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


@lru_cache(maxsize=64)
def _jitter_s(seed: int, shot: int) -> float:
    return float(np.random.default_rng([seed, 0, shot]).uniform(-0.8, 0.8))


class _Scene:
    """One shot: a backdrop that the camera drifts over, and patterned discs that orbit in front."""

    def __init__(self, seed: int, shot: int, size: Size) -> None:
        rng = np.random.default_rng([seed, 1, shot])
        self._size = size
        hue = rng.uniform(0, 180)
        scaled = (round(size[0] * OVERSCAN), round(size[1] * OVERSCAN))
        self._backdrop = _resize(_paint(rng, hue, CANVAS, shapes=170), scaled)
        self._camera = rng.uniform([0, 0, 0, 0.2], [6.3, 6.3, 6.3, 0.45])
        self._orbits = rng.uniform([0, 0, 0.4, 0.4], [6.3, 6.3, 1.1, 1.1], (SPRITES, 4))
        self._sprites = []
        for share in rng.uniform(0.2, 0.38, SPRITES):
            side = max(2, round(min(size) * share))
            mask = np.zeros((side, side), np.uint8)
            cv2.circle(mask, (side // 2, side // 2), side // 2, 1, -1)
            pattern = _paint(rng, hue + 90, (160, 160), shapes=12)
            self._sprites.append((_resize(pattern, (side, side)), mask))

    def frame(self, time_s: float) -> Array:
        width, height = self._size
        x, y, zoom = np.sin(self._camera[:3] + self._camera[3] * time_s)
        scale = 1.08 + 0.08 * zoom
        room = (OVERSCAN - scale) / 2
        view = np.array([[scale, 0, width * room * (1 + x)], [0, scale, height * room * (1 + y)]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        frame = cv2.warpAffine(
            self._backdrop, view, self._size, flags=flags, borderMode=cv2.BORDER_REFLECT
        )
        places = (1 + np.sin(self._orbits[:, :2] + self._orbits[:, 2:] * time_s)) / 2
        for (pattern, mask), (across, down) in zip(self._sprites, places, strict=True):
            side = len(mask)
            left, top = round(across * (width - side)), round(down * (height - side))
            cv2.copyTo(pattern, mask, frame[top : top + side, left : left + side])
        return frame


_scene = lru_cache(maxsize=8)(_Scene)


def _resize(image: Array, size: Size) -> Array:
    shrinks = size[0] < image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def _colours(rng: np.random.Generator, hue: float, shape: tuple[int, int]) -> Array:
    """Neighbouring hues, from dark to light."""
    hsv = rng.uniform([hue - 22, 50, 35], [hue + 22, 200, 255], (*shape, 3))
    hsv[..., 0] %= 180
    return cv2.cvtColor(hsv.astype(np.uint8), cv2.COLOR_HSV2BGR)


def _paint(rng: np.random.Generator, hue: float, size: Size, shapes: int) -> Array:
    """A colour wash, overlaid with ever smaller shapes and a soft grain."""
    canvas = cv2.resize(_colours(rng, hue, (3, 4)), size, interpolation=cv2.INTER_CUBIC)
    radii = np.sort(11 + rng.exponential(20, shapes))[::-1]
    for radius, colour in zip(radii, _colours(rng, hue, (1, shapes))[0].tolist(), strict=True):
        centre = rng.uniform((0, 0), size)
        corners = int(rng.integers(2, 7))
        if corners == 2:
            cv2.circle(canvas, centre.astype(int).tolist(), int(radius * 0.7), colour, -1)
            continue
        angles = (np.arange(corners) + rng.uniform(0, 0.7, corners)) / corners + rng.random()
        spokes = np.stack([np.cos(2 * np.pi * angles), np.sin(2 * np.pi * angles)], axis=1)
        outline = centre + spokes * radius * rng.uniform(0.7, 1.4, (corners, 1))
        cv2.fillPoly(canvas, [outline.astype(np.int32)], colour)
    grain = rng.integers(0, 256, (size[1] // 9, size[0] // 9), dtype=np.uint8)
    texture = cv2.resize(cv2.cvtColor(grain, cv2.COLOR_GRAY2BGR), size)
    return cv2.addWeighted(canvas, 1.0, texture, 0.12, -15)
