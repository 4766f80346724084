"""A user's footage as a source for programmes, cut into clips that are quick to read again."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.evaluation.alterations import FPS
from cbcdmon.evaluation.programme import SAMPLE_RATE, Encoding, Size, write_tracks
from cbcdmon.fingerprint.borders import is_blank
from cbcdmon.media.decoder import FrameDecoder
from cbcdmon.media.files import MediaFile
from cbcdmon.media.frames import Frame
from cbcdmon.media.sound import RATE, SoundDecoder

CLIP_S = 30
SHORTEST_CLIP_S = 5
_AUDIBLE = 10 ** (-50 / 20)


@dataclass(frozen=True)
class Recording:
    """A media file. Past its end, the last frame stays and the sound is silent."""

    path: Path

    def frames(self, times_s: Iterable[float], size: Size) -> Iterator[Array]:
        decoded = self._decode()
        shown = next(decoded, None)
        for time_s in times_s:
            while shown and shown.stream_s + shown.duration_s <= time_s + 0.005:
                if not (following := next(decoded, None)):
                    break
                shown = following
            yield _fitted(shown, size)

    def samples(self, start_s: float, seconds: float) -> Array:
        """With the bandwidth that fingerprints use, which ends at 4 kHz."""
        decoder, parts = SoundDecoder(), []
        with MediaFile(self.path) as file:
            for packet in file.packets() if file.has_sound else ():
                if packet.stream_s > start_s + seconds + 1:
                    break
                if packet.track == "sound":
                    parts.append(decoder.feed(packet))
        sound = np.concatenate([*parts, decoder.flush(), [0.0]])
        times_s = start_s + np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
        return np.asarray(np.interp(times_s * RATE, np.arange(len(sound)), sound), np.float32)

    def _decode(self) -> Iterator[Frame]:
        decoder = FrameDecoder()
        with MediaFile(self.path) as file:
            for packet in file.packets() if file.has_picture else ():
                if packet.track == "picture":
                    yield from decoder.feed(packet)
        yield from decoder.flush()


def _fitted(frame: Frame | None, size: Size) -> Array:
    """Centred between black bars."""
    canvas = np.zeros((size[1], size[0], 3), np.uint8)
    if frame:
        longer = min(size[0] / min(frame.aspect, 1), size[1] * max(frame.aspect, 1))
        bgr = frame.bgr(int(longer + 0.01))[: size[1], : size[0]]
        top, left = (size[1] - bgr.shape[0]) // 2, (size[0] - bgr.shape[1]) // 2
        canvas[top : top + bgr.shape[0], left : left + bgr.shape[1]] = bgr
    return canvas


@dataclass(frozen=True)
class Clip:
    """`visible` and `audible` hold one bool for each of its seconds."""

    recording: Recording
    origin: Path
    visible: Array
    audible: Array

    @property
    def seconds(self) -> int:
        return len(self.visible)

    def usable(self, part: str) -> Array:
        """The seconds that a case of this part can be found by."""
        both: Array = self.visible & self.audible
        return {"picture": self.visible, "sound": self.audible, "both": both}[part]


def cut_clips(path: Path, seconds: int, size: Size, stem: Path) -> Iterator[Clip]:
    """The file's first `seconds`, in one pass, written to files that start with `stem`."""
    with MediaFile(path) as file:
        encoding = Encoding(size, FPS, picture_codec="libx264" if file.has_picture else None)
    source = Recording(path)
    sound = source.samples(0, seconds)
    frames = source.frames((number / FPS for number in itertools.count()), size)
    for start in range(0, seconds - SHORTEST_CLIP_S + 1, CLIP_S):
        length = min(CLIP_S, seconds - start)
        part = sound[start * SAMPLE_RATE :][: length * SAMPLE_RATE]
        visible = np.zeros(length, bool)
        target = stem.with_name(f"{stem.name}-{start:04}.mp4")
        write_tracks(target, _noting(frames, visible), part, encoding)
        audible = part.reshape(length, -1).std(axis=1) > _AUDIBLE
        yield Clip(Recording(target), path, visible, audible)


def _noting(frames: Iterator[Array], visible: Array) -> Iterator[Array]:
    """As many seconds of frames as `visible` has, which is filled in on the way."""
    for number, frame in enumerate(itertools.islice(frames, len(visible) * FPS)):
        if number % FPS == FPS // 2:
            visible[number // FPS] = not is_blank(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY))
        yield frame
