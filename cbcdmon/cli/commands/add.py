"""Add files, or the media files under folders, to the library.

The library is created if need be. A running daemon finds new references at once.
"""

import argparse
from pathlib import Path

from cbcdmon.cli.common import add_jobs_option, add_library_option
from cbcdmon.cli.sheet_options import add_sheet_options


def configure(parser: argparse.ArgumentParser) -> None:
    add_library_option(parser)
    add_jobs_option(parser)
    parser.add_argument("paths", type=Path, nargs="*", metavar="PATH")
    parser.add_argument("--id", help="the id of a single file (default: its name's stem)")
    parser.add_argument(
        "--replace", action="store_true", help="allow other content under an existing id"
    )
    parser.add_argument(
        "--profile",
        help="for a new library: default, multimodal, tree, or a profile's TOML file",
    )
    parser.add_argument(
        "--vocabulary",
        type=Path,
        metavar="DIR",
        help="for a new library: what `cbcdmon train` wrote",
    )
    parser.add_argument(
        "--meta", type=_pair, action="append", default=[], metavar="KEY=VALUE", help="repeatable"
    )
    parser.add_argument(
        "--manifest", type=Path, metavar="FILE.csv", help="files, ids, metadata and policy"
    )
    add_sheet_options(parser)
    policy = parser.add_argument_group("policy")
    policy.add_argument("--min-seconds", type=float, metavar="S", help="ignore shorter copies")
    policy.add_argument(
        "--exclude",
        type=_range,
        action="append",
        metavar="FROM-TO",
        help="seconds of the reference that are no copy on their own; repeatable",
    )
    policy.add_argument("--expires", metavar="TIME", help="like 2027-06-01T00:00:00Z")
    policy.add_argument(
        "--licensed", action="append", metavar="STREAM", help="may carry it; repeatable"
    )


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not like KEY=VALUE")
    return key.strip(), value


def _range(text: str) -> tuple[float, float]:
    start, _, end = text.partition("-")
    try:
        return float(start), float(end)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 0-4.5") from None


def run(options: argparse.Namespace) -> int:
    from cbcdmon.cli.adding import add

    return add(options)
