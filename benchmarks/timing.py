"""CPU time of whole commands, start-up and child processes included."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

CBCDMON = (sys.executable, "-m", "cbcdmon")
FFMPEG = ("ffmpeg", "-nostdin", "-v", "error", "-y")


@dataclass(frozen=True)
class Run:
    cpu_s: float
    wall_s: float
    peak_mb: float
    output: str


def run(*command: object) -> Run:
    began_s = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Run(cpu_s, time.monotonic() - began_s, usage.ru_maxrss / 1024, output)


def decode(path: object, *filters: str) -> Run:
    """The baseline: every frame of both tracks, on one thread."""
    return run(*FFMPEG, "-threads", 1, "-i", path, *filters, "-f", "null", "-")


def scan(library: object, path: object) -> Run:
    return run(*CBCDMON, "scan", "--jobs", 1, "--library", library, path)


def row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells), "|")
    sys.stdout.flush()


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
