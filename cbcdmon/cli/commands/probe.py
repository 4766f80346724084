"""Show the programmes and tracks that a URL or file holds, and which would be watched."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cbcdmon.errors import UsageError
from cbcdmon.media.options import Selection, SourceOptions

_COLUMNS = ("programme", "service", "pid", "kind", "codec", "detail", "language")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="URL", help="a network source or a local file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--programme", type=int, help="select by programme number")
    parser.add_argument("--service", help="select by service name")
    parser.add_argument("--pid", type=pid, action="append", default=[], help="select by PID")
    parser.add_argument("--language", help="select the sound by language")
    parser.add_argument("--header", action="append", default=[], metavar="'NAME: VALUE'")
    parser.add_argument("--interface", help="join a multicast group on this interface")
    parser.add_argument("--sender", action="append", default=[], help="a multicast source")
    parser.add_argument("--ca-file", type=Path, help="trust these authorities")
    parser.add_argument("--timeout", type=float, default=10.0, metavar="SECONDS")


def pid(text: str) -> int:
    return int(text, 0)


def run(options: argparse.Namespace) -> int:
    selection = Selection(options.programme, options.service, tuple(options.pid), options.language)
    if "://" in options.source:
        report = _probe_live(options, selection)
    else:
        report = _probe_file(options.source, selection)
    if options.json:
        print(json.dumps(report))
    else:
        _show(report)
    return 0


def _probe_file(path: str, selection: Selection) -> dict[str, Any]:
    from cbcdmon.media.contents import list_contents
    from cbcdmon.media.files import MediaFile

    with MediaFile(path, selection) as media:
        media.demuxer.await_service_names()
        contents = list_contents(media.demuxer.container, media.demuxer.tracks)
        return {"source": path, **asdict(contents), "seconds": media.seconds, "variants": []}


def _probe_live(options: argparse.Namespace, selection: Selection) -> dict[str, Any]:
    from cbcdmon.media.live import LiveSource
    from cbcdmon.media.urls import redact

    if not all(":" in header for header in options.header):
        raise UsageError("write each --header as 'NAME: VALUE'")
    if not 0 < options.timeout <= 3600:
        raise UsageError("--timeout must be above 0 and at most 3600 seconds")
    headers = (header.partition(":") for header in options.header)
    source_options = SourceOptions(
        selection,
        headers={name.strip(): value.strip() for name, _, value in headers},
        interface=options.interface,
        sources=tuple(options.sender),
        ca_file=options.ca_file,
        open_timeout_s=options.timeout,
        read_timeout_s=options.timeout,
    )
    with LiveSource(options.source, source_options) as source:
        contents = source.contents(named=True)
        variants = []
        if hls := source.hls:
            next(source.packets())  # The first segment tells which clock there is.
            variants = [
                {"height": v.height, "bits_per_s": v.bits_per_s, "selected": v is hls.variant}
                for v in hls.variants
            ]
        name, clock = redact(options.source), source.clock.name
        return {"source": name, **asdict(contents), "clock": clock, "variants": variants}


def _show(report: dict[str, Any]) -> None:
    facts = [report["format"]]
    if report.get("seconds"):
        facts.append(f"{report['seconds']:.2f} s")
    if "clock" in report:
        facts.append(f"clock: {report['clock']}")
    print(f"{report['source']}: {', '.join(facts)}")
    for variant in report["variants"]:
        size = f"{variant['height']} lines, " if variant["height"] else ""
        mark = "*" if variant["selected"] else " "
        print(f"{mark} variant: {size}{variant['bits_per_s'] // 1000} kb/s")
    tracks = report["tracks"]
    columns = [name for name in _COLUMNS if any(track[name] for track in tracks)]
    rows = [[" ", *columns]]
    rows += [["*" if t["selected"] else " ", *(str(t[c] or "") for c in columns)] for t in tracks]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print("* would be watched")
