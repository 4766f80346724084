"""The CPU time that proof adds to watching a stream, as a share of the rest in the same run.

With no file, a 1080p stream that is one long copy is generated: the worst case for proof.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2

from cbcdmon.daemon.evidence import EvidenceKeeper, EvidenceLimits
from cbcdmon.engine.engine import Engine
from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.evaluation.synthetic import Encoding, Footage, Piece, write_programme
from cbcdmon.findings import END_OF_FILE
from cbcdmon.library.store import Library
from cbcdmon.media.files import MediaFile

HD = Encoding((1920, 1080), options={"crf": "18", "maxrate": "6M", "bufsize": "6M"})


def measure(file: Path, library: Library, state: Path) -> None:
    engine = Engine(library, "benchmark")
    keeper = EvidenceKeeper(state, EvidenceLimits(), engine, library)
    proof_s, timer_s, began_s = 0.0, 0.0, time.process_time()
    with MediaFile(file) as media:
        for packet in media.packets():
            findings = engine.feed(packet)
            # Reading the clock is a system call, which costs more than most packets' proof does.
            time.process_time()
            timer_s -= time.process_time()
            timer_s += time.process_time()
            proof_s -= time.process_time()
            keeper.feed(packet)
            for finding in findings:
                keeper.record(finding, str(finding.number))
            proof_s += time.process_time()
    findings = engine.finish(END_OF_FILE)
    proof_s -= time.process_time()
    for finding in findings:
        keeper.record(finding, str(finding.number))
    proof_s += time.process_time()
    proof_s -= timer_s
    rest_s = time.process_time() - began_s - proof_s - 5 * timer_s
    clips = [clip.stat().st_size for clip in state.glob("evidence/*/clip.*")]
    print(f"{file.name}: {len(clips)} clips, {sum(clips) / 1e6:.1f} MB")
    print(f"proof {proof_s:.3f} s, the rest {rest_s:.3f} s: {proof_s / rest_s:.1%} more")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--library", type=Path, help="that holds what the file copies")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    if bool(options.file) != bool(options.library):
        parser.error("a file and --library go together")
    with tempfile.TemporaryDirectory() as name:
        folder, file = Path(name), options.file
        with Library.open(options.library or folder / "library", create=not file) as library:
            if not file:
                file = write_programme(folder / "copy.ts", [Piece(Footage(1), 30)], HD)
                library.add("copy", fingerprint_file(file, library.recipe))
            measure(file, library, folder)


if __name__ == "__main__":
    main()
