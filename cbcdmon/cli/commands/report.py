"""Print the as-run log, the periods not watched, or a comparison with bookings, as CSV.

T is a date, or a date and a time, in the report's time zone unless it has an offset.
A date given to --to includes that day.
"""

import argparse
import io
import sys
from pathlib import Path

from cbcdmon.cli.sheet_options import add_sheet_options
from cbcdmon.daemon.reports import TOLERANCE_S
from cbcdmon.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--config", type=Path, metavar="FILE", help="the daemon's configuration")
    source.add_argument(
        "--library", type=Path, metavar="DIR", help="the library of a daemon run without a file"
    )
    parser.add_argument("--state", type=Path, metavar="DIR", help="if not the daemon's default")
    parser.add_argument("--from", dest="start", metavar="T", help="the start of the period")
    parser.add_argument("--to", dest="end", metavar="T", help="the end of the period")
    parser.add_argument("--stream", metavar="ID", help="only this stream")
    parser.add_argument("--reference", metavar="ID", help="only this reference")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--gaps", action="store_true", help="list the periods that were not watched")
    kind.add_argument("--bookings", type=Path, metavar="FILE.csv", help="judge these booked spots")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=TOLERANCE_S,
        metavar="SECONDS",
        help="how far from its booked time a spot may start (default: %(default).0f)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of CSV")
    add_sheet_options(parser)


def run(options: argparse.Namespace) -> int:
    from cbcdmon.config import build_config, load_config
    from cbcdmon.daemon.reports.tables import Report
    from cbcdmon.daemon.reports.window import parse_window
    from cbcdmon.spreadsheet.reading import Sheet
    from cbcdmon.spreadsheet.values import time_zone

    if not 0 <= options.tolerance <= 86_400:
        raise UsageError("--tolerance must be from 0 to 86400 seconds")
    if options.config:
        config = load_config(options.config, read_secrets=False)
    else:
        state = f"{options.library.absolute()}-state"
        config = build_config({"library": options.library, "state": state})
    zone = time_zone(options.timezone or config.timezone)
    window = parse_window(
        options.start, options.end, zone, options.stream, options.reference, options.date_order
    )
    streams = [stream.id for stream in config.streams]
    report = Report(options.state or config.state, window, zone, streams, options.json)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    if options.bookings:
        sheet = Sheet.load(options.bookings, options.encoding)
        report.write_reconciliation(
            sys.stdout, sheet, config.library, options.tolerance, options.date_order
        )
    elif options.gaps:
        report.write_gaps(sys.stdout)
    else:
        report.write_as_run(sys.stdout)
        if gaps := report.count_gaps():
            print(f"cbcdmon: periods not watched: {gaps}; --gaps lists them", file=sys.stderr)
    return 0
