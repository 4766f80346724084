"""An airing is one detection of the right length, in any format and across any break."""

import pytest

from cbcdmon.engine.engine import Engine
from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.engine.profiles import load_recipe
from cbcdmon.evaluation.synthetic import Piece, write_programme
from cbcdmon.findings import END_OF_FILE
from cbcdmon.library.store import Library
from cbcdmon.media.files import MediaFile
from cbcdmon.media.live import LiveSource
from tests.support import offair
from tests.support.hls import spliced
from tests.support.playback import record

BOTH = ("picture", "sound")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("airings")
    advert = write_programme(folder / "advert.mp4", [Piece(offair.ADVERT, 8)])
    with Library.open(folder / "library", create=True, recipe=load_recipe("default")) as library:
        library.add("advert", fingerprint_file(advert, library.recipe))
        yield library


def packets_of(stream, folder):
    (folder / "recording").write_bytes(stream)
    with MediaFile(folder / "recording") as media:
        return list(media.packets())


def assert_one_airing(library, packets, joined_s=0.0, lossy=False):
    """With both tracks, and with each alone, so that neither can cover for the other."""
    for tracks in (BOTH, ("picture",), ("sound",)):
        engine = Engine(library, "channel")
        findings = [found for p in packets if p.track in tracks for found in engine.feed(p)]
        findings += engine.finish(END_OF_FILE)
        assert [f.kind for f in findings if f.kind != "updated"] == ["started", "ended"], tracks
        ended = findings[-1]
        assert (ended.reference, ended.alterations.tracks) == ("advert", tracks)
        if lossy and tracks == ("picture",):
            continue  # A damaged keyframe can wipe out the GOP that holds an edge.
        within_s = 0.5 if lossy else 0.041 if "picture" in tracks else 0.15
        aired_s = (ended.stream_start + joined_s, ended.stream_end + joined_s)
        truth_s = (offair.AIRS_FROM_S, offair.AIRS_UNTIL_S)
        assert aired_s == pytest.approx(truth_s, abs=within_s), tracks
        used_s = (ended.reference_start, ended.reference_end)
        assert used_s == pytest.approx((0, 8), abs=within_s), tracks


@pytest.mark.parametrize("name", [*offair.BREAKS, *offair.FORMATS])
def test_a_recording_gives_one_airing(library, name, tmp_path):
    assert_one_airing(library, packets_of(offair.recording(name), tmp_path), lossy="lost" in name)


def test_an_hls_discontinuity_does_not_split_an_airing(library, web):
    with LiveSource(spliced(web)) as source:
        assert_one_airing(library, record(source)[0])


def test_a_stream_joined_in_the_middle_of_a_gop_gives_one_airing(library, tmp_path):
    whole = offair.plain()
    packets = packets_of(whole[len(whole) // 10 :], tmp_path)
    first_key = next(packet for packet in packets if packet.track == "picture" and packet.key)
    assert_one_airing(library, packets, joined_s=2 - first_key.stream_s)
