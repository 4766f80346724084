"""Try it with no set-up: make references and a live channel, and monitor it.

Exits with 0 if the alerts agree with what aired.
"""

from __future__ import annotations

import argparse
import signal
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datetime import datetime

    from rich.table import Table

    from cbcdmon.daemon.demo import Airing
    from cbcdmon.events import Event


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--forever", action="store_true", help="keep the channel on air, to look at the console"
    )


def run(options: argparse.Namespace) -> int:
    import tempfile

    from rich.console import Console

    from cbcdmon.daemon import demo
    from cbcdmon.daemon.ports import free_port

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the daemon is stopped too.
    console = Console(highlight=False, markup=False)
    starts: list[datetime] = []
    ends = []
    with tempfile.TemporaryDirectory(prefix="cbcdmon-demo-") as folder:
        console.print("Making four references, and a channel that airs three of them...")
        library = demo.make_library(Path(folder))
        channel, aired = demo.make_channel(Path(folder))
        port = free_port(preferred=9480)
        length = "until Ctrl-C" if options.forever else "for 40 seconds"
        console.print(f"On air over UDP {length}. The console: http://127.0.0.1:{port}/\n")
        with demo.monitored(library, channel, port, starts, forever=options.forever) as events:
            for event in events:
                console.print(_line(event), soft_wrap=True)
                if event["type"] == "copy.ended" and not options.forever:
                    ends.append(event)
    if options.forever or not starts:
        return 0
    pairs = demo.pair_up(aired, ends, starts[0])
    agree = all(airing and end for airing, end in pairs)
    console.print("", _table(pairs, starts[0]), sep="\n")
    verdict = "agree with" if agree else "DIFFER from"
    console.print(f"The alerts {verdict} what aired.", style="green" if agree else "bold red")
    return 0 if agree else 1


def _line(event: Event) -> str:
    line = f"{event['emitted_at'][11:19]}  {event['type']:<13} {event['stream']}"
    if event["type"] == "copy.started":
        delay_s = event["stream_time"] - event["stream_start"]
        return f"{line}  {event['reference']}, {delay_s:.1f} s after it began"
    if event["type"].startswith("copy."):
        how = event["alterations"]["tracks"] + ["mirrored"] * bool(event["alterations"]["mirrored"])
        return f"{line}  {event['reference']}, {event['coverage']:.0%} aired ({', '.join(how)})"
    return f"{line}  {event.get('detail') or event.get('reason', '')}".rstrip()


def _table(pairs: list[tuple[Airing | None, Event | None]], channel_start: datetime) -> Table:
    from rich.table import Table

    from cbcdmon.events import to_unix

    table = Table("Reference", "How", "Aired (s)", "Reported (s)")
    for airing, end in pairs:
        found = "missed"
        if end:
            edges = (
                to_unix(end[k]) - channel_start.timestamp() for k in ("started_at", "ended_at")
            )
            found = " to ".join(f"{edge:.1f}" for edge in edges)
        if airing:
            true = f"{airing.start_s:.1f} to {airing.start_s + airing.seconds:.1f}"
            table.add_row(airing.reference, airing.how, true, found)
        elif end:
            table.add_row(end["reference"], "", "not then", found)
    return table
