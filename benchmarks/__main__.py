"""Runs the speed benchmarks in turn. They take about an hour, and need the ffmpeg program."""

import argparse
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recording", type=Path, help="1080p H.264 with two or more copies")
parser.add_argument("--library", type=Path, required=True, help="holds what the recording copies")
parser.add_argument("--footage", type=Path, nargs="+", required=True, help="not in the library")
parser.add_argument("--out", type=Path, required=True, help="for 30 GB of working files")
options = parser.parse_args()
footage = ["--footage", *options.footage]
for name, *arguments in (
    ("commands", options.recording),
    ("scanning", options.recording),
    ("scale", options.recording, *footage, "--out", options.out / "scale"),
    ("soak", *footage, "--out", options.out / "soak"),
    ("channels", options.recording),
):
    print(f"\n## {name}", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}", *arguments, "--library", options.library]
    subprocess.run(command, check=True)
