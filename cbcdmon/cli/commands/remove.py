"""Remove references from the library."""

import argparse

from cbcdmon.cli.common import add_library_option, complain


def configure(parser: argparse.ArgumentParser) -> None:
    add_library_option(parser)
    parser.add_argument("ids", nargs="+", metavar="ID")


def run(options: argparse.Namespace) -> int:
    from cbcdmon.library.store import Library

    status = 0
    with Library.open(options.library) as library:
        for reference_id in dict.fromkeys(options.ids):
            if library.remove(reference_id):
                print(f"removed {reference_id}")
            else:
                complain(f"there is no reference {reference_id!r} in {options.library}")
                status = 1
    return status
