"""The options of every command that reads a spreadsheet."""

import argparse


def add_sheet_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timezone", metavar="ZONE", help="the zone of times with no offset, like Europe/Paris"
    )
    parser.add_argument(
        "--date-order", choices=("dmy", "mdy", "ymd"), help="how to read a date like 01/02/27"
    )
    parser.add_argument("--encoding", help="the CSV file's encoding, if not UTF-8, like cp1252")
