"""Wall time of the light commands, beside starting Python."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import CBCDMON, header, row, run
from tests.support.daemon import Daemon


def ready_s(folder: Path, library: Path) -> float:
    began_s = time.monotonic()
    with Daemon(folder, f'library = "{library.absolute()}"\n'):
        return time.monotonic() - began_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--library", type=Path, required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "cbcdmon.toml"
        config.write_text(f"library = '{options.library.absolute()}'\nstate = 'state'\n")
        header("Command", "Seconds, best of 3")
        for name, command in {
            "python -c pass": (sys.executable, "-c", "pass"),
            "--help": (*CBCDMON, "--help"),
            "list": (*CBCDMON, "list", "--library", options.library),
            "check": (*CBCDMON, "check", "--config", config),
            "probe": (*CBCDMON, "probe", options.recording),
        }.items():
            row(f"`{name}`", min(run(*command).wall_s for _ in range(3)))
        row("`run`, until ready", min(ready_s(Path(folder), options.library) for _ in range(3)))


if __name__ == "__main__":
    main()
