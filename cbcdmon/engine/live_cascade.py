"""The cascade for live references, which may reach the index after the stream has aired them."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.engine.cascade import MOST_AHEAD_S, Cascade
from cbcdmon.engine.trace import Trace
from cbcdmon.fingerprint.peaks import BLOCK
from cbcdmon.fingerprint.spectrum import HOP_S
from cbcdmon.library.fresh import fresh_keys
from cbcdmon.matching.originals import Originals
from cbcdmon.matching.picture_scout import PictureQuery
from cbcdmon.matching.picture_trail import Seen
from cbcdmon.matching.sound_scout import SoundQuery, SoundScout
from cbcdmon.matching.sound_trail import Heard

# Keys in common that make an old picture or block of sound worth a second lookup.
FEWEST_WORDS = 6
FEWEST_HASHES = 4
LIKELY_DOUBT = 0.5
PICTURES_AGAIN = 2
BLOCKS_EACH_SIDE = 2
LONGEST_CATCH_UP_S = 8.0


def _in_common(keys: Array, fresh: Array | None) -> int:
    """Both are sorted."""
    if fresh is None or not len(keys):
        return 0
    return int((keys.take(keys.searchsorted(fresh), mode="clip") == fresh).sum())


class LiveCascade(Cascade):
    """Keeps the stream's recent features, and checks each new part of a feed against them."""

    def __init__(self, originals: Originals, seen: Seen, numbers: Iterator[int]) -> None:
        super().__init__(originals, seen, numbers, Trace())
        self._pictures: deque[tuple[PictureQuery, Array]] = deque(maxlen=int(MOST_AHEAD_S / 1.5))
        self._sounds: deque[tuple[SoundQuery, Array, Array]] = deque(
            maxlen=int(MOST_AHEAD_S / (BLOCK * HOP_S))
        )
        self._heard: Heard | None = None
        self._version = -1
        self._lengths_s: dict[int, float] = {}

    def see(self, query: PictureQuery | None, now_s: float) -> None:
        self.catch_up(now_s)
        if self._lengths_s or self.arbiter.open:
            super().see(query, now_s)
        if query:
            self._pictures.append(
                (query, np.sort(query.words.keys[query.words.doubt < LIKELY_DOUBT]))
            )

    def hear(self, heard: Heard, query: SoundQuery) -> None:
        self.catch_up(query.stream_s)
        if self._lengths_s or self.arbiter.open:
            super().hear(heard, query)
        hashes, self._heard = query.hashes, heard
        self._sounds.append((query, np.sort(hashes.pair_keys), np.sort(hashes.triple_keys)))

    def catch_up(self, now_s: float) -> None:
        """Look at what the feeds have gained since the last call."""
        if (version := self._library.version()) == self._version:
            return
        self._version, before_s = version, self._lengths_s
        self._lengths_s = {feed.number: feed.seconds for feed in self._library.references()}
        self._advance("picture", now_s)
        followed = {
            h.reference.number
            for h in self.arbiter.open
            if h.number and all(t.end.doubt_s == 0 for t in h.trails if t.alive) and h.alive
        }
        for number, length_s in self._lengths_s.items():
            after_s = max(before_s.get(number, 0), length_s - LONGEST_CATCH_UP_S)
            if number not in followed and length_s > after_s:
                fresh = fresh_keys(self._library, number, after_s, length_s)
                self._hear_again(fresh)
                self._see_again(fresh, now_s)

    def _hear_again(self, fresh: dict[str, Array]) -> None:
        counts = [
            _in_common(pairs, fresh.get("pairs")) + _in_common(triples, fresh.get("triples"))
            for _, pairs, triples in self._sounds
        ]
        if self._heard and counts and max(counts) >= FEWEST_HASHES:
            best, scout = counts.index(max(counts)), SoundScout(self._library)
            around = list(self._sounds)[max(best - BLOCKS_EACH_SIDE, 0) : best + BLOCKS_EACH_SIDE]
            for query, _, _ in around:
                self.look_up_sound(self._heard, query, scout)

    def _see_again(self, fresh: dict[str, Array], now_s: float) -> None:
        while self._pictures and self._pictures[0][0].picture.stream_s < now_s - MOST_AHEAD_S:
            self._pictures.popleft()
        counts = np.array([_in_common(keys, fresh.get("orb")) for _, keys in self._pictures])
        for best in np.argsort(counts)[-PICTURES_AGAIN:].tolist():
            if counts[best] >= FEWEST_WORDS:
                self.look_up_picture(self._pictures[best][0])
