"""Finds the commands, parses the arguments and turns errors into exit statuses."""

import argparse
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence

from cbcdmon.cli import commands
from cbcdmon.errors import CbcdmonError

# Work is spread by process. Thread pools on arrays this small only burn CPU while they spin.
THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def build_parser() -> argparse.ArgumentParser:
    """Commands import their heavy dependencies inside `run`, which keeps `--help` quick."""
    parser = argparse.ArgumentParser(
        prog="cbcdmon", description="Find copies of known video and sound in live streams."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        about = module.__doc__ or ""
        command = subparsers.add_parser(found.name, help=about.split("\n")[0], description=about)
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    for name in THREAD_LIMITS:
        os.environ.setdefault(name, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    try:
        return int(options.run(options))
    except CbcdmonError as error:
        print(f"cbcdmon: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
