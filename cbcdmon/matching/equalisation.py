"""Learned histogram equalisation of frame similarities (multimodal paper, 4.4.2)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cbcdmon.matching.frame_matches import FrameMatch, Sample

BINS = 1000


def _bin(similarity: float) -> int:
    return min(max(int(similarity * BINS), 0), BINS - 1)


def learn_equalisation(similarities: Sequence[float]) -> tuple[float, ...]:
    """The running sum of each bin's frequency. One count is spread over all the bins."""
    counts = np.bincount([_bin(s) for s in similarities], minlength=BINS) + 1 / BINS
    return tuple(np.round(np.cumsum(counts) / counts.sum(), 4).tolist())


def equalise(sample: Sample, table: Sequence[float] | None) -> Sample:
    """Formula 3. With no table, the similarities stay as they are."""
    if not table:
        return sample
    matches = [
        FrameMatch(reference, reference_s, table[_bin(similarity)], view)
        for reference, reference_s, similarity, view in sample.matches
    ]
    return replace(sample, matches=matches)
