"""Frame-level matching: a stream's packets in, each sample's best reference frames out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.engine.uniform.detectors import (
    MEASURES,
    Rows,
    picture_detectors,
    sound_detectors,
    table_name,
)
from cbcdmon.engine.uniform.profile import Profile
from cbcdmon.engine.uniform.sampling import LONGER_SIDE, FrameSampler, Part, Splitter
from cbcdmon.engine.uniform.verifier import Glimpse, glimpse
from cbcdmon.library.index import Query
from cbcdmon.library.record import Recipe
from cbcdmon.library.store import Library
from cbcdmon.matching.frame_matches import TOP_MATCHES, FrameMatch, Sample, View
from cbcdmon.media.decoder import FrameDecoder
from cbcdmon.media.frames import Frame
from cbcdmon.media.packets import Packet
from cbcdmon.media.sound import SoundDecoder, origin_before

Observation = Sample | Glimpse

# One lookup reads at most this many postings. Raising it keeps more recall in a large library,
# and costs CPU there.
POSTINGS_BUDGET = 60_000
# Keys that place a sample within the same tick of a reference count as the same frame.
_TICK_MS = 32


class Searcher:
    def __init__(self, library: Library, recipe: Recipe, profile: Profile) -> None:
        self._library, self._profile = library, profile
        self._pictures = picture_detectors(profile.detectors, recipe)
        self._sounds = sound_detectors(profile.detectors)
        self._frame_decoder, self._sound_decoder = FrameDecoder(LONGER_SIDE), SoundDecoder()
        self._sampler = FrameSampler(profile.fps)
        self._splitter = Splitter(inset=profile.inset, background=profile.background)
        self._sound_origin_s: int | None = None
        self.latest: Frame | None = None

    @property
    def frames_decoded(self) -> int:
        return self._frame_decoder.frames_decoded + self._sound_decoder.frames_decoded

    def feed(self, packet: Packet) -> list[Observation]:
        if packet.track == "picture":
            return list(self._see(self._frame_decoder.feed(packet)))
        if self._sound_origin_s is None:
            self._sound_origin_s = origin_before(packet)
            self._sound_decoder = SoundDecoder(self._sound_origin_s)
        return list(self._hear(self._sound_decoder.feed(packet)))

    def flush(self) -> list[Observation]:
        return [*self._see(self._frame_decoder.flush()), *self._hear(self._sound_decoder.flush())]

    def _see(self, frames: list[Frame]) -> Iterator[Observation]:
        for frame in frames:
            self.latest = frame
            for number, bgr in self._sampler.feed(frame) if self._pictures else ():
                stream_s = number / self._profile.fps
                parts = [] if bgr is None else self._splitter.parts(bgr)
                if parts and self._profile.verifies and number % self._profile.fps == 0:
                    yield glimpse(stream_s, parts)
                yield from self._look_up(stream_s, parts)

    def _look_up(self, stream_s: float, parts: list[Part]) -> Iterator[Sample]:
        for detector in self._pictures:
            views: list[tuple[Rows, View | None]] = [
                (rows, replace(part.view, mirrored=bool(side)))
                for part in parts
                for side, rows in enumerate(
                    detector.rows(part.bgr, mirror_too=self._profile.mirror)
                )
            ]
            yield Sample(detector.name, stream_s, self._best(detector.name, views))

    def _hear(self, samples: Array) -> Iterator[Sample]:
        for detector in self._sounds if len(samples) else ():
            for heard_s, rows in detector.feed(samples):
                matches = self._best(detector.name, [(rows, None)]) if rows else []
                yield Sample(detector.name, (self._sound_origin_s or 0) + heard_s, matches)

    def _best(self, detector: str, views: list[tuple[Rows, View | None]]) -> list[FrameMatch]:
        """Each view is ranked by itself, and a reference frame keeps its best view's score."""
        found = [match for rows, view in views for match in self._rank(detector, rows, view)]
        # A removed reference's postings stay in the index for a while.
        alive = {n for n in {match.reference for match in found} if self._library.by_number(n)}
        best: dict[tuple[int, float], FrameMatch] = {}
        for match in sorted(found, key=lambda match: -match.similarity):
            if match.reference in alive and len(best) < TOP_MATCHES:
                best.setdefault((match.reference, match.reference_s), match)
        return list(best.values())

    def _rank(self, detector: str, rows: Rows, view: View | None) -> list[FrameMatch]:
        hits = self._library.lookup(table_name(detector), Query(rows.keys, POSTINGS_BUDGET))
        if not len(hits):
            return []
        measure = MEASURES[detector]
        own = {name: column[hits.query] for name, column in rows.columns.items()}
        values = measure.compare(own, hits.columns)
        later_ms = np.broadcast_to(rows.later_s * 1000, rows.keys.shape)[hits.query]
        times_ms = np.maximum(np.rint(hits.reference_ms - later_ms), 0).astype(np.int64)
        frames = hits.reference.astype(np.int64) << 32 | times_ms // _TICK_MS
        order = frames.argsort()
        starts = np.flatnonzero(np.diff(frames[order], prepend=-1))
        firsts = order[starts]
        totals = np.add.reduceat(values[order], starts) if measure.adds_up else values[firsts]
        top = np.argsort(-totals, kind="stable")[: 2 * TOP_MATCHES]
        columns = hits.reference[firsts[top]], times_ms[firsts[top]] / 1000, totals[top]
        return [
            FrameMatch(reference, reference_s, similarity, view)
            for reference, reference_s, similarity in zip(
                *(c.tolist() for c in columns), strict=True
            )
            if similarity > 0
        ]
