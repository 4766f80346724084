from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from cbcdmon.media.files import MediaFile
from cbcdmon.media.live import LiveSource, Selection, SourceError, SourceOptions
from tests.support import offair
from tests.support.hls import playlist, publish, segments, spliced
from tests.support.playback import picture_position_s, play, record, sound_position_s
from tests.support.transport import shift

NOON = datetime(2031, 5, 1, 12, tzinfo=UTC)


def read(web, path="/list", **options):
    with LiveSource(web.url + path, SourceOptions(**options)) as source:
        return (*record(source), source.clock)


def assert_whole(packets, sound_within_s=0.002):
    playback = play(packets)
    pictures = playback.reader.between(0, 13)
    assert [p.stream_s * 25 for p in pictures] == pytest.approx(range(300), abs=0.01)
    assert [picture_position_s(p) for p in pictures[::7]] == [n / 25 for n in range(0, 300, 7)]
    for at_s in (1.5, 4.5, 7.5, 10.5):
        assert sound_position_s(playback.sound, at_s) == pytest.approx(at_s, abs=sound_within_s)


def test_a_closed_playlist_is_read_whole_and_only_once(web):
    web.pages["/list"] = "\ufeff" + playlist(publish(web, "s", segments())).replace("\n", "\r\n")
    packets, error, _ = read(web)
    assert_whole(packets)
    assert len({id(packet.codec) for packet in packets}) == 2
    assert error.finished
    with pytest.raises(SourceError, match="not live"):
        read(web, live_only=True)


def test_fragmented_mp4_in_byte_ranges_of_one_file(web):
    start, *parts = segments("fmp4")
    web.pages["/all"] = start + b"".join(parts)
    entries = [f'#EXT-X-MAP:URI="all",BYTERANGE="{len(start)}@0"']
    for number, part in enumerate(parts):
        entries += [f"#EXT-X-BYTERANGE:{len(part)}{'' if number else f'@{len(start)}'}", "all"]
    web.pages["/list"] = playlist(entries)
    assert_whole(read(web)[0])


def test_aes_128_segments_are_decrypted_and_drm_is_refused(web):
    def encrypt(number, body):
        padding = 16 - len(body) % 16
        encryptor = Cipher(algorithms.AES(b"k" * 16), modes.CBC(number.to_bytes(16))).encryptor()
        return encryptor.update(body + bytes([padding]) * padding)

    names = publish(web, "s", [encrypt(n, body) for n, body in enumerate(segments(), 70)])
    web.pages["/key"] = b"k" * 16
    web.pages["/list"] = playlist(['#EXT-X-KEY:METHOD=AES-128,URI="key"', *names], first=70)
    assert_whole(read(web)[0])
    assert web.paths.count("/key") == 1
    web.pages["/list"] = playlist(['#EXT-X-KEY:METHOD=SAMPLE-AES,URI="key"', *names])
    with pytest.raises(SourceError, match="DRM"):
        read(web)


def test_a_discontinuity_leaves_no_hole(web):
    with LiveSource(spliced(web)) as source:
        assert_whole(record(source)[0])


def test_a_missing_segment_leaves_a_hole_of_its_length(web):
    web.pages["/list"] = playlist(publish(web, "s", segments()))
    del web.pages["/s2"]
    pictures = play(read(web)[0]).reader.between(0, 13)
    assert [round(p.stream_s * 25) for p in pictures] == [*range(100), *range(150, 300)]


def test_programme_dates_set_the_clock_and_may_leap(web):
    names = publish(web, "s", segments())
    dates = [f"#EXT-X-PROGRAM-DATE-TIME:2031-05-01T{t}+02:00" for t in ("14:00:00.25", "14:01:00")]
    web.pages["/list"] = playlist([dates[0], *names[:3], dates[1], *names[3:]])
    clock = read(web)[2]
    assert clock.name == "program-date-time"
    assert clock.utc(5.0) == NOON + timedelta(seconds=5.25)
    assert clock.utc(9.0) == NOON + timedelta(seconds=63)


def test_a_live_playlist_is_joined_at_its_edge_and_followed_until_it_goes_stale(web):
    names, reloads = publish(web, "s", segments()), iter([3, 3, 6])

    def window(_):
        end = next(reloads, 6)
        return playlist(names[end - 3 : end], first=end - 3, closed=False, target=1)

    web.pages["/list"] = window
    packets, error, clock = read(web, read_timeout_s=1)
    assert [path for path in web.paths if path != "/list"] == ["/s2", "/s3", "/s4", "/s5"]
    assert sum(packet.track == "picture" for packet in packets) == 200
    assert "no new segment for 3 s" in str(error)
    assert not error.finished
    assert clock.name == "arrival"


def test_reconnecting_does_not_replay_a_frozen_playlist(web):
    web.pages["/list"] = playlist(publish(web, "s", segments()), closed=False, target=1)
    with pytest.raises(SourceError, match="no new segment"):
        read(web, read_timeout_s=1, live_only=True)
    assert set(web.paths) == {"/list"}


def test_a_master_playlist_downloads_one_variant(web):
    lines = ["#EXTM3U", '#EXT-X-STREAM-INF:BANDWIDTH=64000,CODECS="mp4a.40.2"', "radio"]
    for height in (1080, 240, 540, 720):
        lines += [f"#EXT-X-STREAM-INF:BANDWIDTH={height}000,RESOLUTION=9x{height}", f"v{height}"]
        web.pages[f"/v{height}"] = playlist(publish(web, f"{height}-", segments()[:2]))
    web.pages["/list"] = "\n".join(lines)
    read(web)
    assert web.paths == ["/list", "/v540", "/540-0", "/540-1"]


def master_with_sound(web, pictures, sounds):
    web.pages["/picture"], web.pages["/de"] = playlist(pictures), playlist(sounds)
    web.pages["/list"] = "\n".join(
        [
            "#EXTM3U",
            '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="E",LANGUAGE="en",DEFAULT=YES,URI="en"',
            '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="D",LANGUAGE="de-AT",URI="de"',
            '#EXT-X-STREAM-INF:BANDWIDTH=1,AUDIO="a"',
            "picture",
        ]
    )
    return read(web, selection=Selection(language="de"))[0]


def test_a_separate_sound_rendition_is_chosen_by_language_across_a_discontinuity(web):
    halves = [(0, 2, 0), (2, 6, 2), (6, 8, 900), (8, 12, 902)]
    entries = {}
    for name, without in (("p", {"sound": None}), ("a", {"picture": None})):
        # Both renditions are cut from a clock that starts at 1 s.
        muxer = {"avoid_negative_ts": "disabled", "output_ts_offset": "1"}
        parts = [shift(offair.encode(a, b, muxer=muxer, **without), at) for a, b, at in halves]
        names = publish(web, name, parts)
        entries[name] = [*names[:2], "#EXT-X-DISCONTINUITY", *names[2:]]
    packets = master_with_sound(web, entries["p"], entries["a"])
    assert_whole(packets)
    assert "/en" not in web.paths
    with pytest.raises(SourceError, match=r"'fr'; it holds en, de-AT"):
        read(web, selection=Selection(language="fr"))


def test_bare_sound_segments_are_timed_by_their_id3_tags(web, tmp_path):
    (tmp_path / "sound.aac").write_bytes(offair.encode(container="adts", picture=None))
    with MediaFile(tmp_path / "sound.aac") as media:
        frames = [bytes(packet.data) for packet in media.packets()]

    def packed(first):  # A frame is 2880 ticks, and the first one is priming.
        ticks = (5 * 90_000 + (first - 1) * 2880).to_bytes(8)
        tag = b"PRIV\0\0\0\x35\0\0com.apple.streaming.transportStreamTimestamp\0" + ticks
        return b"ID3\4\0\0\0\0\0\x3f" + tag + b"".join(frames[first : first + 63])

    muxer = {"avoid_negative_ts": "disabled", "output_ts_offset": "5"}
    pictures = [shift(offair.encode(n, n + 2, sound=None, muxer=muxer), n) for n in range(0, 12, 2)]
    sounds = map(packed, range(0, len(frames), 63))
    assert_whole(master_with_sound(web, publish(web, "p", pictures), publish(web, "a", sounds)))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("#EXTM3U\n#EXT-X-TARGETDURATION:soon\n", "malformed"),
        (playlist([]), "no segments"),
        (playlist(["list"] * 3), "not media"),
        (playlist(["gone"]), "404 Not Found"),
        ("#EXTM3U\n" + "#" * (9 << 20), "over its limit"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_playlist_is_named_with_its_cause(web, body, cause):
    web.pages["/list"] = body
    with pytest.raises(SourceError, match=cause):
        read(web)
