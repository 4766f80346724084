import hashlib
import os
import time
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from cbcdmon.daemon.evidence import EvidenceKeeper, EvidenceLimits, WallPicture, prune, recover
from cbcdmon.daemon.evidence.preview import write_preview
from cbcdmon.evaluation.synthetic import Encoding, Footage, Piece, write_programme
from cbcdmon.findings import Alterations, Finding
from cbcdmon.media.buffer import PacketBuffer
from cbcdmon.media.files import MediaFile
from cbcdmon.media.pictures import PictureReader

FOOTAGE = Footage(5)
# The copy is seconds 8 to 12 of the programme, and shows the reference from its second 1.
COPY = Finding(
    "started", 1, "advert", {}, 8, 10.5, 10.5, 1, 3.5, 5, 0.5, 0.9, {},
    Alterations(1.0, False, None, ("picture", "sound")),
)  # fmt: skip
END = replace(COPY, kind="ended", stream_end=12, stream_time=13, reference_end=5)


class Scout:
    """The part of the engine that proof reads, and a library that knows the same footage."""

    def __init__(self):
        self.buffer = PacketBuffer()
        self.reader = PictureReader(self.buffer)

    @property
    def latest(self):
        return self.reader.latest

    def still(self, reference, reference_s):
        return FOOTAGE.frame(reference_s + 7, (160, 90))


def air(path, state, findings=(COPY, END), limits=None, alter=lambda packet: packet, name="d1"):
    scout, pending, links = Scout(), list(findings), []
    keeper = EvidenceKeeper(state, limits or EvidenceLimits(), scout, scout)
    with MediaFile(path) as media:
        packets = list(media.packets())
    for packet in filter(None, map(alter, packets)):
        scout.buffer.append(packet)
        if packet.track == "picture":
            scout.reader.scout(packet)
        keeper.feed(packet)
        if pending and packet.stream_s >= pending[0].stream_time:
            links.append(keeper.record(pending.pop(0), name))
    return links


def file_of(state, link):
    path = state / link["url"].removeprefix("/api/v1/")
    assert hashlib.sha256(path.read_bytes()).hexdigest() == link["sha256"]
    return path


def decoded_seconds(path):
    seconds = {}
    with av.open(path) as clip:
        for frame in clip.decode():
            picture = isinstance(frame, av.VideoFrame)
            track = "picture" if picture else "sound"
            length = 0.04 if picture else frame.samples / frame.sample_rate
            seconds[track] = seconds.get(track, 0) + length
    return seconds


def difference(one, other):
    return np.abs(cv2.resize(one, (80, 45), interpolation=cv2.INTER_AREA).astype(int)
                  - cv2.resize(other, (80, 45), interpolation=cv2.INTER_AREA)).mean()  # fmt: skip


def used_bytes(state):
    return sum(path.stat().st_size for path in state.glob("evidence/*/*"))


@pytest.fixture(scope="module")
def programme(tmp_path_factory):
    return write_programme(tmp_path_factory.mktemp("air") / "a.ts", [Piece(FOOTAGE, 15)])


def test_stills_show_the_same_moment_and_the_clip_starts_early(programme, tmp_path):
    started, ended = air(programme, tmp_path)
    assert started["aired"] == ended["aired"]
    aired = cv2.imread(file_of(tmp_path, ended["aired"]))
    assert difference(aired, cv2.imread(file_of(tmp_path, ended["reference"]))) < 6
    assert difference(aired, FOOTAGE.frame(2, (160, 90))) > 12
    clip = ended["clip"]
    assert clip["stream_start"] <= 8 - 3
    assert clip["stream_end"] >= 12
    with av.open(file_of(tmp_path, clip)) as file:
        first = next(file.decode(video=0)).to_ndarray(format="bgr24")
    assert difference(first, FOOTAGE.frame(clip["stream_start"], (320, 180))) < 6


@pytest.mark.parametrize(
    ("source", "picture", "sound", "name", "in_browser"),
    [
        ("a.ts", "libx264", "aac", "clip.mp4", True),
        ("a.flv", "libx264", "aac", "clip.mp4", True),
        ("a.ts", "libx264", "ac3", "clip.mp4", False),
        ("a.ts", "mpeg2video", "mp2", "clip.ts", False),
        ("a.mp3", None, "libmp3lame", "clip.mp4", True),
        ("a.wav", None, "pcm_s16le", "clip.mkv", False),
    ],
)
def test_clips_play_whatever_the_codecs(tmp_path, source, picture, sound, name, in_browser):
    encoding = Encoding(size=(160, 90), picture_codec=picture, sound_codec=sound)
    path = write_programme(tmp_path / source, [Piece(FOOTAGE, 14)], encoding)
    clip = air(path, tmp_path)[-1]["clip"]
    length = pytest.approx(clip["stream_end"] - clip["stream_start"], abs=0.8)
    expected = {"sound": length} | ({"picture": length} if picture else {})
    assert (file_of(tmp_path, clip).name, clip["browser_playable"]) == (name, in_browser)
    assert decoded_seconds(file_of(tmp_path, clip)) == expected
    write_preview(file_of(tmp_path, clip), tmp_path / "preview.mp4")
    assert decoded_seconds(tmp_path / "preview.mp4") == expected


def test_a_stream_joined_before_its_parameters_were_known(programme, tmp_path):
    vague = {}

    def forget(packet):
        blank = {"extradata": None, "width": 0, "height": 0, "sample_rate": 0, "layout": None}
        return replace(packet, codec=vague.setdefault(packet.track, replace(packet.codec, **blank)))

    clip = air(programme, tmp_path, alter=forget)[-1]["clip"]
    assert min(decoded_seconds(file_of(tmp_path, clip)).values()) > 7


def test_damaged_packets_do_not_end_the_clip(programme, tmp_path):
    def damage(packet):
        if 11 < packet.stream_s < 11.2:
            packet.data.update(bytes(packet.data.size))
        return packet

    assert air(programme, tmp_path, alter=damage)[-1]["clip"]["stream_end"] >= 12.9


def test_a_copy_between_scouted_frames_still_gets_stills(programme, tmp_path):
    short = [replace(finding, stream_start=8.4, stream_end=9.6) for finding in (COPY, END)]
    assert 8.4 <= air(programme, tmp_path, short)[-1]["aired"]["stream_s"] < 9.6


def test_stills_of_the_first_moment_are_replaced_by_later_ones(programme, tmp_path):
    early = replace(COPY, stream_end=9, stream_time=9)
    started, ended = air(programme, tmp_path, [early, replace(END, stream_time=14.5)])
    assert (started["aired"]["stream_s"], ended["aired"]["stream_s"]) == (8, 10)


def test_another_reference_gets_new_stills_and_old_hashes_hold(programme, tmp_path):
    started, ended = air(programme, tmp_path, [COPY, replace(END, reference="other")])
    assert file_of(tmp_path, started["reference"]) != file_of(tmp_path, ended["reference"])


def test_a_long_copy_has_a_bounded_clip_before_it_ends(programme, tmp_path):
    findings = [COPY, replace(END, kind="updated", stream_time=14)]
    clip = air(programme, tmp_path, findings, EvidenceLimits(max_clip_seconds=3))[-1]["clip"]
    assert clip["stream_end"] == pytest.approx(11, abs=0.3)


def test_what_a_killed_worker_wrote_is_linked_and_plays(programme, tmp_path):
    air(programme, tmp_path, [COPY])
    links = recover(tmp_path, "d1")
    assert set(links) == {"aired", "reference", "clip"}
    assert decoded_seconds(file_of(tmp_path, links["clip"]))["picture"] > 7
    assert recover(tmp_path, "never") is None


def test_the_cap_removes_the_oldest_proof(programme, tmp_path):
    air(programme, tmp_path, name="d0")
    limits = EvidenceLimits(max_bytes=used_bytes(tmp_path) * 2.5)
    for number in range(1, 5):
        file_of(tmp_path, air(programme, tmp_path, limits=limits, name=f"d{number}")[-1]["clip"])
        assert used_bytes(tmp_path) <= limits.max_bytes
    assert sorted(path.name for path in tmp_path.glob("evidence/d*")) == ["d3", "d4"]


def test_proof_that_cannot_fit_or_be_written_costs_no_alert(programme, tmp_path):
    ended = air(programme, tmp_path, limits=EvidenceLimits(max_bytes=100_000))[-1]
    assert set(ended) == {"aired", "reference"}
    assert used_bytes(tmp_path) <= 100_000
    (tmp_path / "file").touch()
    assert air(programme, tmp_path / "file") == [None, None]


def test_pruning_by_age_spares_new_and_running_detections(programme, tmp_path):
    for name, findings in {"old": (COPY, END), "new": (COPY, END), "running": (COPY,)}.items():
        air(programme, tmp_path, findings, name=name)
    for name in ("old", "running"):
        os.utime(tmp_path / "evidence" / name, (0, 0))
    prune(tmp_path, 1e9, older_than=time.time() - 3600)
    assert sorted(path.name for path in tmp_path.glob("evidence/[!.]*")) == ["new", "running"]


def test_the_wall_picture_is_encoded_only_when_wanted(programme, tmp_path):
    reader = PictureReader(PacketBuffer())
    with MediaFile(programme) as media:
        reader.scout(next(packet for packet in media.packets() if packet.track == "picture"))
    worker, console = WallPicture(tmp_path, "one"), WallPicture(tmp_path, "one")
    worker.offer(reader.latest)
    assert console.ask() is None
    worker.offer(replace(reader.latest))
    picture = cv2.imdecode(np.frombuffer(console.ask(), np.uint8), cv2.IMREAD_COLOR)
    assert difference(picture, FOOTAGE.frame(0, (320, 180))) < 6
