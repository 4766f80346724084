import subprocess
import sys

from cbcdmon.library.store import Library
from tests.support import adding
from tests.support.chaos import ROOT, WEIGHTS, Chaos


def test_faults_lose_no_event_and_leave_no_detection_open(kafka, tmp_path):
    # Killing the broker has tests of its own, and takes the longest.
    faults = [fault for fault in WEIGHTS if fault != "kill_broker"]
    verdict = Chaos(tmp_path, kafka, seed=1).run(faults, mean_pause_s=0.3)
    assert verdict.reported
    assert verdict.problems == dict.fromkeys(verdict.problems, 0)


def test_a_library_that_cannot_grow_says_so_and_stays_whole(tmp_path):
    with Library.open(tmp_path, create=True) as library:
        library.add(f"{adding.PREFIX}kept", adding.make_record(library))
    limit = (tmp_path / "data.mdb").stat().st_size + 100_000
    writer = subprocess.run(
        [sys.executable, "-m", "tests.support.adding", tmp_path, str(limit)],
        capture_output=True,
        text=True,
        cwd=ROOT,
    )
    assert "cannot write to the library" in writer.stderr
    with Library.open(tmp_path) as library:
        assert library.count() >= 1
        assert adding.count_damaged(library) == 0
        assert library.add("afterwards", adding.make_record(library))
