"""Wall time of the commands other than `scan` and `add`, beside starting Python and decoding.

Each library is a column. `benchmarks.desk` times `report`.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import CBCDMON, decode, header, row, run
from cbcdmon.library.store import Library
from tests.support.daemon import Daemon


def best_s(*command: object) -> float:
    return min(run(*command).wall_s for _ in range(3))


def ready_s(folder: Path, library: Path) -> float:
    began_s = time.monotonic()
    with Daemon(folder, f'library = "{library.absolute()}"\n'):
        return time.monotonic() - began_s


def on_library(library: Path, recording: Path, folder: Path) -> dict[str, float]:
    config, copy = folder / "cbcdmon.toml", folder / "backup"
    listing = run(*CBCDMON, "list", "--json", "--library", library).output
    shortest = min(map(json.loads, listing.splitlines()), key=lambda r: r["seconds"])["id"]
    asked = ("--reference", shortest, "--plot", folder / "plot.svg")
    times_s = {
        "`run`, until ready": min(ready_s(folder, library) for _ in range(3)),
        "`check`": best_s(*CBCDMON, "check", "--config", config),
        "`list`": best_s(*CBCDMON, "list", "--library", library),
        "`explain`": run(*CBCDMON, "explain", "--library", library, recording, *asked).wall_s,
        "`backup`": run(*CBCDMON, "backup", "--config", config, copy).wall_s,
        "`remove`": run(*CBCDMON, "remove", "--library", copy / "library", shortest).wall_s,
    }
    shutil.rmtree(copy)
    return times_s


def hours(folder: Path) -> str:
    with Library.open(folder) as library:
        return f"{library.hours():.3g} h"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--library", type=Path, nargs="+", required=True)
    options = parser.parse_args()
    header("Command", "Seconds")
    row("`python -c pass`", best_s(sys.executable, "-c", "pass"))
    row("`--help`", best_s(*CBCDMON, "--help"))
    row("`probe`", best_s(*CBCDMON, "probe", options.recording))
    row("Decoding the recording", decode(options.recording).wall_s)
    columns = []
    for library in options.library:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(on_library(library, options.recording, Path(folder)))
    header("Seconds", *map(hours, options.library))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


if __name__ == "__main__":
    main()
