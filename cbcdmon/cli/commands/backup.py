"""Copy the library and the journal consistently, also while the daemon runs."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")
    parser.add_argument("destination", type=Path, metavar="FOLDER", help="a new folder")


def run(options: argparse.Namespace) -> int:
    from cbcdmon.config import load_config
    from cbcdmon.daemon.backup import back_up

    config = load_config(options.config, read_secrets=False)
    back_up(config.library, config.state, options.destination)
    print(f"Copied the library and the journal to {options.destination}")
    return 0
