"""Decodes packets, and says where in the off-air test programme the result lies."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.evaluation.programme import SAMPLE_RATE
from cbcdmon.media.buffer import PacketBuffer
from cbcdmon.media.live import LiveSource, SourceError
from cbcdmon.media.packets import Packet
from cbcdmon.media.pictures import Picture, PictureReader
from cbcdmon.media.sound import RATE, SoundDecoder
from tests.support import offair


@dataclass
class Playback:
    reader: PictureReader
    scouted: list[Picture]
    sound: Array


def play(packets: Iterable[Packet]) -> Playback:
    buffer = PacketBuffer()
    reader, decoder = PictureReader(buffer), SoundDecoder()
    scouted, sound = [], []
    for packet in packets:
        buffer.append(packet)
        if packet.track == "sound":
            sound.append(decoder.feed(packet))
        elif picture := reader.scout(packet):
            scouted.append(picture)
    reader.flush()
    return Playback(reader, scouted, np.concatenate([*sound, decoder.flush()]))


def record(source: LiveSource, seconds: float = 1e9) -> tuple[list[Packet], SourceError | None]:
    """Packets up to this stream time, or up to the error that ends them."""
    packets = []
    try:
        for packet in source.packets():
            packets.append(packet)
            if packet.stream_s >= seconds:
                return packets, None
    except SourceError as error:
        return packets, error
    raise AssertionError("a live source must end with an error")


def _thumbnail(gray: Array) -> Array:
    small = cv2.resize(gray, (80, 45), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    return (small - small.mean()) / (small.std() + 1e-6)


@cache
def _thumbnails() -> Array:
    return np.array([_thumbnail(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)) for bgr in offair.frames()])


def picture_position_s(picture: Picture) -> float:
    """The time of the programme's frame that is most like this picture."""
    return int(np.argmax(_thumbnails() @ _thumbnail(picture.gray))) / offair.FPS


def sound_position_s(sound: Array, at_s: float, seconds: float = 1.0) -> float:
    """The time in the programme of the sound that starts at `at_s`."""
    whole = offair.samples().reshape(-1, SAMPLE_RATE // RATE).mean(axis=1)
    part = sound[round(at_s * RATE) : round((at_s + seconds) * RATE)]
    likeness = cv2.matchTemplate(whole[None], part[None], cv2.TM_CCORR_NORMED)[0]
    assert likeness.max() > 0.5, "this is not the programme's sound"
    return int(np.argmax(likeness)) / RATE


def assert_in_step(packets: list[Packet], within_s: float = 0.07) -> None:
    """Near the end, picture and sound are the programme's, and from the same moment of it."""
    playback = play(packets)
    newest_s = min(packets[-1].stream_s, len(playback.sound) / RATE)
    picture = playback.reader.between(0, newest_s - 0.9)[-1]
    if not 0.3 < picture_position_s(picture) < offair.SECONDS - 0.9:  # Where a looping feed joins.
        picture = playback.reader.between(0, newest_s - 2.3)[-1]
    sound_s = sound_position_s(playback.sound, picture.stream_s, 0.6)
    assert abs(picture_position_s(picture) - sound_s) < within_s
