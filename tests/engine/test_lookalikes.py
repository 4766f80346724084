"""What resembles a reference, or shares its furniture, is no copy."""

import pytest

from cbcdmon.evaluation.programme import Piece
from cbcdmon.evaluation.synthetic import Black, Footage
from tests.support.scenes import MUTE, Bars, Still, Studio, branded, hand_held

FILLER = Piece(Footage(3), 2.6)


def test_the_same_presenter_in_the_same_studio_at_another_time(bench):
    studio = Studio()
    bench.add("news", Piece(studio, 20))
    assert bench.air(Piece(studio, 40, 100)) == []
    (found,) = bench.air(Piece(studio, 9, 200), Piece(studio, 6, 8), FILLER, encoding=MUTE)
    assert (found.stream_start, found.stream_end) == pytest.approx((9, 15), abs=0.3)
    assert found.reference_start == pytest.approx(8, abs=0.3)


def test_a_calm_scene_under_a_wandering_camera(bench):
    studio = Studio()
    bench.add("news", Piece(studio, 20))
    assert bench.air(Piece(studio, 20, 100, alter_picture=hand_held), encoding=MUTE) == []
    (found,) = bench.air(FILLER, Piece(studio, 8, 6, alter_picture=hand_held), encoding=MUTE)
    assert (found.stream_start, found.stream_end) == pytest.approx((2.6, 10.6), abs=0.3)
    assert found.reference_start == pytest.approx(6, abs=0.2)


def test_a_shared_logo_ticker_and_side_bar(bench):
    bench.add("show", Piece(Footage(1), 10, alter_picture=branded))
    assert bench.air(Piece(Footage(2), 10, alter_picture=branded)) == []


def test_a_shared_looping_backdrop(bench):
    def slide(seed):
        def on_backdrop(frame, time_s):
            loop = Footage(903).frame(time_s % 1.2, frame.shape[1::-1])
            loop[50:130, 100:220] = Footage(seed).frame(0, (120, 80))
            return loop

        return Piece(Black(), 8, alter_picture=on_backdrop)

    bench.add("quiz", slide(1), encoding=MUTE)
    assert bench.air(FILLER, slide(2), encoding=MUTE) == []
    assert bench.air(FILLER, slide(1), encoding=MUTE) != []


def test_shared_bars_tone_black_silence_and_a_still(bench):
    leader = [Piece(Bars(), 4), Piece(Black(), 4), Piece(Still(Footage(5)), 4)]
    bench.add("master", *leader, Piece(Footage(1), 4))
    assert bench.air(FILLER, *leader, FILLER) == []
