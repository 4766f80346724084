"""Looks up peak pairs, peak triples and WASF clips, and votes for (reference, offset) bins."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.fingerprint import lsh
from cbcdmon.fingerprint.peaks import BLOCK, Hashes, triple_changes
from cbcdmon.fingerprint.spectrum import HOP_S
from cbcdmon.fingerprint.wasf import CLIP_S, Clips
from cbcdmon.library.index import Query
from cbcdmon.library.store import Library
from cbcdmon.matching.votes import FrameMatches, SoundLead

# Postings read for one block. Raising them finds fainter copies in a large library, for CPU.
PAIR_BUDGET = 30_000
TRIPLE_BUDGET = 5_000
WASF_BUDGET = 4_000
WINDOW_BLOCKS = 6
# Votes that make a lead. Lowering them verifies more noise.
FEWEST_PAIRS = 6
FEWEST_TRIPLES = 4
WASF_BITS = 12
WASF_TABLES = 4
MOST_CHANGE = 1.125  # in pitch or tempo, either way
MOST_LEADS = 32
USUAL_LEADS = 3  # further bins are leads only if they do half as well as the best
LEADS_PER_REFERENCE = 4

_HOP_MS = round(HOP_S * 1000)
_MIDDLE = 1 << 35  # keeps offsets positive


@dataclass(frozen=True)
class SoundQuery:
    """A block's features. Their times count from `origin_s`, and the block ends at `stream_s`."""

    stream_s: float
    origin_s: float
    hashes: Hashes
    clips: Clips


def _crowded(keys: Array, fewest: int) -> tuple[Array, Array]:
    """The bins, each taken with the next one, that hold enough of the sorted keys; best first."""
    starts = keys[: max(len(keys) - fewest + 1, 0)]
    bins = np.unique(starts[keys[fewest - 1 :] - starts <= 1])
    counts = keys.searchsorted(bins + 1, "right") - keys.searchsorted(bins)
    order = np.argsort(-counts, kind="stable")
    return bins[order], counts[order]


def _best_bins(keys: Array, fewest: int, apart: int) -> list[tuple[int, int]]:
    chosen: list[tuple[int, int]] = []
    bins, counts = _crowded(np.sort(keys, kind="stable"), fewest)  # it merges sorted runs
    for key, count in zip(bins[:400].tolist(), counts[:400].tolist(), strict=True):
        same = [other for other, _ in chosen if other >> 36 == key >> 36]
        weak = count < counts[0] / 2 + fewest / 2
        if (
            len(chosen) == MOST_LEADS
            or (weak and len(chosen) >= USUAL_LEADS)
            or count < counts[0] / 8
        ):
            break
        if len(same) < (1 if weak else LEADS_PER_REFERENCE) and all(
            abs(key - other) > apart for other in same
        ):
            chosen.append((key, count))
    return chosen


class SoundScout:
    """Hough voting over the last few blocks."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._pairs: deque[Array] = deque(maxlen=WINDOW_BLOCKS)
        self._triples: deque[Array] = deque(maxlen=WINDOW_BLOCKS)

    def look_up(self, query: SoundQuery) -> tuple[list[SoundLead], list[FrameMatches]]:
        by_peaks = self._by_pairs(query) + self._by_triples(query)
        matches = [_matches("peaks", query.stream_s, by_peaks)]
        by_wasf = []
        if len(query.clips.start_s):
            by_wasf = self._by_wasf(query)
            matches.append(_matches("wasf", query.stream_s, by_wasf))
        return by_peaks + by_wasf, matches

    def _by_pairs(self, query: SoundQuery) -> list[SoundLead]:
        hits = self._library.lookup("pairs", Query(query.hashes.pair_keys, PAIR_BUDGET))
        frames = query.hashes.pair_frame[hits.query]
        offsets = hits.reference_ms // _HOP_MS - frames
        keys = (hits.reference.astype(np.int64) << 36) + offsets + _MIDDLE
        # A chord that two tunes share makes many pairs in one frame, and counts once.
        keys = np.sort(keys * BLOCK + frames % BLOCK)
        self._pairs.append(keys[np.diff(keys, prepend=-1) > 0] // BLOCK)
        leads = []
        for key, votes in _best_bins(np.concatenate(self._pairs), FEWEST_PAIRS, apart=4):
            offset_s = (key % (1 << 36) - _MIDDLE + 0.5) * HOP_S - query.origin_s
            reference_s = query.stream_s + offset_s
            leads.append(SoundLead(key >> 36, query.stream_s, reference_s, 2 * HOP_S, votes))
        return leads

    def _by_triples(self, query: SoundQuery) -> list[SoundLead]:
        hashes = query.hashes
        hits = self._library.lookup("triples", Query(hashes.triple_keys, TRIPLE_BUDGET))
        rows = np.zeros((4, 0))
        if len(hits):
            pitch, tempo = triple_changes(hashes.triple_shape[hits.query], hits.columns["shape"])
            near = np.abs(np.log(pitch)) < np.log(MOST_CHANGE)
            near &= np.abs(np.log(tempo)) < np.log(MOST_CHANGE) + 0.06
            stream_s = hashes.triple_frame[hits.query] * HOP_S + query.origin_s
            rows = np.stack([hits.reference, stream_s, hits.reference_ms / 1000, pitch])[:, near]
        self._triples.append(rows)
        number, stream_s, reference_s, pitch = rows = np.hstack(self._triples)
        # Coarse bins allow for the drift of any tempo. A line through each bin's hits finds it.
        offsets = ((reference_s - stream_s) * 4).astype(np.int64) + _MIDDLE
        keys = (number.astype(np.int64) << 36) + offsets
        found = (
            _fit_tempo(key >> 36, query.stream_s, rows[1:, (keys >= key) & (keys <= key + 1)])
            for key, _ in _best_bins(keys, FEWEST_TRIPLES, apart=1)
        )
        return [lead for lead in found if lead]

    def _by_wasf(self, query: SoundQuery) -> list[SoundLead]:
        vector, start_s = query.clips.vectors[-1], query.origin_s + query.clips.start_s[-1]
        codes = np.full(WASF_TABLES, lsh.wasf_code(vector))
        keys = lsh.wasf_keys(vector)[:WASF_TABLES]
        hits = self._library.lookup("wasf", Query(keys, WASF_BUDGET, None, codes, WASF_BITS))
        if not len(hits):
            return []
        distance = np.bitwise_count(hits.columns["code"] ^ codes[0])
        best = int(distance.argmin())
        reference_s = int(hits.reference_ms[best]) / 1000 + query.stream_s - start_s
        votes = CLIP_S * (WASF_BITS + 1 - int(distance[best]))
        return [SoundLead(int(hits.reference[best]), query.stream_s, reference_s, 0.15, votes)]


def _fit_tempo(number: int, now_s: float, rows: Array) -> SoundLead | None:
    """Rows are stream time, reference time and pitch. Pairs see to copies at the original speed."""
    pitches = np.sort(rows[2])
    rows = rows[:, np.abs(rows[2] - pitches[len(pitches) // 2]) < 0.012][:, :80]
    if len(set(rows[0].tolist())) < FEWEST_TRIPLES - 1:
        return None
    pitch = float(rows[2].mean())
    if abs(pitch - 1) < 0.006 and np.ptp(rows[1] - rows[0]) < 1.3 * HOP_S:
        return None
    tempos = np.append(np.arange(0.89, 1.115, 0.01), pitch)
    offsets = rows[1] - (rows[0] - now_s) * tempos[:, None]
    together = (np.abs(offsets[:, :, None] - offsets[:, None]) < 1.3 * HOP_S).sum(axis=2)
    votes = together.max(axis=1)
    if votes.max() < FEWEST_TRIPLES:
        return None
    if votes[-1] >= 0.9 * votes.max():
        best, reach = len(tempos) - 1, 0.005
    else:
        best, reach = round(np.flatnonzero(votes == votes.max()).mean()), 0.02
    if max(abs(pitch - 1), abs(tempos[best] - 1)) < 0.006:
        return None
    reference_s = float(offsets[best, together[best].argmax()])
    return SoundLead(number, now_s, reference_s, 0.05, votes[best], tempos[best], pitch, reach)


def _matches(detector: str, stream_s: float, leads: list[SoundLead]) -> FrameMatches:
    rows = [(x.number, x.reference_s, x.votes / (x.votes + 8)) for x in leads]
    table = np.array(rows).reshape(-1, 3)
    return FrameMatches(detector, stream_s, table[:, 0], table[:, [1, 1]], table[:, 2])
