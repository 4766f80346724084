import random

import av
import numpy as np
import pytest

from cbcdmon.errors import InputError
from cbcdmon.media.files import MediaFile
from tests.support import offair
from tests.support.playback import picture_position_s, play, sound_position_s


def read(path):
    with MediaFile(path) as media:
        return media, play(media.packets())


@pytest.mark.parametrize(
    ("container", "picture", "sound"),
    [
        ("matroska", "libx264", "flac"),
        ("flv", "libx264", "aac"),
        ("avi", "libx264", "pcm_s16le"),
        ("mov", "mjpeg", "pcm_s24le"),
        ("asf", "wmv2", "wmav2"),
        ("vob", "mpeg2video", "mp2"),
    ],
)
def test_common_files_share_one_timeline(tmp_path, container, picture, sound):
    path = tmp_path / "http: 50% é.bin"
    pixels = "yuvj420p" if picture == "mjpeg" else "yuv420p"
    coding = {"container": container, "picture": picture, "sound": sound, "pixel_format": pixels}
    path.write_bytes(offair.encode(0, 3, **coding))
    media, playback = read(path)
    assert (media.has_picture, media.has_sound, media.damage) == (True, True, None)
    assert media.seconds == pytest.approx(3, abs=0.2)
    pictures = playback.reader.between(1, 2)
    assert [picture_position_s(p) for p in pictures] == [n / 25 for n in range(25, 50)]
    assert sound_position_s(playback.sound, 1) == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize(
    ("container", "sound"), [("mp3", "libmp3lame"), ("ipod", "aac"), ("ogg", "libopus")]
)
def test_sound_files_start_after_the_encoders_priming(tmp_path, container, sound):
    coding = {"container": container, "picture": None, "sound": sound, "rate": 48000}
    (tmp_path / "sound").write_bytes(offair.encode(0, 3, **coding))
    assert sound_position_s(read(tmp_path / "sound")[1].sound, 1) == pytest.approx(1, abs=0.001)


def test_cover_art_is_no_picture(tmp_path):
    with av.open(tmp_path / "song.mp3", "w") as song:
        sound, art = song.add_stream("libmp3lame", 32000), song.add_stream("png")
        art.width, art.height, art.pix_fmt = 32, 32, "rgb24"
        song.mux(art.encode(av.VideoFrame(32, 32, "rgb24")) + art.encode(None))
        frame = av.AudioFrame.from_ndarray(offair.samples()[None, :32000], "flt", "mono")
        frame.sample_rate = 32000
        song.mux(sound.encode(frame) + sound.encode(None))
    media, _ = read(tmp_path / "song.mp3")
    assert (media.has_picture, media.has_sound) == (False, True)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.mp4", None, "no such file"),
        ("", None, "a folder"),
        ("empty.mp4", lambda _: b"", "empty"),
        ("notes.txt", lambda _: b"Dear all,\n" * 500, "not a media file"),
        ("notes.mp4", lambda _: b"Dear all,\n" * 500, "not a media file"),
        ("noise.mp3", lambda _: random.Random(1).randbytes(50_000), "not a media file"),
        ("noise.ts", lambda _: random.Random(1).randbytes(50_000), "not a media file"),
        ("cut.mp4", lambda _: offair.encode(0, 2, container="mp4")[:9000], "truncated"),
        ("cut.ts", lambda _: offair.plain()[:564], "truncated"),
        (
            "list.m3u8",
            lambda p: f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{p}\n#EXT-X-ENDLIST".encode(),
            "not a media file",
        ),
        (
            "script.ts",
            lambda p: f"ffconcat version 1.0\nfile {p.name}\n".encode(),
            "not a media file",
        ),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / "private.ts").write_bytes(offair.plain())
    if content:
        (tmp_path / name).write_bytes(content(tmp_path / "private.ts"))
    with pytest.raises(InputError) as raised:
        read(tmp_path / name)
    path, _, message = str(raised.value).partition(": ")
    assert path == str(tmp_path / name)
    assert cause in message


@pytest.mark.parametrize(
    "coding",
    [
        {"container": "matroska"},
        {"container": "flv"},
        {"container": "mp4", "muxer": {"movflags": "frag_keyframe+empty_moov"}},
        {"container": "avi", "sound": "mp2"},
        {"container": "wav", "picture": None, "sound": "pcm_s16le"},
        {"container": "flac", "picture": None, "sound": "flac"},
        {"container": "mp3", "picture": None, "sound": "libmp3lame"},
    ],
    ids=lambda coding: coding["container"],
)
def test_a_file_cut_short_is_read_and_reported(tmp_path, coding):
    whole = offair.encode(0, 5, **coding)
    (tmp_path / "whole").write_bytes(whole)
    assert read(tmp_path / "whole")[0].damage is None
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    media, playback = read(tmp_path / "cut")
    assert "truncated" in media.damage
    assert sound_position_s(playback.sound, 0.5) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("container", ["mpegts", "mp4"])
def test_a_picture_over_the_limit_is_refused(tmp_path, container):
    coding = {"container": container, "size": (4608, 2304), "options": {"preset": "ultrafast"}}
    (tmp_path / "huge").write_bytes(offair.encode(0, 0.04, **coding))
    with pytest.raises(InputError, match="4608x2304, is over the 4096x2304 limit"):
        MediaFile(tmp_path / "huge")


@pytest.mark.parametrize("container", ["mpegts", "mp4", "matroska"])
def test_random_damage_never_raises_anything_but_an_input_error(tmp_path, container):
    whole, readable = np.frombuffer(offair.encode(0, 2, container=container), np.uint8), 0
    for seed in range(15):
        chance, damaged = np.random.default_rng(seed), whole.copy()
        edges = chance.integers(-2500, 1000, 8)  # Headers and indexes lie at either end.
        damaged[np.r_[edges, chance.integers(0, len(whole), 200)]] = chance.integers(0, 256, 208)
        damaged.tofile(tmp_path / "damaged")
        try:
            readable += bool(read(tmp_path / "damaged")[1].reader.between(0, 3))
        except InputError:
            continue
    assert readable
