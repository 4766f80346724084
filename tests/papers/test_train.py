import json

from cbcdmon.cli.main import main
from cbcdmon.evaluation.synthetic import Footage, Piece, write_programme
from cbcdmon.fingerprint.vocabulary_tree import VocabularyTree


def test_a_trained_tree_serves_a_library(tmp_path, capsys):
    film = str(write_programme(tmp_path / "film.mp4", [Piece(Footage(1), 50)]))
    aired = [Piece(Footage(2), 3), Piece(Footage(1), 6, start_s=20)]
    channel = str(write_programme(tmp_path / "channel.ts", aired))
    (tmp_path / "own.toml").write_text('base = "tree"\ndetectors = ["orb"]')
    profile, trained = ["--profile", str(tmp_path / "own.toml")], tmp_path / "trained"
    library = ["--library", str(tmp_path / "library")]

    assert main(["train", film, *profile, "--out", str(trained)]) == 0
    tree = VocabularyTree.from_bytes((trained / "orb-tree.npz").read_bytes())
    assert tree.centres.shape[1:] == (10, 32)
    assert len(tree.centres) > 111

    assert main(["add", *library, *profile, "--vocabulary", str(trained), film]) == 0
    capsys.readouterr()
    assert main(["scan", *library, channel]) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [round(e["reference_start"]) for e in events if e["type"] == "copy.ended"] == [20]
