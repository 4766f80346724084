"""Hours on end: a reference of 3 h, and a re-stream of a live feed that lasts 2 h.

Both are an hour's remix of FOOTAGE, played over and over. The reference ends in a piece of its own,
which is then looked for. The feed's window is shorter than the remix, so nothing repeats within it.
"""

import argparse
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.remix import PIECE_S, remix
from benchmarks.timing import CBCDMON, FFMPEG, header, row, run, scan
from cbcdmon.engine.engine import Engine
from cbcdmon.engine.live_feed import FeedRecorder, store_part
from cbcdmon.findings import END_OF_FILE, Finding
from cbcdmon.library.store import Library
from cbcdmon.media.files import MediaFile

DELAY_S = 20
PIRATE = "-vf hflip -c:v libx264 -preset ultrafast -crf 28 -g 50 -c:a mp2 -b:a 64k"


def joined(pieces: list[Path], target: Path) -> Path:
    listing = target.with_suffix(".txt")
    listing.write_text("".join(f"file '{piece.absolute()}'\n" for piece in pieces))
    run(*FFMPEG, "-f", "concat", "-safe", 0, "-i", listing, "-c", "copy", target)
    return target


def long_reference(pieces: list[Path], folder: Path) -> None:
    header("Reference, h", "`add`, ms/s", "Peak memory, MB", "Its last piece is found from, s")
    for hours in (0.25, 3):
        body = (pieces[:-1] * 4)[: round(hours * 3600 / PIECE_S) - 1]
        film, library = joined([*body, pieces[-1]], folder / "film.ts"), folder / f"library-{hours}"
        adding = run(*CBCDMON, "add", "--library", library, film)
        events = map(json.loads, scan(library, pieces[-1]).output.splitlines())
        found = [f"{e['reference_start']:.1f}" for e in events if e["type"] == "copy.ended"]
        row(hours, adding.cpu_s / hours / 3.6, round(adding.peak_mb), ", ".join(found))


def restream(feed: Path, copy: Path, library: Library, live: Library) -> Iterator[Finding]:
    recorder = FeedRecorder(library.recipe, "match", "first", lambda: 0.0)
    engine = Engine(library, "pirate", live=live)
    with MediaFile(feed) as original, MediaFile(copy) as pirated:
        fed, fed_s = original.packets(), 0.0
        for packet in pirated.packets():
            while fed_s < packet.stream_s + DELAY_S and (next_packet := next(fed, None)):
                fed_s = next_packet.stream_s
                if part := recorder.feed(next_packet):
                    store_part(live, part)
            yield from engine.feed(packet)
    yield from engine.finish(END_OF_FILE)


def long_restream(pieces: list[Path], folder: Path, hours: float) -> None:
    feed = joined((pieces * 3)[: round(hours * 3600 / PIECE_S) + 2], folder / "feed.ts")
    run(*FFMPEG, "-i", feed, "-t", hours * 3600, *PIRATE.split(), copy := folder / "copy.ts")
    with (
        Library.open(folder / "empty", create=True) as library,
        Library.open(folder / "live", create=True) as live,
    ):
        findings = list(restream(feed, copy, library, live))
    header("Detection", "From, s", "To, s", "Updates", "Live index on disk, MB")
    for found in (finding for finding in findings if finding.kind == "ended"):
        updates = sum(f.kind == "updated" and f.number == found.number for f in findings)
        megabytes = (folder / "live" / "data.mdb").stat().st_size / 1e6
        row(found.number, round(found.stream_start), round(found.stream_end), updates, megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--footage", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, required=True, help="keeps the remix")
    parser.add_argument("--restream-hours", type=float, default=2)
    options = parser.parse_args()
    pieces = remix(options.footage, options.out, 1, backwards=False)
    shutil.rmtree(folder := options.out / "long", ignore_errors=True)
    folder.mkdir()
    long_restream(pieces, folder, options.restream_hours)
    long_reference(pieces, folder)


if __name__ == "__main__":
    main()
