"""Grows a copy of a library to 425 hours, and measures it on the way. That takes 25 GB.

The first hour is a remix of FOOTAGE, added for real. The rest is synthetic: that hour's postings
drawn again at random, so that common words and buckets stay common, with a few bits disturbed so
that rare ones occur too. Its proxy pictures and spectrograms are the real hour's, shuffled.
"""

import argparse
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.remix import PIECE_S, remix
from benchmarks.timing import CBCDMON, header, row, run, scan
from cbcdmon.engine.training import sample_pictures
from cbcdmon.fingerprint.words import Vocabulary
from cbcdmon.library.record import CHUNK_S, Content, Postings, Record
from cbcdmon.library.store import Library
from cbcdmon.matching import picture_scout
from cbcdmon.media.pictures import Picture

SIZES_H = (1, 10, 100, 425)
LONGEST_H = 24
FURTHER_PIECES = 30  # added at each size and removed again, to time `add`
DISTURBED_KEY_BITS = {"orb": 14, "dct": 16, "wasf": 16, "pairs": 12, "triples": 12}


def synthetic(real: list[Record], hours: float, seed: int) -> Record:
    rng, seconds = np.random.default_rng(seed), round(hours * 3600)
    share = seconds / sum(record.content.seconds for record in real)
    tables = {}
    for name, bits in DISTURBED_KEY_BITS.items():
        pool = Postings.join([record.tables[name] for record in real if name in record.tables])
        rows = rng.integers(0, len(pool.keys), round(len(pool.keys) * share))
        # Half of the rows keep their key, and half move to one that differs in one low bit.
        flips = np.append(1 << np.arange(bits), np.zeros(bits, int)).astype(np.uint32)
        keys = pool.keys[rows] ^ rng.choice(flips, len(rows))
        columns = {column: values[rows] for column, values in pool.columns.items()}
        if "code" in columns:  # one bit in eight
            noise = np.bitwise_and.reduce(rng.integers(0, 2**64, (3, 1 << 16), np.uint64))
            columns["code"] ^= np.resize(noise, len(rows))
        step_ms = 16 if name in ("pairs", "triples") else 500
        times_ms = rng.integers(0, seconds * 1000 // step_ms, len(rows), np.uint32) * step_ms
        tables[name] = Postings(keys, times_ms, columns)
    chunks = {}
    for kind in ("picture", "sound"):
        parts = [
            data for r in real for n, data in r.chunks[kind].items() if n + 1 in r.chunks[kind]
        ]
        order = rng.integers(0, len(parts), int(seconds / CHUNK_S))
        chunks[kind] = {position: parts[n] for position, n in enumerate(order.tolist())}
    return Record(Content(seconds, str(seed), True, True), real[0].recipe_digest, tables, chunks)


def lookup_ms(library: Library, recording: Path) -> float:
    vocabulary = Vocabulary.from_bytes(library.recipe.vocabularies["orb"])
    times_s = []
    for gray in sample_pictures([recording], print):
        query = picture_scout.describe(Picture(0, 0.04, gray), vocabulary)
        began_s = time.process_time()
        picture_scout.look_up(library, query)
        times_s.append(time.process_time() - began_s)
    return 1000 * statistics.median(times_s)


def grow(folder: Path, pieces: list[Path]) -> Iterator[float]:
    """Yields the hours that the library holds, at the start and at each size."""
    with Library.open(folder) as library:
        held_h = library.hours()
    yield held_h
    run(*CBCDMON, "add", "--library", folder, *pieces)
    for size_h in SIZES_H:
        with Library.open(folder) as library:
            if size_h == SIZES_H[1]:
                real = [library.export(piece.stem) for piece in pieces]
            while (missing_h := size_h - (held_h := library.hours())) > 0.5:
                seed = library.count()
                library.add(f"synthetic-{seed}", synthetic(real, min(missing_h, LONGEST_H), seed))
        yield held_h


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="scanned at each size")
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--footage", type=Path, nargs="+", required=True)
    parser.add_argument("--out", type=Path, required=True, help="keeps the remix and the library")
    options = parser.parse_args()
    pieces = remix(options.footage, options.out / "remix", 1.1, backwards=True)
    pieces, further = pieces[:-FURTHER_PIECES], pieces[-FURTHER_PIECES:]
    folder = options.out / "library"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(options.library, folder)
    header(
        "Hours", "MB an hour", "Lookup, ms", "`scan` CPU over the first's", "Copies", "`add`, ms/s"
    )
    for held_h in grow(folder, pieces):
        megabytes = (folder / "data.mdb").stat().st_size / 1e6
        with Library.open(folder) as library:
            looking_ms = lookup_ms(library, options.recording)
        small, large = (scan(library, options.recording) for library in (options.library, folder))
        adding = run(*CBCDMON, "add", "--jobs", 1, "--library", folder, *further)
        run(*CBCDMON, "remove", "--library", folder, *(piece.stem for piece in further))
        adding_ms = 1000 * adding.cpu_s / (FURTHER_PIECES * PIECE_S)
        copies = large.output.count('"copy.ended"')
        row(held_h, megabytes / held_h, looking_ms, large.cpu_s / small.cpu_s, copies, adding_ms)


if __name__ == "__main__":
    main()
