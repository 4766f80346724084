from dataclasses import replace

import pytest

from cbcdmon.matching.diagonal import DiagonalMatcher
from cbcdmon.matching.equalisation import equalise, learn_equalisation
from cbcdmon.matching.frame_matches import Assertion, FrameMatch, Sample
from cbcdmon.matching.histogram import HistogramMatcher
from cbcdmon.matching.hough_tpm import PyramidMatcher
from cbcdmon.matching.result_fusion import Thresholds, accepts, fuse

STEP_S = 0.5


def best(matcher, rows):
    """Each row holds one query frame's (reference, reference frame, similarity) matches."""
    for number, row in enumerate(rows):
        matches = [FrameMatch(ref, frame * STEP_S, score) for ref, frame, score in row]
        matcher.feed(Sample("sift", 100 + number * STEP_S, matches))
        found = matcher.assertions()
    return max(found, key=lambda assertion: assertion.score, default=None)


# Reference 1 is in step. Reference 2 has more and better matches, in no order.
SHUFFLED = [11, 0, 30, 5, 22, 9, 40, 2]
RIVALS = [[(1, 20 + n, 0.5), (2, f, 0.6), (2, f + 50, 0.6)] for n, f in enumerate(SHUFFLED)]


@pytest.mark.parametrize(
    "matcher", [PyramidMatcher(4, STEP_S, 3, False), DiagonalMatcher(4, STEP_S)]
)
def test_order_in_time_beats_mere_numbers(matcher):
    found = best(matcher, RIVALS)
    assert (found.reference, found.score, found.offset_s) == (1, pytest.approx(0.5), 90)
    assert (found.stream_start, found.stream_end) == (99.75, 103.75)


def test_the_histogram_counts_and_the_weighted_one_adds_scores():
    rows = [[(1, n, 0.9), (2, n, 0.2), (2, n + 9, 0.2), (2, n + 19, 0.01)] for n in range(8)]
    counted = best(HistogramMatcher(4, STEP_S, 0.1, weighted=False), rows)
    weighted = best(HistogramMatcher(4, STEP_S, 0.1, weighted=True), rows)
    assert (counted.reference, counted.score) == (2, pytest.approx(16 / 160))
    assert (weighted.reference, weighted.score) == (1, pytest.approx(7.2 / 160))


def test_diagonals_join_across_a_dropped_frame_and_single_matches_are_ignored():
    frames = [0, 1, 2, None, 5, 6, 7, 30]
    found = best(DiagonalMatcher(4, STEP_S), [[] if f is None else [(1, f, 0.8)] for f in frames])
    assert found.score == pytest.approx(6 * 0.8 / 8)
    assert best(DiagonalMatcher(4, STEP_S), [[(1, f, 1.0)] for f in SHUFFLED]) is None


def test_a_streams_first_frame_is_not_a_whole_window():
    assert best(PyramidMatcher(4, STEP_S, 3, False), [[(1, 0, 1.0)]]).score == pytest.approx(1 / 8)


def test_a_copy_that_has_left_the_window_is_forgotten():
    assert best(PyramidMatcher(4, STEP_S, 3, False), RIVALS + [[]] * 8) is None


def test_equalisation_maps_a_score_to_the_share_at_or_below_it():
    table = learn_equalisation([0.1] * 500 + [0.2] * 300 + [0.9] * 200)
    sample = Sample("dct", 0, [FrameMatch(1, 0, s) for s in (1.0, 0.5, 0.1, 0.05)])
    scores = [match.similarity for match in equalise(sample, table).matches]
    assert scores == pytest.approx([1, 0.8, 0.5, 0], abs=0.002)


DCT = Assertion("dct", 1, 0.9, 10, 20, 24, ())


@pytest.mark.parametrize(
    ("changes", "together"),
    [
        ({}, True),
        ({"reference": 2}, False),
        ({"stream_start": 24}, False),
        ({"offset_s": 17}, False),
    ],
)
def test_assertions_fuse_only_where_they_overlap_on_both_axes(changes, together):
    other = replace(Assertion("wasf", 1, 0.7, 10, 22, 26, ()), **changes)
    claims = fuse([other, DCT])
    assert len(claims) == (1 if together else 2)
    assert claims[0].best == DCT
    assert claims[0].span() == ((22, 24) if together else (20, 24))


@pytest.mark.parametrize(
    ("scores", "verified", "accepted"),
    [
        ({"dct": 0.5, "wasf": 0.5}, 0.0, True),
        ({"dct": 0.99, "wasf": 0.4}, 0.1, False),
        ({"dct": 0.5}, 0.2, True),
        ({"wasf": 0.8}, 0.0, True),
        ({"wasf": 0.7}, 0.0, False),
        ({"dct": 0.4, "wasf": 0.4}, 1.0, False),
    ],
)
def test_the_fusion_rule(scores, verified, accepted):
    thresholds = Thresholds({"dct": 0.5, "wasf": 0.5}, {"wasf": 0.8}, verified=0.2)
    assert accepts(scores, thresholds, lambda: verified) is accepted
