"""`add`, `list`, `remove`, `scan` and `explain`, as users run them."""

import json
import shutil
from xml.etree import ElementTree

import jsonschema
import pytest

from cbcdmon.cli.main import main
from cbcdmon.evaluation.programme import Piece, write_programme
from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.events import SCHEMA_PATH
from tests.support.scenes import MUTE, Studio


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    (folder / "adverts/radio").mkdir(parents=True)
    write_programme(folder / "adverts/café.mp4", [Piece(Footage(1), 4)])
    write_programme(folder / "adverts/radio/jingle.wav", [Piece(Footage(2), 4)])
    (folder / "adverts/notes.txt").write_text("not media")
    write_programme(folder / "evening.ts", [Piece(Footage(3), 3), Piece(Footage(1), 4)])
    return folder


@pytest.fixture
def cbcdmon(tmp_path, capsys):
    def run(command, *arguments):
        status = main([command, "--library", str(tmp_path / "library"), *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def listed(cbcdmon):
    return {row["id"]: row for row in map(json.loads, cbcdmon("list", "--json")[1].splitlines())}


def test_a_folder_is_added_in_parallel_then_scanned_for_and_removed(cbcdmon, media):
    assert cbcdmon("add", "--jobs", 2, "--meta", "brand=A=B", media / "adverts")[0] == 0
    assert {i: row["seconds"] for i, row in listed(cbcdmon).items()} == {"café": 4, "jingle": 4}
    files = (media / "missing.ts", media / "evening.ts")
    status, out, err = cbcdmon(
        "scan", "--jobs", 2, "--start-time", "2027-01-04T19:00+01:00", *files
    )
    assert (status, err) == (1, f"cbcdmon: {files[0]}: no such file\n")
    _, ended = events = [json.loads(line) for line in out.splitlines()]
    for event in events:
        jsonschema.validate(event, json.loads(SCHEMA_PATH.read_text()))
    assert (ended["stream"], ended["reference"]) == ("evening", "café")
    assert (ended["started_at"], ended["metadata"]) == (
        "2027-01-04T18:00:03.000Z",
        {"brand": "A=B"},
    )
    assert cbcdmon("remove", "café", "other")[0] == 1
    assert list(listed(cbcdmon)) == ["jingle"]
    assert cbcdmon("scan", files[1]) == (0, "", "")


def test_each_bad_file_is_named_with_its_cause_and_the_rest_go_on(cbcdmon, media, tmp_path):
    good = media / "adverts/café.mp4"
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "cut.mp4").write_bytes(good.read_bytes()[:20_000])
    causes = {
        tmp_path / "gone.mp4": "no such file",
        tmp_path / "empty.mp4": "the file is empty",
        tmp_path / "cut.mp4": "truncated",
        media / "adverts/notes.txt": "not a media file",
    }
    status, _, err = cbcdmon("add", "--jobs", 1, *causes, good)
    assert (status, list(listed(cbcdmon))) == (1, ["café"])
    for path, cause in causes.items():
        assert f"{path}: {cause}" in err


def test_adding_again(cbcdmon, media):
    advert, jingle = media / "adverts/café.mp4", media / "adverts/radio/jingle.wav"
    cbcdmon("add", "--licensed", "one", advert)
    assert cbcdmon("add", advert) == (0, "unchanged café\n", "")
    assert cbcdmon("add", "--min-seconds", 3, advert)[1] == "updated café\n"
    policy = listed(cbcdmon)["café"]["policy"]
    assert (policy["min_seconds"], policy["licensed_streams"]) == (3, ["one"])
    assert "twin duplicates café" in cbcdmon("add", "--id", "twin", advert)[2]
    status, _, err = cbcdmon("add", "--id", "café", jingle)
    assert (status, "--replace" in err) == (1, True)
    assert cbcdmon("add", "--id", "café", "--replace", jingle)[0] == 0
    assert listed(cbcdmon)["café"]["tracks"] == ["sound"]


def test_two_files_with_one_stem_do_not_overwrite_each_other(cbcdmon, media, tmp_path):
    shutil.copy(media / "adverts/radio/jingle.wav", tmp_path / "café.wav")
    status, _, err = cbcdmon("add", "--replace", media / "adverts/café.mp4", tmp_path / "café.wav")
    assert (status, "has the id 'café' too" in err) == (1, True)
    assert listed(cbcdmon)["café"]["tracks"] == ["picture", "sound"]


def test_a_manifest_names_files_and_their_metadata(cbcdmon, media, tmp_path):
    manifest = tmp_path / "spots.csv"
    manifest.write_text("File;ID;Client\r\njingle.wav;spot-1;Acme\r\n", encoding="utf-8-sig")
    assert cbcdmon("add", "--manifest", manifest, media / "adverts/radio")[0] == 0
    found = {name: list(row["metadata"].values()) for name, row in listed(cbcdmon).items()}
    assert found == {"spot-1": ["Acme"]}


def test_wrong_usage_exits_with_2(cbcdmon, media):
    assert cbcdmon("list")[0] == cbcdmon("add")[0] == 2
    assert cbcdmon("add", "--id", "x", media / "adverts")[0] == 2
    assert cbcdmon("add", "--exclude", "5-1", media / "adverts")[0] == 2


def test_explain_tells_a_copy_from_a_lookalike_and_from_nothing(cbcdmon, media, tmp_path):
    news = write_programme(tmp_path / "<news>.mp4", [Piece(Studio(), 6)], MUTE)
    later = write_programme(tmp_path / "later.ts", [Piece(Studio(), 6, 100)], MUTE)
    cbcdmon("add", "--jobs", 1, news, media / "adverts")
    plot = tmp_path / "plot.svg"

    def explain(path, reference):
        return cbcdmon("explain", path, "--reference", reference, "--plot", plot)[1]

    assert "café was found: 3.00 to 7.00 s" in explain(media / "evening.ts", "café")
    assert "nothing in the stream led to it" in explain(later, "jingle")
    text = explain(later, "<news>")
    assert "no lead passed verification" in text
    assert "is under" in text.split("rejected leads")[1].splitlines()[1]
    assert ElementTree.parse(plot).findall(".//{*}circle")
