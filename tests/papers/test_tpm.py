import math
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbcdmon.matching.tpm import Pyramid

WINDOW_S = 8.0


def batch_score(frames, levels, single_level):
    """Formulas 4 to 6, as printed, over the window that ends with the newest frame's cell."""
    cell_s = WINDOW_S / 2**levels
    end_s = (math.floor(max(time_s for time_s, _ in frames) / cell_s) + 1) * cell_s
    start_s = end_s - WINDOW_S
    count = sum(start_s <= time_s < end_s for time_s, _ in frames)

    def level_score(level):
        step = WINDOW_S / 2**level
        segments = [(start_s + i * step, start_s + (i + 1) * step) for i in range(2**level)]
        total = sum(
            similarity
            for low, high in segments
            for time_s, matches in frames
            for slip_s, similarity in matches
            if low <= time_s < high and low <= time_s + slip_s < high
        )
        return total / count

    if single_level:
        return level_score(levels)
    finer = sum(2.0 ** (level - levels - 1) * level_score(level) for level in range(1, levels + 1))
    return 2.0**-levels * level_score(0) + finer


def sixteenths(low, high):
    return st.integers(low * 16, high * 16).map(lambda n: n / 16)


MATCHES = st.lists(st.tuples(sixteenths(-9, 9) | sixteenths(-1, 1), st.floats(0, 1)), max_size=3)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    steps=st.lists(st.tuples(sixteenths(-1, 3), MATCHES), min_size=1, max_size=25),
    levels=st.integers(0, 4),
    single_level=st.booleans(),
)
def test_incremental_score_equals_the_batch_formula(steps, levels, single_level):
    pyramid, frames, time_s = Pyramid(WINDOW_S, levels, single_level=single_level), [], 0.0
    for step_s, matches in steps:
        time_s += step_s
        frames.append((time_s, matches))
        pyramid.sample(time_s)
        for slip_s, similarity in matches:
            pyramid.match(time_s, time_s + slip_s, similarity)
        assert pyramid.score() == pytest.approx(batch_score(frames, levels, single_level))


def test_state_is_no_larger_in_the_second_hour():
    pyramid, sizes = Pyramid(WINDOW_S), {}
    for frame in range(7200 * 3):
        pyramid.sample(frame / 3)
        pyramid.match(frame / 3, frame / 3 + 0.4, 0.5)
        if frame in (900, 21000):
            sizes[frame] = len(pickle.dumps(pyramid))
    assert sizes[21000] == sizes[900]


def test_an_empty_pyramid_scores_zero():
    assert Pyramid(WINDOW_S).score() == 0
