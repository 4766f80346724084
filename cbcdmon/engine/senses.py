"""Decodes all sound and a picture every two seconds, and extracts their features."""

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.fingerprint import peaks
from cbcdmon.fingerprint.borders import is_blank
from cbcdmon.fingerprint.spectrum import HOP_S, WINDOW, Spectrogram
from cbcdmon.fingerprint.wasf import Wasf
from cbcdmon.matching.picture_trail import Seen
from cbcdmon.matching.sound_scout import SoundQuery
from cbcdmon.matching.sound_trail import Heard
from cbcdmon.media.packets import Packet
from cbcdmon.media.pictures import Picture
from cbcdmon.media.sound import RATE, SoundDecoder

WASF_STEP_S = 2.0


class Ears:
    """Sound from `origin_s` on."""

    def __init__(self, origin_s: float) -> None:
        self.decoder = SoundDecoder(origin_s)
        self.heard = Heard(origin_s)
        self._spectrogram = Spectrogram()
        self._hasher = peaks.PeakHasher(peaks.STREAM)
        self._wasf = Wasf(WASF_STEP_S)
        self._samples: Array = np.zeros(0, np.float32)
        self._needed = (peaks.BLOCK + peaks.LOOKAHEAD - 1) * round(HOP_S * RATE) + WINDOW // 2

    def feed(self, packet: Packet) -> None:
        if len(samples := self.decoder.feed(packet)):
            self._samples = np.concatenate([self._samples, samples])

    def flush(self) -> None:
        self._samples = np.concatenate([self._samples, self.decoder.flush()])

    def next_block(self, last: bool = False) -> SoundQuery | None:
        """Blocks lie on a fixed grid, so that the verdict does not depend on packet sizes."""
        if len(self._samples) < self._needed and not (last and len(self._samples)):
            return None
        samples, self._samples = self._samples[: self._needed], self._samples[self._needed :]
        decibels = self._spectrogram.feed(samples)
        self.heard.extend(decibels)
        self._needed = peaks.BLOCK * round(HOP_S * RATE)
        hashes = (self._hasher.feed(decibels) or self._hasher.flush())[0]
        return SoundQuery(
            self.heard.newest_s, self.heard.origin_s, hashes, self._wasf.feed(samples)
        )


def scout_picture(seen: Seen, packet: Packet) -> tuple[Picture | None, bool]:
    """The picture that is due at this packet, if any, and whether it is worth looking up."""
    picture = seen.reader.scout(packet)
    if picture is None:
        return None, False
    seen.scouted.append(picture)
    return picture, not is_blank(picture.gray)
