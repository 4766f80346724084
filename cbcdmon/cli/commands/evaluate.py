"""Measure a profile on your own footage, under TRECVID's alterations.

FOOTAGE is media files or folders, or a trial folder that --keep wrote. With --learn, a library gets
score normalisation and thresholds that suit the footage.
"""

import argparse
import math
from collections.abc import Callable
from pathlib import Path


def _number(kind: Callable[[str], float], least: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} must be at least {least:g}")
        return value

    return number


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("footage", type=Path, nargs="+", metavar="FOOTAGE")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--profile", help="default, multimodal, tree, or a profile's TOML file")
    source.add_argument(
        "--library", type=Path, metavar="DIR", help="use this library's profile and thresholds"
    )
    parser.add_argument("--json", action="store_true", help="print one object a line")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE.svg", help="draw misses against false alarms"
    )

    trial = parser.add_argument_group("the trial")
    trial.add_argument(
        "--only",
        type=lambda text: text.split(","),
        metavar="LIST",
        help="parts (picture, sound, both) or alterations, like V2,A5 (default: picture,sound)",
    )
    trial.add_argument(
        "--cases", type=_number(int, 1), metavar="N", help="for each alteration (default: 6)"
    )
    trial.add_argument(
        "--minutes", type=_number(float, 0.2), default=20, help="most footage to use (default: 20)"
    )
    trial.add_argument("--speech", type=Path, metavar="FILE", help="for A5-A7 (default: synthetic)")
    trial.add_argument("--seed", type=_number(int, 0), default=0)
    trial.add_argument("--keep", type=Path, metavar="DIR", help="a new folder to keep the trial in")

    costs = parser.add_argument_group("NDCR's constants")
    for name, default, meaning in (
        ("cost-miss", 1.0, "of a miss"),
        ("cost-false-alarm", 1.0, "of a false alarm, when balanced"),
        ("cost-no-false-alarm", 1000.0, "of a false alarm, when none is wanted"),
        ("target-rate", 0.005, "copies for each hour of reference and hour of stream"),
    ):
        about = f"{meaning} (default: {default:g})"
        costs.add_argument(
            f"--{name}", type=_number(float, 1e-12), default=default, metavar="X", help=about
        )

    thresholds = parser.add_argument_group("thresholds")
    thresholds.add_argument(
        "--learn", action="store_true", help="store normalisation and thresholds in --library"
    )
    thresholds.add_argument(
        "--compare", action="store_true", help="compare a paper's features, matchers and depths"
    )
    thresholds.add_argument(
        "--tolerate",
        type=_number(int, 0),
        default=0,
        metavar="N",
        help="cases in which each learned threshold may raise a false alarm (default: 0)",
    )


def run(options: argparse.Namespace) -> int:
    from cbcdmon.cli.evaluating import evaluate

    return evaluate(options)
