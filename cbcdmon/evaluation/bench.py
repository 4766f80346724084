"""Runs a trial against a scratch library of its references."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from cbcdmon.engine.engine import Engine
from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.errors import InputError
from cbcdmon.evaluation.calibration import Observed, observe
from cbcdmon.evaluation.metrics import Outcome, judge
from cbcdmon.evaluation.trial import Case, Trial
from cbcdmon.findings import END_OF_FILE
from cbcdmon.library.record import Recipe
from cbcdmon.library.store import Library
from cbcdmon.media.files import MediaFile


@dataclass(frozen=True)
class Bench:
    library: Library
    trial: Trial
    scratch: Path
    note: Callable[[str], None]

    def scan(self) -> list[Outcome]:
        """With the daemon's own engine."""
        outcomes = []
        for case in self._cases():
            began_s, engine = time.process_time(), Engine(self.library, case.stream)
            with MediaFile(self.trial.recording(case)) as file:
                findings = [found for packet in file.packets() for found in engine.feed(packet)]
            findings += engine.finish(END_OF_FILE)
            outcomes.append(judge(case, findings, time.process_time() - began_s))
        return outcomes

    def observe(self) -> list[Observed]:
        """Frame matches alone, for a papers' profile to learn from."""
        return [
            observe(self.library, case, self.trial.recording(case), self.scratch / str(number))
            for number, case in enumerate(self._cases())
        ]

    def _cases(self) -> Iterator[Case]:
        for number, case in enumerate(self.trial.cases, 1):
            self.note(f"scanning case {number} of {len(self.trial.cases)}")
            yield case


@contextmanager
def open_bench(
    trial: Trial, recipe: Recipe, note: Callable[[str], None], warn: Callable[[object], None]
) -> Iterator[Bench]:
    """A reference that is refused gets a warning, and its copies count as missed."""
    with (
        TemporaryDirectory(prefix="cbcdmon-") as scratch,
        Library.open(Path(scratch, "library"), create=True, recipe=recipe) as library,
    ):
        for path in trial.references():
            note(f"fingerprinting {path.name}")
            try:
                library.add(path.stem, fingerprint_file(path, recipe))
            except InputError as error:
                warn(error)
        if not library.count():
            raise InputError(f"{trial.folder / 'references'} holds no usable reference")
        yield Bench(library, trial, Path(scratch), note)
