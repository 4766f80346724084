"""A process that does nothing but change a library, so that a kill lands in a write or a merge.

Arguments: the library, and optionally the size that its file may reach.
"""

import itertools
import resource
import sys
import tempfile
from pathlib import Path

from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.evaluation.programme import Piece, write_programme
from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.library.record import Record
from cbcdmon.library.store import Library

PREFIX = "never-aired-"


def make_record(library: Library) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        path = write_programme(Path(folder) / "spare.wav", [Piece(Footage(999), 5)])
        return fingerprint_file(path, library.recipe)


def count_damaged(library: Library) -> int:
    """References of this process's that lack any of their postings or chunks."""

    def measure(record: Record) -> tuple:
        chunks = {(kind, n): data for kind, c in record.chunks.items() for n, data in c.items()}
        return chunks, sorted(
            key for table in record.tables.values() for key in table.keys.tolist()
        )

    whole = measure(make_record(library))
    ours = [reference.id for reference in library.references() if reference.id.startswith(PREFIX)]
    return sum(measure(library.export(name)) != whole for name in ours)


if __name__ == "__main__":
    with Library.open(sys.argv[1]) as library:
        record = make_record(library)
        for limit in map(int, sys.argv[2:]):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        for number in itertools.count():
            library.remove(f"{PREFIX}{number % 20}")
            library.add(f"{PREFIX}{number % 20}", record)
            print(number, flush=True)
