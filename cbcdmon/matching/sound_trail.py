"""Verifies and follows a copy's sound, by comparing spectrograms frame by frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.fingerprint.spectrum import (
    BINS,
    FIRST_BIN,
    HOP_S,
    SILENCE_DB,
    STORED_EVERY,
    STORED_HOP_S,
    relief,
)
from cbcdmon.library.catalogue import Reference
from cbcdmon.matching.alignment import Alignment
from cbcdmon.matching.appearance import cosines, unit
from cbcdmon.matching.edge import Edge
from cbcdmon.matching.originals import Originals
from cbcdmon.matching.trail import LONGEST_DROPOUT_S, Trail
from cbcdmon.matching.votes import SoundLead

HISTORY_S = 64.0
SEARCH_S = 2.5
LAG = 3  # stored frames between the two sides of a change
STEADY_DB = 3
QUIET_DB = 35  # a frame this far below the loudest near it is a pause
# Correlations. Unrelated sounds stay near 0, a voice-over leaves 0.3 and a clean copy 0.9.
LEAST_AGREEMENT = 0.085
LEAST_CHANGE = 0.09
ENOUGH_PROOF = 0.22  # seconds times correlation over LEAST_CHANGE; lowering it risks false alarms
MOST_CHANGE = 0.4  # that counts, so that a click or a shared onset cannot be proof on its own
FORGIVENESS = 0.08
PATIENCE_S = 2.5


class Heard:
    """The stream's recent spectrogram, in a ring."""

    def __init__(self, origin_s: float = 0.0) -> None:
        self.origin_s = origin_s
        self._ring = np.zeros((int(HISTORY_S / HOP_S), BINS), np.float32)
        self._count = 0

    def extend(self, decibels: Array) -> None:
        self._ring[(self._count + np.arange(len(decibels))) % len(self._ring)] = decibels
        self._count += len(decibels)

    @property
    def newest_s(self) -> float:
        return self.origin_s + (self._count - 1) * HOP_S

    @property
    def oldest_s(self) -> float:
        return self.origin_s + max(self._count - len(self._ring), 0) * HOP_S

    def at(self, stream_s: Array, pitch: float) -> Array:
        """The nearest frames, with this change of pitch undone."""
        frames = np.rint((stream_s - self.origin_s) / HOP_S).astype(int)
        frames = frames.clip(max(self._count - len(self._ring), 0), max(self._count - 1, 0))
        decibels: Array = self._ring[frames % len(self._ring)]
        if pitch == 1:
            return decibels
        matrix = np.array([[pitch, 0, FIRST_BIN * (pitch - 1)], [0, 1, 0]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            decibels, matrix, (BINS, len(frames)), None, flags, cv2.BORDER_REPLICATE
        )


@dataclass(frozen=True)
class _Shapes:
    """Each frame's relief, its change since `lag` frames before, and its loudest bin.

    A frame is `steady` if its loud bins have hardly changed: a tone, or a hum.
    """

    relief: Array
    change: Array
    loudness: Array
    steady: Array

    @classmethod
    def of(cls, decibels: Array, lag: int) -> "_Shapes":
        heights = relief(decibels)
        loudness = decibels[lag:].max(axis=1)
        loud = decibels[lag:] > loudness[:, None] - 30
        steady = (np.abs(decibels[lag:] - decibels[:-lag]) * loud).max(axis=1) < STEADY_DB
        return cls(heights[lag:], heights[lag:] - heights[:-lag], loudness, steady)

    def __getitem__(self, rows: slice) -> "_Shapes":
        return _Shapes(self.relief[rows], self.change[rows], self.loudness[rows], self.steady[rows])


def _original(originals: Originals, reference: Reference, first: int, count: int) -> _Shapes:
    return _Shapes.of(originals.decibels(reference, first - LAG, count + LAG), LAG)


def search(
    heard: Heard, originals: Originals, reference: Reference, lead: SoundLead
) -> "SoundTrail | None":
    """Find the lead's exact offset and tempo, and start a trail at the best moment."""
    end_s = min(lead.stream_s, heard.newest_s)
    stream_s = np.arange(max(end_s - SEARCH_S, heard.oldest_s), end_s, HOP_S)
    lag = LAG * STORED_EVERY
    if len(stream_s) < 4 * lag:
        return None
    seen = _Shapes.of(heard.at(stream_s, lead.pitch), lag)
    stream_s = stream_s[lag:]
    tempos = lead.tempo + lead.tempo_reach * np.linspace(-1, 1, 5 if lead.tempo_reach else 1)
    reach = int(lead.reach_s / HOP_S) + 1
    shifts_s = np.arange(-reach, reach + 1)[:, None] * HOP_S
    along_s = (stream_s - lead.stream_s) * tempos[:, None, None] + lead.reference_s + shifts_s
    # Every other stream frame falls on a stored frame; the sum runs over those.
    exact = np.rint(along_s / HOP_S).astype(int)
    stored = exact // STORED_EVERY
    first = int(stored.min())
    original = _original(originals, reference, first, int(stored.max()) - first + 1)
    table = unit(seen.change) @ unit(original.change).T
    along = table[np.arange(len(stream_s)), stored - first] * (exact % STORED_EVERY == 0)
    totals = (along - LEAST_CHANGE).clip(0).sum(axis=2)
    tempo, shift = np.unravel_index(totals.argmax(), totals.shape)
    recent = np.convolve(along[tempo, shift], np.ones(32) * STORED_EVERY / 32, "same")
    if recent.max() < 1.5 * LEAST_CHANGE:
        return None
    at = int(recent.argmax())
    reference_s = float(exact[tempo, shift, at]) * HOP_S
    stiffness_s2 = 1.0 if lead.tempo_reach else 8.0
    alignment = Alignment(float(stream_s[at]), reference_s, float(tempos[tempo]), stiffness_s2)
    return SoundTrail(heard, originals, reference, alignment, float(stream_s[at]), lead.pitch)


class SoundTrail(Trail):
    track = "sound"
    clear_lead = 0.25

    def __init__(
        self,
        heard: Heard,
        originals: Originals,
        reference: Reference,
        alignment: Alignment,
        stream_s: float,
        pitch: float,
    ) -> None:
        super().__init__(reference, alignment, stream_s, FORGIVENESS)
        self._heard, self._originals, self._pitch = heard, originals, pitch
        self._loudest = np.zeros(2)
        self._unproven = {-1: 0.0, 1: 0.0}
        self.advance()
        earliest_s = max(heard.oldest_s, alignment.stream_s(reference.from_s))
        while self._hopeful(self.start) and self._compare(self.start, earliest_s):
            earliest_s = max(heard.oldest_s, alignment.stream_s(reference.from_s))
        self._fix_start()

    def advance(self) -> None:
        while self.alive and self._compare(self.end, min(self._heard.newest_s, self.limit_s)):
            self.alive = self._hopeful(self.end)
        if self.reference.epoch is None and self._heard.newest_s >= self.limit_s:
            self.alive = False
        self._fix_start()

    def _hopeful(self, edge: Edge) -> bool:
        return edge.doubt_s < PATIENCE_S and edge.unconfirmed_s < LONGEST_DROPOUT_S

    def _compare(self, edge: Edge, bound_s: float) -> bool:
        """Push an edge by up to a second towards the bound. False if it is there already."""
        sign, alignment = edge.direction, self.alignment
        room_s = min(sign * (bound_s - edge.examined_s), 1.0)
        count = int(room_s * alignment.speed / STORED_HOP_S + 0.4)
        if count < 1:
            return False
        inner = alignment.reference_s(edge.examined_s) / STORED_HOP_S + 0.5
        first = round(inner) - (count if sign < 0 else 0)
        original = _original(self._originals, self.reference, first, count)
        step_s = STORED_HOP_S / alignment.speed
        stream_s = alignment.stream_s(first * STORED_HOP_S) + np.arange(-LAG, count) * step_s
        # The frames a hop earlier and later show which way the alignment is slipping.
        shifted_s = (stream_s + HOP_S * np.array([[-1], [0], [1]])).ravel()
        shapes = _Shapes.of(self._heard.at(shifted_s, self._pitch), LAG)
        tries = [shapes[n * len(stream_s) : n * len(stream_s) + count] for n in range(3)]
        changes = [cosines(seen.change, original.change) for seen in tries]
        means = [float(change.mean()) for change in changes]
        best = int(np.argmax(means)) if max(means) > 1.5 * LEAST_CHANGE else 1
        seen, change, stream_s = tries[best], changes[best], stream_s[LAG:]
        agreement = 0.15 * cosines(seen.relief, original.relief) + 0.85 * change
        gains = self._gains(agreement, seen, original)
        before_s = edge.stream_s
        edge.push((stream_s + sign * step_s / 2)[::sign], gains[::sign], step_s, PATIENCE_S)
        telling = np.abs(gains) > 0
        inside = telling & (sign * (edge.stream_s - stream_s) > 0)
        surplus = (change.clip(max=MOST_CHANGE) - LEAST_CHANGE) * step_s / ENOUGH_PROOF
        if inside.any() and edge.stream_s != before_s:
            middle_s = float(stream_s[inside].mean())
            proof = float(surplus[inside].sum()) + self._unproven[sign]
            self._note(middle_s, inside.sum() * step_s, float(agreement[inside].mean()), proof)
            self._unproven[sign] = 0.0
            if means[best] > 2 * LEAST_CHANGE and count >= 8:
                alignment.anchor(middle_s + (best - 1) * HOP_S, alignment.reference_s(middle_s))
        self._unproven[sign] += float(surplus[telling & ~inside].sum())
        return True

    def _gains(self, agreement: Array, seen: _Shapes, original: _Shapes) -> Array:
        """A pause in the reference tells nothing, nor does a dropout or a shared tone."""
        loudness = np.stack([seen.loudness, original.loudness])
        self._loudest = np.maximum(self._loudest - 1, loudness.max(axis=1))
        seen_quiet, paused = loudness < np.maximum(self._loudest - QUIET_DB, SILENCE_DB)[:, None]
        gains = agreement - min(max(LEAST_AGREEMENT, 0.33 * self.level), 0.22)
        unheard = (gains < 0) & (seen_quiet | paused)
        gains = np.where(unheard, np.where(seen_quiet & paused, 0, np.nan), gains.clip(-0.4, 0.4))
        return np.where(seen.steady & (cosines(seen.relief, original.relief) > 0.7), 0, gains)
