"""Every picture and sound keeps its time, whatever the recording's format or breaks."""

import numpy as np
import pytest

from cbcdmon.media.files import MediaFile
from cbcdmon.media.sound import RATE
from tests.support import offair
from tests.support.playback import picture_position_s, play, sound_position_s

LOSSY = [name for name in offair.BREAKS if "lost" in name]


def play_bytes(data, folder):
    (folder / "recording").write_bytes(data)
    with MediaFile(folder / "recording") as media:
        playback = play(media.packets())
    assert media.damage is None
    return playback


@pytest.mark.parametrize("name", [n for n in (*offair.BREAKS, *offair.FORMATS) if n not in LOSSY])
def test_every_frame_and_sample_keeps_its_time(name, tmp_path):
    playback = play_bytes(offair.recording(name), tmp_path)

    # The later stretch comes first, so that the decoder has to start in mid-stream.
    later, earlier = playback.reader.between(7, 13), playback.reader.between(5, 7)
    pictures = earlier + later
    # FFmpeg loses the last frame before a new programme map.
    lost = {"PIDs": 148, "codecs": 146}.get(name)
    numbers = [number for number in range(125, 300) if number != lost]
    assert [p.stream_s * 25 for p in pictures] == pytest.approx(numbers, abs=0.01)
    assert {p.gray.shape for p in pictures} == {(180, 320)}
    assert {round(p.duration_s, 3) for p in later} == {0.04}
    for picture in pictures + playback.scouted:
        assert picture_position_s(picture) == pytest.approx(picture.stream_s, abs=1e-3)
    assert np.diff([0, *(p.stream_s for p in playback.scouted), 12]).max() < 2.5
    assert playback.scouted[0].gray.shape == (270, 480)

    assert len(playback.sound) / RATE == pytest.approx(12, abs=0.06)
    for at_s in (1, 4.5, 7, 10.5):
        assert sound_position_s(playback.sound, at_s) == pytest.approx(at_s, abs=0.013)


@pytest.mark.parametrize("name", LOSSY)
def test_loss_leaves_holes_and_shifts_nothing(name, tmp_path):
    playback = play_bytes(offair.recording(name), tmp_path)
    pictures = playback.reader.between(0, 13)
    assert 270 <= len(pictures) <= 300
    assert pictures[-1].stream_s == pytest.approx(11.96, abs=0.05)
    assert abs(np.median([picture_position_s(p) - p.stream_s for p in pictures[-100:]])) < 0.02
    assert sound_position_s(playback.sound, 8, 3) == pytest.approx(8, abs=0.002)


def test_joining_in_the_middle_of_a_gop_keeps_the_tracks_in_step(tmp_path):
    whole = offair.plain()
    playback = play_bytes(whole[len(whole) // 10 // 188 * 188 + 77 :], tmp_path)
    pictures = playback.reader.between(0, 13)
    assert picture_position_s(pictures[0]) == 2.0
    joined_s = 2.0 - pictures[0].stream_s
    assert 0.3 < joined_s < 2
    assert len(pictures) == 250
    assert sound_position_s(playback.sound, 5) == pytest.approx(5 + joined_s, abs=0.002)
