"""Sources and alterations that trip copy detectors up, and a bench to air them on."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from cbcdmon.engine.engine import Engine
from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.evaluation.programme import SAMPLE_RATE, Encoding, write_programme
from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.findings import END_OF_FILE
from cbcdmon.media.files import MediaFile

MUTE = Encoding(sound_codec=None)
RADIO = Encoding(picture_codec=None)


class Bench:
    def __init__(self, library, folder):
        self.library, self._folder, self._names = library, folder, itertools.count()

    def write(self, pieces, encoding=None, suffix=".ts"):
        return write_programme(self._folder / f"{next(self._names)}{suffix}", pieces, encoding)

    def add(self, name, *pieces, encoding=None, **details):
        record = fingerprint_file(self.write(pieces, encoding, ".mp4"), self.library.recipe)
        self.library.add(name, record, **details)

    def packets(self, *pieces, encoding=None):
        with MediaFile(self.write(pieces, encoding)) as file:
            return list(file.packets())

    def watch(self, packets, **options):
        engine = Engine(self.library, "channel", **options)
        return [f for packet in packets for f in engine.feed(packet)] + engine.finish(END_OF_FILE)

    def air(self, *pieces, encoding=None, **options):
        return airings(self.watch(self.packets(*pieces, encoding=encoding), **options))


def airings(findings):
    """The ended findings in order of airing, having checked that each had exactly one start."""
    started, ended = ([f for f in findings if f.kind == kind] for kind in ("started", "ended"))
    assert sorted(f.number for f in started) == sorted(f.number for f in ended)
    assert len({f.number for f in ended}) == len(ended)
    return sorted(ended, key=lambda finding: finding.stream_start)


@dataclass
class Still:
    """One frame of a source, held in silence."""

    source: Footage
    at_s: float = 0.0

    def frames(self, times_s, size):
        return (self.source.frame(self.at_s, size) for _ in times_s)

    def samples(self, start_s, seconds):
        return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


class Studio:
    """A fixed set, with a presenter who sways and gestures and never quite repeats."""

    def __init__(self):
        self._voice = Footage(900, "speech")
        self._rng = np.random.default_rng(5)
        self._rates, self._phases = self._rng.uniform(0.6, 7, (2, 7, 5))

    def frames(self, times_s, size):
        scene = Footage(901).frame(0, size)
        for time_s in times_s:
            x, y, mouth, *hands = np.sin(self._rates * time_s + self._phases).sum(axis=1)
            frame, centre = scene.copy(), np.array(size) / 2 + (2.5 * x, 1.5 * y)
            body, head = np.add(centre, (0, 70)), np.add(centre, (0, -15))
            cv2.ellipse(frame, body.astype(int), (55, 60), 0, 0, 360, (70, 40, 30), -1)
            cv2.ellipse(frame, head.astype(int), (22, 28), 0, 0, 360, (150, 175, 225), -1)
            lips = np.add(head, (0, 14)).astype(int)
            cv2.ellipse(frame, lips, (9, int(abs(mouth) * 2)), 0, 0, 360, (30, 30, 90), -1)
            for side, move in zip((-1, 1), np.reshape(hands, (2, 2)), strict=True):
                cv2.circle(
                    frame, (body + (35 * side, -15) + 6 * move).astype(int), 9, (200,) * 3, -1
                )
            yield frame

    def samples(self, start_s, seconds):
        return self._voice.samples(start_s, seconds)


class Bars:
    """Colour bars and a 1 kHz tone."""

    def frames(self, times_s, size):
        colours = [[(b, g, r) for g in (190, 0) for r in (190, 0) for b in (190, 0)]]
        frame = cv2.resize(np.array(colours, np.uint8), size, interpolation=cv2.INTER_NEAREST)
        return (frame for _ in times_s)

    def samples(self, start_s, seconds):
        times_s = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
        return (0.2 * np.sin(2000 * np.pi * times_s)).astype(np.float32)


def branded(frame, time_s):
    """A side bar, a logo and a ticker whose text scrolls in step wherever it is used."""
    frame[:, :50] = Footage(902).frame(0, (50, len(frame)))
    frame[-26:] = (120, 20, 20)
    text = "MARKETS CLOSE HIGHER * RAIN IN THE WEST * " * 4
    cv2.putText(frame, text, (-int(60 * time_s), len(frame) - 7), 0, 0.6, (255,) * 3, 2)
    cv2.putText(frame, "TV9", (255, 30), 0, 0.9, (255,) * 3, 3)
    return frame


def turned(degrees=0.0, zoom=1.0):
    def alter(frame, _):
        size = frame.shape[1::-1]
        return cv2.warpAffine(
            frame, cv2.getRotationMatrix2D(np.divide(size, 2), degrees, zoom), size
        )

    return alter


def hand_held(frame, time_s):
    """Filmed off a screen by a camera that wanders."""
    size = frame.shape[1::-1]
    warp = cv2.getRotationMatrix2D(np.divide(size, 2), 1.5, 0.8)
    warp[:, 2] += 5 * np.sin(2.3 * time_s), 4 * np.cos(3.1 * time_s)
    return cv2.GaussianBlur(cv2.warpAffine(frame, warp, size), (0, 0), 0.8)


def on_blurred_padding(frame, _):
    padded = cv2.GaussianBlur(frame, (0, 0), 9)
    padded[36:144, 64:256] = cv2.resize(frame, (192, 108), interpolation=cv2.INTER_AREA)
    return padded


def in_a_room(samples):
    rng = np.random.default_rng(1)
    echo = rng.normal(0, 0.035, SAMPLE_RATE // 3) * np.exp(-np.linspace(0, 6, SAMPLE_RATE // 3))
    echo[0] = 1
    size = len(samples) + len(echo)
    heard = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(echo, size), size)
    return (0.5 * heard[: len(samples)]).astype(np.float32)
