"""What is decoded, and when: the buffer and the selective reader on top of it."""

import av
import cv2
import numpy as np
import pytest

from cbcdmon.media.buffer import PacketBuffer
from cbcdmon.media.files import MediaFile
from cbcdmon.media.pictures import Frame, PictureReader
from tests.support import offair
from tests.support.playback import picture_position_s, play


@pytest.fixture
def packets_of(tmp_path):
    def read(stream):
        (tmp_path / "a.ts").write_bytes(stream)
        with MediaFile(tmp_path / "a.ts") as media:
            return list(media.packets())

    return read


def numbers(pictures):
    return [round(picture.stream_s * 25) for picture in pictures]


@pytest.mark.parametrize(
    ("gop", "scouted"),
    [(gop, range(0, 300, step)) for gop, step in ((50, 50), (38, 38), (12, 48), (1, 50))],
)
def test_scouting_decodes_only_some_keyframes_and_gives_them_at_once(packets_of, gop, scouted):
    buffer = PacketBuffer()
    reader, seen = PictureReader(buffer), []
    for packet in packets_of(offair.encode(gop=gop, sound=None)):
        buffer.append(packet)
        if picture := reader.scout(packet):
            assert picture.stream_s == packet.stream_s
            seen.append(picture)
    assert numbers(seen) == list(scouted)
    assert reader.frames_decoded == len(seen)
    assert reader.latest.raw.width == 320


def test_a_long_gop_is_scouted_without_its_disposable_frames(packets_of):
    playback = play(packets_of(offair.recording("10 s GOP")))
    assert len(playback.scouted) >= 6
    assert playback.reader.frames_decoded < 200


def test_a_reader_that_has_rested_decodes_the_same_frames_again(packets_of):
    buffer = PacketBuffer()
    reader, first, rests_s = PictureReader(buffer), [], []
    for packet in packets_of(offair.recording("open GOP")):
        buffer.append(packet)
        if not first and packet.stream_s > 4:
            first = reader.between(2.4, 3)
        rests_s += [buffer.newest_s] * reader.rest()
    assert rests_s == [pytest.approx(9, abs=0.4)]
    decoded, again = reader.frames_decoded, reader.between(2.4, 3)
    assert reader.frames_decoded > decoded
    assert np.array_equal([p.gray for p in again], [p.gray for p in first])


def test_following_the_live_edge_decodes_each_frame_once(packets_of):
    buffer = PacketBuffer(seconds=3)
    reader, seen = PictureReader(buffer), []
    for packet in packets_of(offair.recording("open GOP")):
        buffer.append(packet)
        seen += reader.between(seen[-1].stream_s + 0.04 if seen else 0, 99)
    assert len(seen) < 300
    reader.flush()
    seen += reader.between(seen[-1].stream_s + 0.04, 99)
    assert numbers(seen) == list(range(300))
    assert reader.frames_decoded == 300


def test_a_stretch_costs_its_own_gop_and_nothing_the_second_time(packets_of):
    reader = play(packets_of(offair.plain())).reader
    before = reader.frames_decoded
    assert numbers(reader.between(6.4, 6.8)) == list(range(160, 170))
    assert reader.frames_decoded - before == 20
    assert numbers(reader.between(6.0, 6.6)) == list(range(150, 165))
    assert reader.frames_decoded - before == 20


@pytest.mark.parametrize("name", ["open GOP", "intra refresh", "10 s GOP", "field-coded"])
def test_stretches_can_be_asked_for_in_any_order(packets_of, name):
    reader = play(packets_of(offair.recording(name))).reader
    for first in np.random.default_rng(1).permutation(np.arange(0, 300, 12)):
        pictures = reader.between(first / 25, (first + 12) / 25)
        assert numbers(pictures) == list(range(first, first + 12))
        assert picture_position_s(pictures[0]) == first / 25


def test_the_buffer_is_bounded_in_time_and_in_bytes(packets_of):
    timed, sized = PacketBuffer(seconds=5), PacketBuffer(max_bytes=100_000)
    for packet in packets_of(offair.plain()):
        timed.append(packet)
        sized.append(packet)
        assert sized.size_bytes <= 100_000
    assert (timed.oldest_s, timed.newest_s) == pytest.approx((7, 12), abs=0.2)
    assert numbers(PictureReader(timed).between(0, 8.2)) == list(range(200, 205))


def test_a_clip_from_the_buffer_starts_at_a_keyframe_and_has_both_tracks(packets_of):
    buffer = PacketBuffer()
    for packet in packets_of(offair.plain()):
        buffer.append(packet)
    clip = buffer.between(5, 7)
    assert next(packet for packet in clip if packet.track == "picture").key
    assert numbers(play(clip).reader.between(0, 7)) == list(range(100, 175))
    sound_s = [packet.stream_s for packet in clip if packet.track == "sound"]
    assert (sound_s[0], sound_s[-1]) == pytest.approx((4, 7), abs=0.04)


@pytest.mark.parametrize("pixels", ["yuv420p", "yuvj422p", "yuv422p10le", "uyvy422", "rgb24"])
def test_every_pixel_format_gives_the_same_views(pixels):
    bgr = offair.ADVERT.frame(1, (644, 362))
    full = "JPEG" if pixels in ("yuvj422p", "rgb24") else "MPEG"
    raw = av.VideoFrame.from_ndarray(bgr, "bgr24").reformat(format=pixels, dst_color_range=full)
    frame = Frame(0, 0.04, 16 / 9, 0, raw)
    small = cv2.resize(bgr, (160, 90), interpolation=cv2.INTER_AREA)
    expected = cv2.cvtColor(small, cv2.COLOR_BGR2YUV_I420).astype(int)
    assert np.abs(frame.gray(160) - expected[:90]).mean() < 1.5
    assert np.abs(frame.yuv(160, 90) - expected).mean() < 2.5
    assert np.abs(frame.bgr(160) - small.astype(int)).mean() < 4
