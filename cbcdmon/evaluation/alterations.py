"""TRECVID's 8 picture transformations. Each draws its strength at random, for one recording."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import av
import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.evaluation.programme import PictureAlteration, Size, Source

FPS = 25
_WORDS = ("LIVE", "REPLAY", "WEATHER", "UP NEXT", "EXCLUSIVE", "CHANNEL 9")


@dataclass(frozen=True)
class Studio:
    """`other` is unrelated footage, for the second picture of a picture in picture."""

    rng: np.random.Generator
    size: Size
    other: Source

    def either(self, *choices: float) -> float:
        return float(self.rng.choice(choices))

    def box(self, smallest: float, largest: float) -> tuple[slice, slice]:
        """Rows and columns of a rectangle in the picture's shape, at a random place."""
        size = np.array(self.size[::-1])
        sides = np.rint(size * self.rng.uniform(smallest, largest)).astype(int)
        top, left = np.rint((size - sides) * self.rng.random(2)).astype(int)
        return slice(top, top + sides[0]), slice(left, left + sides[1])


Maker = Callable[[Studio], PictureAlteration]


def in_turn(*makers: Maker) -> Maker:
    def make(studio: Studio) -> PictureAlteration:
        steps = [maker(studio) for maker in makers]

        def alter(frame: Array, time_s: float) -> Array:
            for step in steps:
                frame = step(frame, time_s)
            return frame

        return alter

    return make


def some_of(count: int, *makers: Maker) -> Maker:
    def make(studio: Studio) -> PictureAlteration:
        return in_turn(*(makers[n] for n in studio.rng.permutation(len(makers))[:count]))(studio)

    return make


def _paste(behind: Array, front: Array, box: tuple[slice, slice]) -> Array:
    behind[box] = cv2.resize(front, behind[box].shape[1::-1], interpolation=cv2.INTER_AREA)
    return behind


def _tones(curve: Callable[[Array], Array]) -> PictureAlteration:
    table = np.clip(255 * curve(np.linspace(0, 1, 256)), 0, 255).astype(np.uint8)
    return lambda frame, _: cv2.LUT(frame, table)


def _write(frame: Array, text: str, x: float, y: float, height: float) -> Array:
    for colour, weight in (((0, 0, 0), 4), ((255, 255, 255), 1)):
        font = cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(frame, text, (round(x), round(y)), font, height / 24, colour, weight)
    return frame


def gamma(studio: Studio) -> PictureAlteration:
    power = studio.rng.uniform(1.4, 2.4) ** studio.either(-1, 1)
    return _tones(lambda tone: tone**power)


def contrast(studio: Studio) -> PictureAlteration:
    gain = studio.rng.uniform(1.3, 1.9) ** studio.either(-1, 1)
    return _tones(lambda tone: 0.5 + gain * (tone - 0.5))


def blur(studio: Studio) -> PictureAlteration:
    sigma = studio.size[0] * studio.rng.uniform(0.002, 0.005)
    return lambda frame, _: cv2.GaussianBlur(frame, (0, 0), sigma)


def noise(studio: Studio, strongest: float = 18) -> PictureAlteration:
    width, height = studio.size
    sigma = strongest * studio.rng.uniform(0.4, 1)
    grain = studio.rng.normal(0, sigma, (2 * height, width, 3)).astype(np.int16)

    def alter(frame: Array, _: float) -> Array:
        return cv2.add(frame, grain[studio.rng.integers(height) :][:height], dtype=cv2.CV_8U)

    return alter


def frame_dropping(studio: Studio) -> PictureAlteration:
    period_s = studio.rng.uniform(0.8, 1.6)
    return lambda frame, time_s: frame * 0 if time_s % period_s > period_s - 0.12 else frame


def _moved(studio: Studio, scale: Array, shift: Array) -> PictureAlteration:
    """Scaled about the middle, then shifted by shares of the picture."""
    size = np.array(studio.size)
    matrix = np.column_stack([np.diag(scale), size * ((1 - scale) / 2 + shift)])
    return lambda frame, _: cv2.warpAffine(frame, matrix, studio.size)


def ratio(studio: Studio) -> PictureAlteration:
    return _moved(studio, studio.rng.permutation([0.75, 1]), np.zeros(2))


def shift(studio: Studio) -> PictureAlteration:
    return _moved(studio, np.ones(2), studio.rng.uniform(0.03, 0.14, 2) * studio.either(-1, 1))


def crop(studio: Studio) -> PictureAlteration:
    box = studio.box(0.75, 0.92)
    return lambda frame, _: cv2.resize(frame[box], studio.size)


def mirror(_: Studio) -> PictureAlteration:
    return lambda frame, _: cv2.flip(frame, 1)


def caption(studio: Studio) -> PictureAlteration:
    (width, height), text = studio.size, "  ".join(studio.rng.permutation(_WORDS)[:3])
    return lambda frame, t: _write(
        frame, text, width * (0.8 - t / 8 % 2), height * 0.93, height / 9
    )


def pattern(studio: Studio) -> PictureAlteration:
    (rows, columns), colour = studio.box(0.2, 0.4), studio.rng.integers(0, 256, 3)
    text = str(studio.rng.choice(_WORDS))

    def alter(frame: Array, _: float) -> Array:
        frame[rows, columns] = colour
        return _write(frame, text, columns.start, (rows.start + rows.stop) / 2, len(frame) / 16)

    return alter


def _two_pictures(studio: Studio, copy_in_front: bool) -> PictureAlteration:
    box = studio.box(0.3, 0.5)
    others = studio.other.frames((number / FPS for number in itertools.count()), studio.size)
    if copy_in_front:
        return lambda frame, _: _paste(next(others).copy(), frame, box)
    return lambda frame, _: _paste(frame, next(others), box)


def inset(studio: Studio) -> PictureAlteration:
    return _two_pictures(studio, copy_in_front=True)


def behind_inset(studio: Studio) -> PictureAlteration:
    return _two_pictures(studio, copy_in_front=False)


def _recoded(studio: Studio, scale: float, quantiser: int) -> PictureAlteration:
    """Through MPEG-4, which gives each frame back at once."""
    encoder = av.VideoCodecContext.create("mpeg4", "w")
    encoder.width, encoder.height = size = [round(side * scale / 2) * 2 for side in studio.size]
    encoder.pix_fmt, encoder.time_base, encoder.gop_size = "yuv420p", Fraction(1, FPS), 100
    encoder.options = {"qmin": str(quantiser), "qmax": str(quantiser), "threads": "1"}
    decoder, numbers = av.VideoCodecContext.create("mpeg4", "r"), itertools.count()
    decoder.thread_count = 1

    def alter(frame: Array, _: float) -> Array:
        small = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
        picture = av.VideoFrame.from_ndarray(np.asarray(small, np.uint8), format="bgr24")
        picture.pts = next(numbers)
        (decoded,) = (back for packet in encoder.encode(picture) for back in decoder.decode(packet))
        return cv2.resize(decoded.to_ndarray(format="bgr24"), studio.size)

    return alter


def reencoding(studio: Studio) -> PictureAlteration:
    return _recoded(studio, studio.rng.uniform(0.3, 0.5), int(studio.rng.integers(12, 24)))


def compression(studio: Studio) -> PictureAlteration:
    return _recoded(studio, 1, int(studio.rng.integers(20, 32)))


def _screen(studio: Studio) -> PictureAlteration:
    """A screen in a dark room, filmed askew from an unsteady hand, with flicker and a tint."""
    size = np.array(studio.size)
    square = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    seen = 0.5 + (square - 0.5) * studio.rng.uniform(0.75, 0.9)
    seen += studio.rng.uniform(-0.05, 0.05, (4, 2))
    tint = studio.rng.uniform(0.8, 1.1, 3)

    def alter(frame: Array, time_s: float) -> Array:
        shaken = seen + 0.008 * np.sin(np.array([1.9, 3.1]) * time_s)
        corners = ((points * size).astype(np.float32) for points in (square, shaken))
        matrix = cv2.getPerspectiveTransform(*corners)
        filmed = cv2.warpPerspective(frame, matrix, studio.size, borderValue=(18, 18, 22))
        return cv2.transform(filmed, np.diag(tint * (1 + 0.04 * np.sin(8 * time_s))))

    return alter


camcording = in_turn(_screen, blur, lambda studio: noise(studio, 6))
_QUALITY = (blur, gamma, frame_dropping, contrast, compression, ratio, noise)
_POST_PRODUCTION = (crop, shift, contrast, caption, mirror, pattern, behind_inset)

PICTURE: dict[str, Maker] = {
    "V1": camcording,
    "V2": inset,
    "V3": pattern,
    "V4": reencoding,
    "V5": gamma,
    "V6": some_of(3, *_QUALITY),
    "V8": some_of(3, *_POST_PRODUCTION),
    "V10": in_turn(
        some_of(1, *_POST_PRODUCTION),
        some_of(1, camcording, inset, pattern, reencoding, gamma),
        some_of(1, *_QUALITY),
    ),
}
