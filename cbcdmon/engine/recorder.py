"""Turns a reference's packets into a record, all at once or part by part."""

from typing import Protocol

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.fingerprint import proxy, spectrum
from cbcdmon.fingerprint.borders import is_blank
from cbcdmon.library.record import CHUNK_S, Content, Postings, Record
from cbcdmon.media.packets import Packet
from cbcdmon.media.pictures import Frame, FrameDecoder
from cbcdmon.media.sound import RATE, SoundDecoder

Rows = list[tuple[str, Postings]]
# Below this mean change in grey levels over one row of the proxy, a picture stands still.
STILL_CHANGE = 1.5
_DECODED_SIDE = 320


class Indexer(Protocol):
    """A profile's features of a reference, as rows for named tables."""

    def picture(self, frame: Frame, reference_s: float) -> Rows:
        """Called `proxy.FPS` times a second."""

    def sound(self, samples: Array, decibels: Array) -> Rows:
        """The next samples, and the spectrogram frames that they complete."""

    def flush(self) -> Rows: ...


class Recorder:
    """Every profile's record holds the proxy film and the spectrogram."""

    def __init__(self, indexer: Indexer, recipe_digest: str) -> None:
        self._indexer = indexer
        self._recipe_digest = recipe_digest
        self._pictures, self._sounds = FrameDecoder(_DECODED_SIDE), SoundDecoder()
        self._proxy, self._spectrogram = proxy.ProxyWriter(), spectrum.Spectrogram()
        self._held: Frame | None = None
        self._earlier: Array | None = None
        self._decibels: Array = np.zeros((0, spectrum.BINS), np.float32)
        self._samples = 0
        self._tables: dict[str, list[Postings]] = {}
        self._chunks: dict[str, dict[int, bytes]] = {"picture": {}, "sound": {}}
        self._written = {"picture": 0, "sound": 0}
        self._aspect = 16 / 9
        self._ended = False
        self.visible_s = self.moving_s = self.audible_s = 0.0

    @property
    def seconds(self) -> float:
        """How much the record covers. Until the end, that is whole chunks of both tracks."""
        if self._ended:
            picture_s = self._proxy.frames / proxy.FPS
            sound_s = self._samples / RATE
            return picture_s if sound_s < picture_s + 0.1 else sound_s  # encoders pad sound
        return min((count for count in self._written.values() if count), default=0) * CHUNK_S

    @property
    def latest(self) -> Frame | None:
        return self._held

    @property
    def frames_decoded(self) -> int:
        return self._pictures.frames_decoded + self._sounds.frames_decoded

    def feed(self, packet: Packet) -> None:
        if packet.track == "picture":
            self._see(self._pictures.feed(packet))
        elif len(samples := self._sounds.feed(packet)):
            self._samples += len(samples)
            self._hear(samples)

    def finish(self) -> None:
        self._see(self._pictures.flush())
        if self._held:
            self._show(self._held, self._held.stream_s + self._held.duration_s)
        self._keep("picture", self._proxy.flush())
        samples = self._sounds.flush()
        self._samples += len(samples)
        if self._samples:
            self._hear(np.concatenate([samples, np.zeros(spectrum.WINDOW // 2, np.float32)]))
        if len(self._decibels):
            self._pack(len(self._decibels))
        self._index(self._indexer.flush())
        self._ended = True

    def take(self, digest: str) -> Record:
        """What has been recorded since the last call."""
        content = Content(
            self.seconds, digest, self.visible_s > 0, self.audible_s > 0, self._aspect
        )
        tables = {name: Postings.join(self._tables.pop(name)) for name in list(self._tables)}
        chunks, self._chunks = self._chunks, {"picture": {}, "sound": {}}
        return Record(content, self._recipe_digest, tables, chunks)

    def _see(self, frames: list[Frame]) -> None:
        for frame in frames:
            self._show(self._held or frame, frame.stream_s)
            self._held = frame

    def _show(self, frame: Frame, until_s: float) -> None:
        """Give the frame every tick of the proxy's clock whose middle it is on screen for."""
        i420 = None
        while (self._proxy.frames + 0.45) / proxy.FPS < until_s:
            if i420 is None:
                i420, self._aspect = frame.yuv(proxy.WIDTH, proxy.HEIGHT), frame.aspect
            if self._proxy.frames % 5 == 0:
                self._note_motion(i420[: proxy.HEIGHT], 5 / proxy.FPS)
            self._index(self._indexer.picture(frame, self._proxy.frames / proxy.FPS))
            self._keep("picture", self._proxy.feed(i420))

    def _note_motion(self, gray: Array, seconds: float) -> None:
        self.visible_s += 0 if is_blank(gray) else seconds
        earlier, self._earlier = self._earlier, gray.astype(np.int16)
        if earlier is not None and np.abs(gray - earlier).mean(axis=1).max() > STILL_CHANGE:
            self.moving_s += seconds

    def _hear(self, samples: Array) -> None:
        decibels = self._spectrogram.feed(samples)
        self.audible_s += int((decibels.max(axis=1) > spectrum.SILENCE_DB).sum()) * spectrum.HOP_S
        self._index(self._indexer.sound(samples, decibels))
        self._decibels = np.concatenate([self._decibels, decibels])
        while len(self._decibels) >= spectrum.CHUNK_FRAMES:
            self._pack(spectrum.CHUNK_FRAMES)

    def _pack(self, count: int) -> None:
        first = -self._written["sound"] * spectrum.CHUNK_FRAMES % spectrum.STORED_EVERY
        self._keep("sound", [spectrum.pack(self._decibels[first : count : spectrum.STORED_EVERY])])
        self._decibels = self._decibels[count:]

    def _keep(self, kind: str, chunks: list[bytes]) -> None:
        for chunk in chunks:
            self._chunks[kind][self._written[kind]] = chunk
            self._written[kind] += 1

    def _index(self, rows: Rows) -> None:
        for name, postings in rows:
            self._tables.setdefault(name, []).append(postings)
