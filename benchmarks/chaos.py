"""Injects seeded faults into a daemon with a real broker. Exits with 1 if anything was lost."""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from tests.support.broker import shared_broker
from tests.support.chaos import Chaos


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pause", type=float, default=2, help="mean seconds between faults")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the stores")
    options = parser.parse_args()
    broker = shared_broker()
    broker.start()
    with tempfile.TemporaryDirectory() as folder:
        chaos = Chaos(options.keep or Path(folder), broker, options.seed)
        verdict = chaos.run(chaos.draw(options.faults), options.pause)
    print(json.dumps(asdict(verdict), indent=2))
    return int(any(verdict.problems.values()))


if __name__ == "__main__":
    sys.exit(main())
