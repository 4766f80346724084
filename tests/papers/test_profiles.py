import cv2
import numpy as np
import pytest

from cbcdmon.engine.engine import Engine
from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.engine.profiles import load_recipe
from cbcdmon.engine.uniform.profile import Profile
from cbcdmon.errors import UsageError
from cbcdmon.evaluation.synthetic import Black, Encoding, Footage, Piece, write_programme
from cbcdmon.library.store import Library
from cbcdmon.media.files import MediaFile

ADVERT, OTHER = Footage(1), Footage(2, "speech")


def shrunk_and_mirrored(frame, time_s):
    behind = Footage(7).frame(time_s)
    behind[14:104, 140:300] = cv2.resize(frame[:, ::-1], (160, 90), interpolation=cv2.INTER_AREA)
    return behind


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    before, after = Piece(Footage(5), 3), Piece(Footage(6, "speech"), 3)
    inset = Piece(ADVERT, 6, start_s=1, dub=Footage(8), alter_picture=shrunk_and_mirrored)
    programmes = {
        "advert.mp4": [Piece(ADVERT, 8)],
        "other.mp4": [Piece(OTHER, 8)],
        "once.ts": [before, Piece(ADVERT, 6, start_s=1), after],
        "pod.ts": [Piece(ADVERT, 8), Piece(ADVERT, 8), Piece(OTHER, 8)],
        "inset.ts": [before, inset],
        "clean.ts": [before, Piece(Black(), 5), after],
        "radio.wav": [before, Piece(ADVERT, 8), after],
    }
    for name, pieces in programmes.items():
        write_programme(folder / name, pieces, Encoding())
    return folder


def open_library(folder, media, profile):
    recipe = load_recipe(str(profile))
    library = Library.open(folder / "library", create=True, recipe=recipe)
    for name in ("advert", "other"):
        library.add(name, fingerprint_file(media / f"{name}.mp4", recipe))
    return library


@pytest.fixture(scope="module", params=["multimodal", "tree"])
def library(request, media, tmp_path_factory):
    with open_library(tmp_path_factory.mktemp("library"), media, request.param) as opened:
        yield opened


def scan(library, path, from_s=-1):
    """The ends of detections, each of which must have had one start."""
    engine = Engine(library, "channel")
    with MediaFile(path) as file:
        packets = (packet for packet in file.packets() if packet.stream_s >= from_s)
        findings = [finding for packet in packets for finding in engine.feed(packet)]
    findings += engine.finish("end_of_file")
    started, ended = ([f for f in findings if f.kind == kind] for kind in ("started", "ended"))
    assert sorted(f.number for f in started) == sorted(f.number for f in ended)
    return sorted(ended, key=lambda finding: finding.stream_start)


def spans(found):
    return found.stream_start, found.stream_end, found.reference_start, found.reference_end


@pytest.mark.parametrize("from_s", [-1, 2])
def test_a_copy_is_reported_once_and_in_place(library, media, from_s):
    (found,) = scan(library, media / "once.ts", from_s)
    assert found.reference == "advert"
    assert spans(found) == pytest.approx((3, 9, 1, 7), abs=0.8)
    assert set(found.detectors) == set(Profile.from_bytes(library.recipe.settings).detectors)


def test_an_advert_twice_and_another_after_it_are_three_detections(library, media):
    found = scan(library, media / "pod.ts")
    assert [finding.reference for finding in found] == ["advert", "advert", "other"]
    expected = [(start_s, start_s + 8, 0, 8) for start_s in (0, 8, 16)]
    assert np.array([spans(f) for f in found]) == pytest.approx(np.array(expected), abs=0.8)


def test_a_mirrored_inset_with_other_sound_is_found_and_located(library, media):
    (found,) = scan(library, media / "inset.ts")
    changes = found.alterations
    assert (found.reference, changes.mirrored, changes.tracks) == ("advert", True, ("picture",))
    region = tuple(vars(changes.region).values())
    assert region == pytest.approx((140 / 320, 14 / 180, 0.5, 0.5), abs=0.02)


def test_other_footage_black_and_silence_raise_nothing(library, media):
    assert scan(library, media / "clean.ts") == []


def test_a_duplicate_is_an_alternative_until_it_is_removed(library, media):
    library.add("twin", library.export("advert"))
    try:
        (found,) = scan(library, media / "once.ts")
    finally:
        library.remove("twin")
    assert {found.reference, *found.alternatives} == {"advert", "twin"}
    (found,) = scan(library, media / "once.ts")
    assert (found.reference, found.alternatives) == ("advert", ())


@pytest.mark.parametrize(
    ("settings", "stream", "detectors"),
    [
        ('base = "multimodal"\ndetectors = ["wasf"]', "radio.wav", {"wasf"}),
        ('base = "tree"\ndetectors = ["peaks"]', "radio.wav", {"peaks"}),
        ('base = "multimodal"\ndetectors = ["dct", "orb"]\nlevels = 1', "once.ts", {"dct", "orb"}),
        ('base = "tree"\ndetectors = ["sift"]\nmatcher = "weighted"', "once.ts", {"sift"}),
        ('base = "tree"\ndetectors = ["sift"]\nmatcher = "tpm"', "once.ts", {"sift"}),
    ],
)
def test_a_librarys_own_profile(media, tmp_path, settings, stream, detectors):
    (tmp_path / "own.toml").write_text(settings)
    with open_library(tmp_path, media, tmp_path / "own.toml") as library:
        (found,) = scan(library, media / stream)
        assert scan(library, media / "clean.ts") == []
    assert (found.reference, set(found.detectors)) == ("advert", detectors)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('base = "tree"\nmatchr = "tpm"', "unknown key 'matchr'; the nearest is 'matcher'"),
        ('base = "tree"\ndetectors = ["surf"]', 'detectors cannot be "surf"; choose from'),
        ('base = "tree"\ndetectors = []', "a list of at least one name"),
        ('base = "tree"\nlevels = true', "levels cannot be true; choose from 0, 1, 2, 3, 4"),
        ('matcher = "tpm"', "it needs base"),
        ("base = tree", "not TOML"),
    ],
)
def test_a_wrong_profile_file_is_explained(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_recipe(str(tmp_path / "own.toml"))


def test_a_damaged_vocabulary_and_a_newer_profile_are_refused(tmp_path):
    (tmp_path / "sift-tree.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(UsageError, match="is damaged"):
        load_recipe("tree", tmp_path)
    with pytest.raises(UsageError, match="upgrade"):
        Profile.from_bytes(b'{"format": 2}')
