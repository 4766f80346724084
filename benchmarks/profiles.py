"""CPU time of each profile's `add`, `scan`, `train` and `evaluate`, on little and more footage.

The references are a remix of FOOTAGE. `scan` reads RECORDING, and is set beside decoding it.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.remix import PIECE_S, remix
from benchmarks.timing import CBCDMON, decode, header, row, run, scan
from cbcdmon.media.files import MediaFile

PROFILES = ("default", "multimodal", "tree")
MINUTES = (2, 15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--footage", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, required=True, help="keeps the remix")
    options = parser.parse_args()
    remixed = remix(options.footage, options.out, max(MINUTES) / 60, backwards=True)
    with MediaFile(options.recording) as media:
        seconds = media.seconds
    decoding_s = decode(options.recording).cpu_s
    columns = ("`add`, s", "`train`, s", "`evaluate`, s", "`scan`, cores", "`scan` over decoding")
    header("Profile", "Minutes of footage", *columns)
    for profile in PROFILES:
        for minutes in MINUTES:
            given = ("--profile", profile, *remixed[: minutes * 60 // PIECE_S])
            with tempfile.TemporaryDirectory() as folder:
                library = Path(folder, "library")
                runs = (
                    run(*CBCDMON, "add", "--jobs", 1, "--library", library, *given),
                    run(*CBCDMON, "train", "--out", folder, *given),
                    run(*CBCDMON, "evaluate", "--only", "V2,A5", "--cases", 3, *given),
                )
                scan_s = scan(library, options.recording).cpu_s
            row(profile, minutes, *(r.cpu_s for r in runs), scan_s / seconds, scan_s / decoding_s)


if __name__ == "__main__":
    main()
