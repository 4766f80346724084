"""What a profile must do to watch a stream, and how the default profile does it."""

import enum
import itertools
from typing import Protocol

from cbcdmon.engine.cascade import Cascade
from cbcdmon.engine.live_cascade import LiveCascade
from cbcdmon.engine.senses import Ears, scout_picture
from cbcdmon.engine.trace import Trace
from cbcdmon.findings import Finding
from cbcdmon.fingerprint.words import Vocabulary
from cbcdmon.library.store import Library
from cbcdmon.matching.originals import Originals
from cbcdmon.matching.picture_scout import describe
from cbcdmon.matching.picture_trail import Seen
from cbcdmon.media.buffer import PacketBuffer
from cbcdmon.media.packets import Packet
from cbcdmon.media.pictures import Frame, PictureReader
from cbcdmon.media.sound import origin_before


class Effort(enum.IntEnum):
    """REDUCED drops weak leads, and leaves edges to the sound where it can. NONE only buffers."""

    NONE = 0
    REDUCED = 1
    FULL = 2


class Watcher(Protocol):
    """Gives `started` once for each detection, `updated` as often as it likes, then `ended`."""

    @property
    def latest(self) -> Frame | None: ...

    @property
    def frames_decoded(self) -> int: ...

    def feed(self, packet: Packet, effort: Effort) -> list[Finding]:
        """The packet is in the buffer already."""

    def finish(self, reason: str) -> list[Finding]: ...


class CascadeWatcher:
    def __init__(
        self,
        library: Library,
        buffer: PacketBuffer,
        live: Library | None = None,
        trace: Trace | None = None,
    ) -> None:
        self._buffer = buffer
        self._vocabulary = Vocabulary.from_bytes(library.recipe.vocabularies["orb"])
        self._seen = Seen(PictureReader(buffer))
        self._ears: Ears | None = None
        numbers = itertools.count(1)
        self._cascades = [Cascade(Originals(library), self._seen, numbers, trace or Trace())]
        if live:
            self._cascades.append(LiveCascade(Originals(live), self._seen, numbers))
        self._due_s = float("inf")

    @property
    def latest(self) -> Frame | None:
        return self._seen.reader.latest

    @property
    def frames_decoded(self) -> int:
        sounds = self._ears.decoder.frames_decoded if self._ears else 0
        return self._seen.reader.frames_decoded + sounds

    def feed(self, packet: Packet, effort: Effort) -> list[Finding]:
        self._seen.thorough = effort is Effort.FULL
        if packet.track == "sound":
            self._ears = self._ears or Ears(origin_before(packet))
            self._ears.feed(packet)
            news = self._listen(self._ears)
        else:
            picture, telling = scout_picture(self._seen, packet)
            if picture:
                self._rest()
                query = describe(picture, self._vocabulary) if telling else None
                for cascade in self._cascades:
                    cascade.see(query, picture.stream_s)
            news = picture is not None or self._buffer.newest_s >= self._due_s
        return self._decide(None) if news else []

    def finish(self, reason: str) -> list[Finding]:
        self._seen.reader.flush()
        if self._ears:
            self._ears.flush()
            self._listen(self._ears, last=True)
        return self._decide(reason)

    def _decide(self, final_reason: str | None) -> list[Finding]:
        now_s = self._buffer.newest_s
        findings = [found for c in self._cascades for found in c.decide(now_s, final_reason)]
        self._due_s = min(cascade.suspects.due_s for cascade in self._cascades)
        return findings

    def _rest(self) -> None:
        if self._seen.reader.rest():
            for cascade in self._cascades:
                cascade.originals.rest()

    def _listen(self, ears: Ears, last: bool = False) -> bool:
        news = False
        while query := ears.next_block(last):
            for cascade in self._cascades:
                cascade.hear(ears.heard, query)
            news = True
        return news
