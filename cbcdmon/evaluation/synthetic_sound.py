"""Bars of music-like and speech-like sound, each drawn from its own random generator."""

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.evaluation.programme import SAMPLE_RATE

_TABLE = 1024
_PENTATONIC = np.array([0, 2, 4, 7, 9, 12, 14, 16, 19])


def music_bar(rng: np.random.Generator, length: int) -> Array:
    """Three plucked voices and a brush. Tuning and rhythm are free, so no two bars agree."""
    bar = np.zeros(length, np.float32)
    root_hz = 110 * 2 ** rng.random()
    for octave, shortest_s, longest_s in ((1, 0.3, 0.7), (2, 0.15, 0.45), (4, 0.1, 0.3)):
        for start, end in _spans(rng, length, shortest_s, longest_s):
            time_s = np.arange(end - start, dtype=np.float32) / SAMPLE_RATE
            pitch_hz = root_hz * octave * 2 ** (rng.choice(_PENTATONIC) / 12 + rng.normal(0, 0.008))
            harmonics = rng.uniform(0.2, 1, 6) / np.arange(1, 7)
            decay = np.exp(-time_s * np.float32(rng.uniform(2, 9))) * _fade(end - start, 0.006)
            bar[start:end] += rng.uniform(0.08, 0.18) * decay * _tone(harmonics, pitch_hz * time_s)
    for start, end in _spans(rng, length, 0.25, 0.8):
        decay = np.exp(np.arange(end - start, dtype=np.float32) * (-35 / SAMPLE_RATE))
        bar[start:end] += 0.05 * decay * rng.standard_normal(end - start, np.float32)
    return bar


def speech_bar(rng: np.random.Generator, length: int) -> Array:
    """Gliding vowels with three formants, between hisses and short pauses."""
    bar = 0.001 * rng.standard_normal(length, np.float32)
    for start, end in _spans(rng, length, 0.09, 0.28):
        count, kind = end - start, rng.random()
        if kind < 0.75:
            pitch_hz = rng.uniform(100, 230)
            glide = np.linspace(1, rng.uniform(0.88, 1.12), count)
            formants_hz = rng.uniform([300, 900, 2200], [850, 2200, 3300])
            distance = (pitch_hz * np.arange(1, 31)[:, None] - formants_hz) / 110
            harmonics = (np.array([1, 0.7, 0.4]) / (1 + distance**2)).sum(axis=1)
            vowel = _tone(harmonics, np.cumsum(pitch_hz * glide) / SAMPLE_RATE)
            bar[start:end] += rng.uniform(0.2, 0.5) * _fade(count, 0.03) * vowel
        elif kind < 0.88:
            bar[start:end] += 0.04 * _fade(count, 0.03) * rng.standard_normal(count, np.float32)
    return bar


def _spans(
    rng: np.random.Generator, length: int, shortest_s: float, longest_s: float
) -> list[tuple[int, int]]:
    steps = rng.uniform(shortest_s, longest_s, int(length / SAMPLE_RATE / shortest_s) + 1)
    ends = [int(end) for end in np.cumsum(steps) * SAMPLE_RATE if end < length - 800]
    return list(zip([0, *ends], [*ends, length], strict=True))


def _tone(harmonics: Array, cycles: Array) -> Array:
    """A wavetable lookup, far cheaper than a sine for each harmonic."""
    table = np.fft.irfft(np.concatenate([[0], -1j * harmonics]), _TABLE)
    table = (table / np.abs(table).max()).astype(np.float32)
    tone: Array = table[(cycles * _TABLE).astype(np.int64) % _TABLE]
    return tone


def _fade(count: int, seconds: float) -> Array:
    rise = np.arange(count, dtype=np.float32) / (seconds * SAMPLE_RATE)
    fade: Array = np.minimum(np.minimum(rise, rise[::-1]), 1)
    return fade
