import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbcdmon.media.timeline import MAX_HELD, WRAP_S, Stamp, Timeline

FRAME_S, SOUND_S = 0.04, 0.024


def broadcast(seconds, skew_s=0.0):
    """(picture, decode, present) in order of arrival. Frames are coded I P B B P B B..."""
    order = [0] + [n + step for n in range(0, round(seconds / FRAME_S), 3) for step in (3, 1, 2)]
    pictures = [(True, (i - 1) * FRAME_S, n * FRAME_S) for i, n in enumerate(order)]
    sounds = [(False, n * SOUND_S, n * SOUND_S) for n in range(round(seconds / SOUND_S))]
    return sorted(pictures + sounds, key=lambda row: row[1] + (0 if row[0] else skew_s))


def run(rows, source=lambda decode_s: 0.0, has_picture=True):
    """Each placed stamp's payload is the time that it should get."""
    timeline, placed = Timeline(has_picture), []
    for picture, decode_s, present_s in rows:
        times_s = [(time_s + source(decode_s)) % WRAP_S for time_s in (decode_s, present_s)]
        duration_s = FRAME_S if picture else SOUND_S
        placed += timeline.feed(Stamp(picture, *times_s, duration_s, present_s == 0, present_s))
    placed += timeline.flush()
    assert len(placed) == len(rows)
    return placed


def assert_true_times(placed):
    assert [s.present_s for s in placed] == pytest.approx([s.payload for s in placed], abs=1e-6)


jumps = st.floats(11.5, WRAP_S - 2.5) | st.floats(-9, -0.4)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.floats(0, WRAP_S) | st.floats(WRAP_S - 9, WRAP_S), jumps, jumps, st.floats(-0.7, 0.7))
def test_wraps_and_jumps_move_neither_track(origin_s, first_s, second_s, skew_s):
    def source(decode_s):
        return origin_s + first_s * (decode_s > 3.01) + second_s * (decode_s > 6.01)

    assert_true_times(run(broadcast(9, skew_s), source))


def test_the_clock_may_wrap_day_after_day():
    rows = [(True, time_s, time_s) for time_s in range(0, 3 * 86400, 9)]
    assert_true_times(run(rows, lambda _: 50_000))


def test_lost_packets_leave_a_hole():
    assert_true_times(run([row for row in broadcast(12) if not 3 < row[1] < 8]))


@pytest.mark.parametrize("picture", [True, False])
def test_a_track_that_is_away_for_long_returns_in_step(picture):
    assert_true_times(run([r for r in broadcast(60) if r[0] != picture or not 3 < r[1] < 50]))


def test_sound_that_starts_late_is_in_step():
    assert_true_times(run([row for row in broadcast(40) if row[0] or row[1] > 30]))


def test_one_wild_timestamp_moves_nothing():
    assert_true_times(run(broadcast(6), lambda decode_s: 5000 * (abs(decode_s - 2) < 0.001)))


def test_sound_goes_on_when_the_promised_picture_never_comes():
    timeline = Timeline(has_picture=True)
    stamps = [Stamp(False, 70 + n / 10, 70 + n / 10, 0.1, True, n / 10) for n in range(60)]
    placed = [placed for stamp in stamps for placed in timeline.feed(stamp)]
    assert len(placed) == 60
    assert_true_times(placed)


def test_pictures_without_decode_times_get_ones_that_ascend():
    timeline = Timeline(has_picture=True)
    stamps = [Stamp(True, None, p + 9, FRAME_S, p == 0, p) for is_, _, p in broadcast(3) if is_]
    placed = [placed for stamp in stamps for placed in timeline.feed(stamp)]
    assert_true_times(placed)
    assert [s.decode_s for s in placed] == sorted({s.decode_s for s in placed})
    assert all(stamp.decode_s <= stamp.present_s for stamp in placed)


times = st.none() | st.floats(0, WRAP_S) | st.floats(0, 3)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), times, times, st.booleans()), max_size=60), st.booleans())
def test_nonsense_is_placed_in_order_and_within_bounds(rows, has_picture):
    timeline, placed = Timeline(has_picture), []
    for number, (picture, decode_s, present_s, key) in enumerate(rows):
        placed += timeline.feed(Stamp(picture, decode_s, present_s, FRAME_S, key, number))
        assert number + 1 - len(placed) <= MAX_HELD
    placed += timeline.flush()
    for picture in (True, False):
        expected = [number for number, row in enumerate(rows) if row[0] == picture]
        assert [stamp.payload for stamp in placed if stamp.picture == picture] == expected
    assert all(abs(stamp.present_s) <= 75 * len(rows) for stamp in placed)
