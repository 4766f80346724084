"""Runs the speed benchmarks in turn. They take two hours, and need the ffmpeg program."""

import argparse
import subprocess
import sys
from pathlib import Path

NAMES = ("scanning", "scale", "commands", "profiles", "soak", "long_runs", "live_feed", "channels")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recording", type=Path, help="1080p H.264 with two or more copies")
parser.add_argument("--library", type=Path, required=True, help="holds what the recording copies")
parser.add_argument("--footage", type=Path, nargs="+", required=True, help="not in the library")
parser.add_argument("--out", type=Path, required=True, help="for 30 GB of working files")
parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
parser.add_argument("--vpdq-python", default=sys.executable, help="one that can import vpdq")
options = parser.parse_args()
recording, out = options.recording, options.out
library, footage = ("--library", options.library), ("--footage", *options.footage)
large = out / "scale" / "library"
out.mkdir(parents=True, exist_ok=True)
for name in options.only:
    arguments = {
        "scanning": (
            recording,
            *library,
            *("--keep", out / "formats", "--vpdq-python", options.vpdq_python),
        ),
        "scale": (recording, *library, *footage, "--out", out / "scale"),
        "commands": (recording, *library, *([large] if large.exists() else [])),
        "profiles": (recording, *footage, "--out", out / "scale" / "remix"),
        "soak": (*library, *footage, "--out", out / "soak"),
        "long_runs": (*footage, "--out", out / "soak"),
        "live_feed": (recording,),
        "channels": (recording, *library),
    }[name]
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
