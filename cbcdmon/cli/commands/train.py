"""Learn vocabularies from footage, for `cbcdmon add --vocabulary`.

The packaged ones suit most material, so this is optional.
"""

import argparse
from pathlib import Path

from cbcdmon.cli.common import Failures, media_files
from cbcdmon.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("footage", type=Path, nargs="+", metavar="PATH")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument(
        "--profile", default="default", help="default, multimodal, tree, or a profile's TOML file"
    )
    parser.add_argument(
        "--depth",
        type=int,
        choices=(4, 5, 6),
        default=6,
        help="levels of the SIFT and ORB trees of the profile tree (default: 6)",
    )
    parser.add_argument("--seed", type=_seed, default=0)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number below 2**31")
    return int(text)


def run(options: argparse.Namespace) -> int:
    from cbcdmon.engine.training import train

    failures = Failures()
    files = [file for path in options.footage for file in media_files(path)]
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        trained = train(files, options.profile, options.depth, options.seed, failures.add)
        for name, data in trained.items():
            (options.out / name).write_bytes(data)
            print(f"wrote {options.out / name}")
    except OSError as error:
        raise UsageError(f"cannot write to {options.out}: {error.strerror}") from None
    return failures.exit_status
