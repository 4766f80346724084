"""An altered copy is found, placed, and described as it was altered."""

from dataclasses import astuple

import av
import cv2
import numpy as np
import pytest

from cbcdmon.engine.engine import Effort, Engine
from cbcdmon.evaluation.programme import SAMPLE_RATE, Encoding, Piece
from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.library.store import Library
from tests.support import scenes
from tests.support.scenes import MUTE, RADIO, Bench, airings

ADVERT, OTHER, FILLER = Footage(1), Footage(2, "speech"), Footage(3)
BEFORE, AFTER = Piece(FILLER, 2.6), Piece(FILLER, 2, 20)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alterations")
    with Library.open(folder / "library", create=True) as library:
        bench = Bench(library, folder)
        bench.add("advert", Piece(ADVERT, 10))
        bench.add("other", Piece(OTHER, 10))
        yield bench


def air(bench, encoding=None, **changes):
    (found,) = bench.air(BEFORE, Piece(ADVERT, 6, 2, **changes), AFTER, encoding=encoding)
    assert found.reference == "advert"
    return found


def assert_placed(found, within_s, speed=1.0):
    assert (found.stream_start, found.stream_end) == pytest.approx((2.6, 8.6), abs=within_s)
    used_s = (found.reference_start, found.reference_end)
    assert used_s == pytest.approx((2, 2 + 6 * speed), abs=within_s + 0.04)
    assert found.alterations.speed == pytest.approx(speed, abs=0.012)


def test_a_plain_copy_is_placed_to_the_frame_and_announced_early(bench):
    started, ended = bench.watch(bench.packets(BEFORE, Piece(ADVERT, 6, 2), AFTER))
    assert_placed(ended, 0.001)
    assert started.stream_time < 2.6 + 2.5
    assert ended.alterations.tracks == ("picture", "sound")
    assert {"orb", "peaks"} <= set(ended.detectors)
    assert (ended.reason, round(ended.coverage, 1)) == ("content_changed", 0.6)


WHOLE = (0, 0, 1, 1)
PICTURES = {
    "mirrored": (lambda frame, _: frame[:, ::-1], True, WHOLE),
    "zoomed": (scenes.turned(zoom=1.3), False, WHOLE),
    "turned": (scenes.turned(degrees=5), False, WHOLE),
    "black and white": (lambda frame, _: frame[..., [1, 1, 1]], False, WHOLE),
    "blurred padding": (scenes.on_blurred_padding, False, (0.2, 0.2, 0.6, 0.6)),
    "branded": (scenes.branded, False, WHOLE),
}


@pytest.mark.parametrize("name", PICTURES)
def test_an_altered_picture_alone(bench, name):
    alter, mirrored, region = PICTURES[name]
    found = air(bench, MUTE, alter_picture=alter)
    assert_placed(found, 0.041)
    assert (found.alterations.mirrored, found.alterations.tracks) == (mirrored, ("picture",))
    assert astuple(found.alterations.region) == pytest.approx(region, abs=0.02)


@pytest.mark.parametrize("speed", [0.9, 0.96, 1.04, 1.1])
@pytest.mark.parametrize("encoding", [MUTE, RADIO], ids=["picture", "radio"])
def test_a_change_of_speed_is_measured(bench, speed, encoding):
    assert_placed(air(bench, encoding, speed=speed), 0.16, speed)


def test_the_hash_finds_a_picture_too_blurred_for_points(bench):
    found = air(bench, MUTE, alter_picture=lambda frame, _: cv2.GaussianBlur(frame, (0, 0), 3))
    assert "dct" in found.detectors


@pytest.mark.parametrize("tempo", [0.9, 1.1])
def test_radio_that_changes_tempo_and_keeps_its_pitch(bench, tempo):
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=SAMPLE_RATE, format="flt", layout="mono")
    graph.link_nodes(source, graph.add("atempo", str(tempo)), graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(ADVERT.samples(2, 8)[None], format="flt", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    frame.pts = 0
    graph.push(frame)
    graph.push(None)
    stretched = np.zeros(0, np.float32)
    while len(stretched) < 6 * SAMPLE_RATE:
        stretched = np.append(stretched, graph.pull().to_ndarray())
    found = air(bench, RADIO, alter_sound=lambda _: stretched[: 6 * SAMPLE_RATE])
    assert_placed(found, 0.25, tempo)


def test_room_echo(bench):
    assert_placed(air(bench, RADIO, alter_sound=scenes.in_a_room), 0.25)


def test_a_voice_over(bench):
    """It leaves so faint a match that an edge can drift into the music next to it."""
    voice = Footage(4, "speech").samples(0, 6)
    assert_placed(air(bench, RADIO, alter_sound=lambda sound: (sound + voice) / 2), 1.0)


@pytest.mark.parametrize("late_s", [-0.5, 0.5])
def test_sound_out_of_sync_is_one_airing_of_both_tracks(bench, late_s):
    shifted = ADVERT.samples(2 - late_s, 7)[: 6 * SAMPLE_RATE]
    found = air(bench, alter_sound=lambda _: shifted)
    assert_placed(found, 0.041)
    assert found.alterations.tracks == ("picture", "sound")


def test_a_portrait_reference_as_a_narrow_inset(bench):
    upright = Footage(6)
    bench.add("upright", Piece(upright, 8), encoding=Encoding((180, 320), sound_codec=None))

    def inset(frame, time_s):
        small = cv2.resize(upright.frame(time_s, (180, 320)), (63, 112), None, 0, 0, cv2.INTER_AREA)
        frame[20:132, 400:463] = small
        return frame

    encoding = Encoding((480, 270), sound_codec=None)
    (found,) = bench.air(Piece(FILLER, 7, alter_picture=inset), encoding=encoding)
    assert (found.reference, round(found.alterations.region.width, 2)) == ("upright", 0.13)


def test_two_copies_in_a_split_screen(bench):
    def split(frame, time_s):
        halves = [frame, OTHER.frame(1 + time_s, (480, 270))]
        row = np.hstack([cv2.resize(h, (240, 136), interpolation=cv2.INTER_AREA) for h in halves])
        return np.pad(row, ((67, 67), (0, 0), (0, 0)))

    encoding = Encoding((480, 270), sound_codec=None)
    found = bench.air(BEFORE, Piece(ADVERT, 6, 2, alter_picture=split), AFTER, encoding=encoding)
    sides = {finding.reference: round(finding.alterations.region.x, 1) for finding in found}
    assert (len(found), sides) == (2, {"advert": 0.0, "other": 0.5})


def test_picture_and_sound_may_copy_different_references(bench):
    found = bench.air(BEFORE, Piece(ADVERT, 6, 2, dub=OTHER), AFTER)
    tracks = sorted((finding.reference, finding.alterations.tracks) for finding in found)
    assert tracks == [("advert", ("picture",)), ("other", ("sound",))]


def test_action_too_fast_for_two_indexed_pictures_a_second(bench):
    shots = [Piece(Footage(100 + number), 0.2) for number in range(40)]
    bench.add("montage", *shots, encoding=MUTE)
    for first in (1, 2, 3):
        (found,) = bench.air(BEFORE, *shots[first : first + 16], AFTER, encoding=MUTE)
        assert found.reference_start == pytest.approx(0.2 * first, abs=0.1)


@pytest.mark.parametrize("encoding", [MUTE, None], ids=["picture", "both"])
def test_shedding_work_does_not_shorten_an_airing(bench, encoding):
    engine = Engine(bench.library, "channel")
    engine.effort = Effort.REDUCED
    packets = bench.packets(BEFORE, Piece(ADVERT, 7, 2), Piece(FILLER, 3, 20), encoding=encoding)
    (found,) = airings([f for p in packets for f in engine.feed(p)] + engine.finish("shutdown"))
    assert (found.stream_start, found.stream_end) == pytest.approx((2.6, 9.6), abs=0.25)
