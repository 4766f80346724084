import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from cbcdmon.cli.main import main
from cbcdmon.engine.uniform.profile import Profile
from cbcdmon.evaluation.bench import open_bench
from cbcdmon.evaluation.rendering import Plan, render_trial
from cbcdmon.evaluation.synthetic import Encoding, Footage, Piece, write_programme
from cbcdmon.evaluation.trial import Trial
from cbcdmon.library.store import Library, default_recipe


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    for seed in range(3):
        write_programme(folder / f"film{seed}.mp4", [Piece(Footage(seed), 8)], Encoding())
    return folder


@pytest.fixture(scope="module")
def trial(footage, tmp_path_factory):
    plan = Plan(["V3", "V5+A2", "A1", "A4"], cases=3, minutes=1, seed=0)
    folder = tmp_path_factory.mktemp("trial")
    return render_trial(sorted(footage.iterdir()), folder, plan, lambda _: None).folder


def evaluate(capsys, *arguments, status=0):
    assert main(["evaluate", "--json", *map(str, arguments)]) == status
    return {row["name"]: row for row in map(json.loads, capsys.readouterr().out.splitlines())}


def test_footage_is_split_altered_and_measured(footage, tmp_path, capsys):
    (broken := tmp_path / "broken.mp4").write_bytes(b"no film")
    kept, plot = tmp_path / "kept", tmp_path / "plot.svg"
    options = ("--only", "V5,A2", "--cases", 3, "--keep", kept, "--plot", plot)
    rows = evaluate(capsys, footage, broken, *options, status=1)
    assert list(rows) == ["picture/V5", "sound/A2", "all"]
    figures = rows["all"]
    assert (figures["copies"], figures["missed"], figures["false_alarms"]) == (4, 0, 0)
    assert figures["true_negative_rate"] == 1
    assert figures["mean_f1"] > 0.9
    assert len(ElementTree.parse(plot).findall("{*}polyline")) == 3
    assert len(Trial.load(kept).references()) == 2


def test_a_profile_without_a_sound_detector_misses_all_sound(trial, capsys):
    rows = evaluate(capsys, trial, "--profile", "tree", "--only", "V3,A1", "--cases", 1)
    assert (rows["picture/V3"]["ndcr_balanced"], rows["sound/A1"]["ndcr_balanced"]) == (0, 1)


def test_learning_stores_thresholds_that_a_scan_then_follows(footage, trial, tmp_path, capsys):
    folder = tmp_path / "library"
    film = str(footage / "film0.mp4")
    assert main(["add", "--library", str(folder), "--profile", "multimodal", film]) == 0
    capsys.readouterr()

    def stored():
        with Library.open(folder) as library:
            return Profile.from_bytes(library.recipe.settings)

    packaged = stored()
    learned = evaluate(capsys, trial, "--library", folder, "--learn")
    assert stored().thresholds != packaged.thresholds
    assert stored().equalisation["dct"] != packaged.equalisation["dct"]
    assert learned["all"]["false_alarms"] == 0
    assert learned["both/V5+A2"]["missed"] == learned["picture/V3"]["missed"] == 0
    scanned = evaluate(capsys, trial, "--library", folder, "--only", "both")
    for figure in ("missed", "false_alarms", "mean_f1"):
        assert scanned["all"][figure] == pytest.approx(learned["both/V5+A2"][figure], abs=0.01)


def test_the_default_profile_learns_to_hold_back_its_false_alarms(footage, trial, tmp_path, capsys):
    folder, known = tmp_path / "library", Trial.load(trial)
    assert main(["add", "--library", str(folder), str(footage / "film0.mp4")]) == 0
    capsys.readouterr()
    with open_bench(known, default_recipe(), print, print) as bench:
        found = sorted((o.hits[0], o.case.stream) for o in bench.scan() if o.hits)
    capsys.readouterr()

    def calling_false(stream):
        """The trial, with one case's copy left out of its truth."""
        shutil.copytree(trial, tmp_path / stream)
        cases = [replace(c, copies=()) if c.stream == stream else c for c in known.cases]
        Trial(tmp_path / stream, cases).save()
        return tmp_path / stream

    weakest, strongest = calling_false(found[0][1]), calling_false(found[-1][1])
    assert evaluate(capsys, weakest, "--library", folder)["all"]["false_alarms"] == 1
    evaluate(capsys, weakest, "--library", folder, "--learn")
    assert main(["evaluate", str(strongest), "--library", str(folder), "--learn"]) == 1
    assert f"the false alarm in {found[-1][1]}" in capsys.readouterr().err
    after = evaluate(capsys, weakest, "--library", folder)["all"]
    assert after["false_alarms"] == 0
    assert after["recall"] >= 0.5
    assert evaluate(capsys, trial, "--library", folder, "--learn")["all"]["missed"] == 0


def test_comparisons_cover_features_matchers_and_depths(trial, tmp_path, capsys):
    own = tmp_path / "own.toml"
    own.write_text('base = "multimodal"\ndetectors = ["dct", "wasf"]')
    rows = evaluate(capsys, trial, "--profile", own, "--compare", "--only", "V3,A1")
    assert {"fused, diagonal", "dct, level 0 only", "dct, TPM to level 4"} <= set(rows)
    assert rows["fused"]["missed"] < min(rows["dct alone"]["missed"], rows["wasf alone"]["missed"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only", "V7"], "no part or alteration called 'V7'"),
        (["--learn"], "needs the --library"),
        (["--compare"], "is for the profiles multimodal and tree"),
        (["--keep", "."], "name a new or empty folder"),
        (["--plot", "nowhere/plot.svg"], "a folder that exists"),
    ],
)
def test_wrong_usage_is_explained(footage, capsys, monkeypatch, options, message):
    monkeypatch.chdir(footage)
    assert main(["evaluate", str(footage), *options]) == 2
    assert message in capsys.readouterr().err


def test_too_little_footage_and_a_damaged_truth_are_explained(footage, tmp_path, capsys):
    assert main(["evaluate", str(footage / "film0.mp4")]) == 1
    assert "too little footage" in capsys.readouterr().err
    (tmp_path / "truth.jsonl").write_text('{"stream": "s1"}\n')
    assert main(["evaluate", str(tmp_path)]) == 2
    assert "line 1: not a case" in capsys.readouterr().err
