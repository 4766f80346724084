"""One right record for each airing."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from cbcdmon.engine.engine import Engine
from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.errors import InputError
from cbcdmon.evaluation.programme import Encoding, Piece
from cbcdmon.evaluation.synthetic import Black, Footage
from cbcdmon.library.catalogue import Policy
from cbcdmon.matching.duplicates import find_duplicates
from tests.support.scenes import MUTE, RADIO, Bars, Still, airings

ADVERT = Footage(1)
BEFORE, AFTER = Piece(Footage(3), 2.6), Piece(Footage(3), 3, 20)
EACH_TRACK = pytest.mark.parametrize("encoding", [MUTE, RADIO], ids=["picture", "sound"])


def summary(found):
    return [
        (f.reference, round(f.stream_start * 2) / 2, round(f.stream_end * 2) / 2) for f in found
    ]


@pytest.mark.parametrize("aired", "ab")
def test_versions_that_differ_in_their_last_seconds(bench, aired):
    endings = {"a": Piece(Footage(10), 2), "b": Piece(Footage(11), 2)}
    for name, ending in endings.items():
        bench.add(name, Piece(ADVERT, 6), ending)
    findings = bench.watch(bench.packets(BEFORE, Piece(ADVERT, 6), endings[aired], AFTER))
    assert {findings[0].reference, *findings[0].alternatives} == {"a", "b"}
    (found,) = airings(findings)
    assert (found.reference, found.alternatives, found.reason) == (aired, (), "reference_finished")


def test_versions_that_differ_in_one_shot_in_the_middle(bench):
    def version(seed):
        return Piece(ADVERT, 3), Piece(Footage(seed), 3, 3, dub=ADVERT), Piece(ADVERT, 4, 6)

    bench.add("a", *version(10))
    bench.add("b", *version(11))
    for name, seed in (("a", 10), ("b", 11)):
        (found,) = bench.air(BEFORE, *version(seed), AFTER)
        assert (found.reference, found.alternatives) == (name, ())


def test_versions_that_differ_only_in_their_sound(bench):
    versions = {name: Piece(ADVERT, 6, dub=Footage(n, "speech")) for n, name in enumerate("ab", 20)}
    for name, version in versions.items():
        bench.add(name, version)
    for name, version in versions.items():
        (found,) = bench.air(BEFORE, version, AFTER)
        assert (found.reference, found.alternatives) == (name, ())


@pytest.mark.parametrize(
    "cuts", [[(0, 3), (6, 2), (11, 3)], [(0, 7)]], ids=["edited", "first half"]
)
def test_a_cut_down_and_its_full_version(bench, cuts):
    short = [Piece(ADVERT, seconds, start_s) for start_s, seconds in cuts]
    bench.add("full", Piece(ADVERT, 14))
    bench.add("short", *short)
    end_s = 2.5 + sum(seconds for _, seconds in cuts)
    assert summary(bench.air(BEFORE, *short, AFTER)) == [("short", 2.5, end_s)]
    assert summary(bench.air(BEFORE, Piece(ADVERT, 14), AFTER)) == [("full", 2.5, 16.5)]


def test_an_opening_that_twenty_episodes_share(bench):
    names = [f"episode-{number:02}" for number in range(20)]
    for number, name in enumerate(names):
        bench.add(name, Piece(ADVERT, 4), Piece(Footage(100 + number), 2))
    (found,) = bench.air(BEFORE, Piece(ADVERT, 4), AFTER)
    assert sorted([found.reference, *found.alternatives]) == names
    (found,) = bench.air(BEFORE, Piece(ADVERT, 4), Piece(Footage(113), 2), AFTER)
    assert (found.reference, found.alternatives) == ("episode-13", ())


@EACH_TRACK
def test_an_advert_twice_in_a_row_is_two_airings(bench, encoding):
    bench.add("advert", Piece(ADVERT, 5))
    found = bench.air(BEFORE, Piece(ADVERT, 5), Piece(ADVERT, 5), AFTER, encoding=encoding)
    assert summary(found) == [("advert", 2.5, 7.5), ("advert", 7.5, 12.5)]


def test_a_reference_that_loops_one_bar_is_one_airing(bench):
    loop = [Piece(ADVERT, 2)] * 10
    bench.add("loop", *loop, encoding=RADIO)
    assert summary(bench.air(BEFORE, *loop, AFTER, encoding=RADIO)) == [("loop", 2.5, 22.5)]


@EACH_TRACK
def test_shortened_pauses_do_not_split_an_airing_and_an_edit_does(bench, encoding):
    parts = [Piece(ADVERT, 4, start_s) for start_s in (0, 4, 8)]

    def paused(seconds):
        pause = Piece(Black(), seconds)
        return parts[0], pause, parts[1], pause, parts[2]

    bench.add("advert", *paused(1))
    found = bench.air(BEFORE, *paused(0.48), AFTER, encoding=encoding)
    assert summary(found) == [("advert", 2.5, 15.5)]
    found = bench.air(BEFORE, parts[0], parts[2], AFTER, encoding=encoding)
    assert summary(found) == [("advert", 2.5, 6.5), ("advert", 6.5, 10.5)]


@EACH_TRACK
@pytest.mark.parametrize("hole", [Piece(Black(), 5), Piece(Footage(7), 1)], ids=["black", "junk"])
def test_a_dropout_does_not_split_an_airing(bench, encoding, hole):
    bench.add("advert", Piece(ADVERT, 13))
    rest = Piece(ADVERT, 9 - hole.seconds, 4 + hole.seconds)
    found = bench.air(BEFORE, Piece(ADVERT, 4), hole, rest, AFTER, encoding=encoding)
    assert summary(found) == [("advert", 2.5, 15.5)]


def test_a_still_end_card_belongs_to_the_airing(bench):
    advert = [Piece(ADVERT, 4), Piece(Still(Footage(5)), 7)]
    bench.add("advert", *advert)
    assert summary(bench.air(BEFORE, *advert, AFTER)) == [("advert", 2.5, 13.5)]


@EACH_TRACK
def test_the_verdict_does_not_depend_on_where_the_recording_was_cut(bench, encoding):
    bench.add("advert", Piece(ADVERT, 8))
    for lead_s, tail in ((0, []), (0.52, [AFTER]), (1.96, []), (2.04, [AFTER])):
        pieces = [Piece(Footage(3), lead_s)] * bool(lead_s) + [Piece(ADVERT, 4, 2), *tail]
        (found,) = bench.air(*pieces, encoding=encoding)
        span_s = (found.stream_start, found.stream_end)
        assert span_s == pytest.approx(
            (lead_s, lead_s + 4), abs=0.13 if encoding is RADIO else 0.001
        )
        assert found.reason == ("content_changed" if tail else "end_of_file")


def test_a_copy_that_ends_on_a_keyframe_keeps_its_last_frame(bench):
    bench.add("advert", Piece(ADVERT, 5))
    (found,) = bench.air(Piece(Footage(3), 3), Piece(ADVERT, 5), AFTER, encoding=MUTE)
    assert (found.stream_start, found.stream_end) == pytest.approx((3, 8), abs=0.001)


def test_the_verdict_does_not_depend_on_packet_sizes_or_the_gop(bench):
    bench.add("advert", Piece(ADVERT, 8))
    for gop, codec in ((12, "ac3"), (50, "aac"), (250, "mp2")):
        encoding = Encoding(gop=gop, sound_codec=codec)
        (found,) = bench.air(BEFORE, Piece(ADVERT, 5, 2), AFTER, encoding=encoding)
        assert (found.stream_start, found.stream_end) == pytest.approx((2.6, 7.6), abs=0.001)


@EACH_TRACK
def test_a_reference_of_two_seconds(bench, encoding):
    bench.add("sting", Piece(ADVERT, 2))
    found = bench.air(BEFORE, Piece(ADVERT, 2), AFTER, encoding=encoding)
    assert summary(found) == [("sting", 2.5, 4.5)]


def test_a_copy_from_the_third_hour_of_a_reference(bench):
    """The record of twelve seconds, moved to where a film of three hours would end."""
    record = fingerprint_file(bench.write([Piece(ADVERT, 12)], suffix=".mp4"), bench.library.recipe)
    late_s = 10_788
    late = replace(
        record,
        content=replace(record.content, seconds=late_s + 12),
        tables={
            name: replace(table, reference_ms=table.reference_ms + np.uint32(late_s * 1000))
            for name, table in record.tables.items()
        },
        chunks={
            kind: {position + late_s // 2: data for position, data in chunks.items()}
            for kind, chunks in record.chunks.items()
        },
    )
    bench.library.add("film", late)
    (found,) = bench.air(BEFORE, Piece(ADVERT, 6, 3), AFTER)
    assert (found.reference_start, found.reference_end) == pytest.approx((10791, 10797), abs=0.05)
    assert found.alterations.tracks == ("picture", "sound")


@pytest.mark.parametrize(
    ("piece", "reason"),
    [
        (Piece(ADVERT, 1), "it lasts 1.0 s"),
        (Piece(Black(), 4), "it shows nothing, and it is silent"),
        (Piece(Still(ADVERT), 4), "its picture stands still, and it is silent"),
        (Piece(Bars(), 6), "its picture stands still, and its sound is a steady tone"),
    ],
)
def test_what_cannot_be_fingerprinted_is_refused_with_the_reason(bench, piece, reason):
    with pytest.raises(InputError, match=reason):
        bench.add("useless", piece)


def test_a_duplicate_is_reported_and_a_version_is_not(bench):
    bench.add("advert", Piece(ADVERT, 8))

    def twins(*pieces):
        path = bench.write(pieces, Encoding((480, 270), options={"crf": "30"}), ".mp4")
        return find_duplicates(bench.library, fingerprint_file(path, bench.library.recipe))

    assert twins(Piece(ADVERT, 8)) == ["advert"]
    assert twins(Piece(ADVERT, 6), Piece(Footage(10), 2)) == []
    assert twins(Piece(ADVERT, 8, dub=Footage(10))) == []


def test_policies(bench):
    bench.add("advert", Piece(ADVERT, 10))
    packets = bench.packets(BEFORE, Piece(ADVERT, 6), AFTER)
    now = datetime(2027, 3, 1, tzinfo=UTC)
    for policy, reported in [
        (Policy(min_seconds=5), True),
        (Policy(min_seconds=7), False),
        (Policy(excluded=((0, 3),)), True),
        (Policy(excluded=((0, 4), (3, 6))), False),
        (Policy(expires_at=now.replace(month=4)), True),
        (Policy(expires_at=now.replace(month=2)), False),
        (Policy(licensed_streams=("elsewhere",)), True),
        (Policy(licensed_streams=("channel",)), False),
    ]:
        bench.library.edit("advert", policy=policy)
        assert len(airings(bench.watch(packets, now=lambda _: now))) == reported, policy


def test_removing_a_reference_on_air_ends_its_detection(bench):
    bench.add("advert", Piece(ADVERT, 16))
    engine, findings = Engine(bench.library, "channel"), []
    for packet in bench.packets(Piece(ADVERT, 16)):
        findings += engine.feed(packet)
        if findings:
            bench.library.remove("advert")
    assert [finding.kind for finding in findings] == ["started", "ended"]


def test_removing_a_licensed_reference_on_air_accuses_nobody(bench):
    bench.add("advert", Piece(ADVERT, 8), policy=Policy(licensed_streams=("channel",)))
    engine, findings = Engine(bench.library, "channel"), []
    for packet in bench.packets(Piece(ADVERT, 8)):
        findings += engine.feed(packet)
        if packet.stream_s > 5:
            bench.library.remove("advert")
    assert findings + engine.finish("shutdown") == []
