from xml.etree import ElementTree

import numpy as np
import pytest

from cbcdmon.evaluation import report
from cbcdmon.evaluation.alterations import PICTURE, Studio
from cbcdmon.evaluation.metrics import Costs, judge, summarise, trade_off
from cbcdmon.evaluation.programme import SAMPLE_RATE
from cbcdmon.evaluation.sound_alterations import SOUND, alter_sound
from cbcdmon.evaluation.synthetic import Footage, Piece
from cbcdmon.evaluation.trial import Case, Copy
from cbcdmon.findings import Alterations, Finding


def ended(reference, start_s, end_s, score):
    """With reference time equal to stream time."""
    alterations = Alterations(1, None, None, ("sound",))
    spans = (start_s, end_s, end_s, start_s, end_s)
    return Finding("ended", 1, reference, {}, *spans, 30, 0.5, score, {}, alterations)


WITH_COPY = Case("s", "picture/V1", 900, (Copy("a", 10, 20, 10, 20),))
WITHOUT = Case("s", "picture/V1", 900, ())
OUTCOMES = [
    judge(WITH_COPY, [ended("a", 14, 24, 0.9), ended("a", 10, 11, 0.2)], 1),
    judge(WITH_COPY, [ended("b", 10, 20, 0.5)], 2),
    judge(WITHOUT, [ended("a", 10, 20, 0.95)], 2),
    judge(WITHOUT, [], 3),
]


def test_figures_equal_those_worked_out_on_paper():
    figures = summarise(OUTCOMES, reference_hours=400, costs=Costs())
    assert vars(figures) == pytest.approx(
        {
            "cases": 4,
            "copies": 2,
            "missed": 1,
            "false_alarms": 2,
            "extra": 1,
            "false_alarms_per_hour": 2,
            "ndcr_balanced": 0.5 + 200 * 2 / 400,
            "ndcr_no_false_alarm": 0.5 + 200_000 * 2 / 400,
            "mean_f1": 0.6,
            "precision": 1 / 3,
            "recall": 0.5,
            "true_negative_rate": 0.5,
            "accuracy": 2 / 5,
            "mean_processing_s": 2,
        }
    )


def test_the_curve_follows_a_falling_threshold():
    assert trade_off(OUTCOMES) == [(0, 1), (1, 1), (1, 0.5), (2, 0.5)]


def test_names_stay_text_in_the_plot():
    drawing = ElementTree.fromstring(report.plot({"<b>&": OUTCOMES}))
    assert "<b>&" in [element.text for element in drawing.iter()]


@pytest.mark.parametrize("name", PICTURE)
def test_picture_alterations_change_the_picture_repeatably(name):
    frames = list(Piece(Footage(1), 0.2).frames((160, 90), 25))

    def altered(seed):
        alter = PICTURE[name](Studio(np.random.default_rng(seed), (160, 90), Footage(2)))
        return np.stack([alter(frame.copy(), n / 25) for n, frame in enumerate(frames)])

    for seed in range(8):
        result = altered(seed)
        assert (result.shape, result.dtype) == ((5, 90, 160, 3), np.uint8)
        assert np.abs(result.astype(int) - frames).mean() > 1
        assert (result == altered(seed)).all()


@pytest.mark.parametrize("name", SOUND)
def test_sound_alterations_keep_the_timing(name):
    music, speech = Footage(1).samples(0, 2), Footage(2, "speech").samples(0, 1)
    result = alter_sound(name, music, speech)
    correlation = np.fft.irfft(np.fft.rfft(result) * np.fft.rfft(music).conj())
    assert (len(result), correlation.argmax()) == (2 * SAMPLE_RATE, 0)
    assert np.allclose(result, music, atol=1e-3) == (name == "A1")


def test_footage_depends_on_seed_and_time_alone():
    footage = Footage(1)
    assert (footage.samples(0, 5)[3 * SAMPLE_RATE :] == Footage(1).samples(3, 2)).all()
    fast = list(Piece(footage, 1, start_s=2, speed=2).frames((160, 90), 25))
    assert (fast[20] == footage.frame(3.6, (160, 90))).all()
    assert np.abs(fast[20].astype(int) - Footage(2).frame(3.6, (160, 90))).mean() > 20
