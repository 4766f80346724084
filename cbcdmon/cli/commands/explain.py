"""Show why a recording did or did not match a reference.

Prints the best rejected hypothesis and each detector's score, and plots the frame matches.
"""

import argparse
from pathlib import Path

from cbcdmon.cli.common import add_library_option
from cbcdmon.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    add_library_option(parser)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--reference", required=True, metavar="ID")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE.svg", help="default: STEM-matches.svg, in this folder"
    )


def run(options: argparse.Namespace) -> int:
    from cbcdmon.evaluation.explanation import explain
    from cbcdmon.library.store import Library

    with Library.open(options.library) as library:
        explanation = explain(library, options.file, options.reference)
    print(*explanation.lines(), sep="\n")
    plot = options.plot or Path(f"{options.file.stem}-matches.svg")
    try:
        plot.write_text(explanation.plot(), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {plot}: {error.strerror}") from None
    print(f"\nFrame matches: {plot}")
    return 0
