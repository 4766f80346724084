"""A trial: references, and recordings whose copies of them are known. It lives in one folder."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from cbcdmon.errors import UsageError

TRUTH = "truth.jsonl"


@dataclass(frozen=True)
class Copy:
    reference: str
    stream_start: float
    stream_end: float
    reference_start: float
    reference_end: float

    def overlap_s(self, stream_start: float, stream_end: float) -> float:
        return min(stream_end, self.stream_end) - max(stream_start, self.stream_start)


@dataclass(frozen=True)
class Case:
    """One recording. `cell` names its alteration, such as `picture/V2`."""

    stream: str
    cell: str
    seconds: float
    copies: tuple[Copy, ...]


@dataclass(frozen=True)
class Trial:
    folder: Path
    cases: Sequence[Case]

    def references(self) -> list[Path]:
        return sorted(path for path in (self.folder / "references").glob("*") if path.is_file())

    def recording(self, case: Case) -> Path:
        return self.folder / "streams" / f"{case.stream}.ts"

    def select(self, wanted: Sequence[str], most: int | None = None) -> "Trial":
        """The first cases of each cell that is wanted, by its name or either half of that."""
        counts: Counter[str] = Counter()
        cases = []
        for case in self.cases:
            counts[case.cell] += 1
            named = {case.cell, *case.cell.split("/")} & set(wanted)
            if named and counts[case.cell] <= (most or len(self.cases)):
                cases.append(case)
        if not cases:
            raise UsageError(f"{self.folder / TRUTH} has no case in {', '.join(wanted)}")
        return Trial(self.folder, cases)

    def save(self) -> None:
        lines = (json.dumps(asdict(case)) + "\n" for case in self.cases)
        (self.folder / TRUTH).write_text("".join(lines), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Trial":
        cases = []
        for number, line in enumerate((folder / TRUTH).read_bytes().splitlines(), 1):
            try:
                if line.strip():
                    cases.append(_case(line))
            except (ValueError, KeyError, TypeError) as error:
                raise UsageError(
                    f"{folder / TRUTH}, line {number}: not a case ({error!r})"
                ) from None
        return cls(folder, cases)


def _case(line: bytes) -> Case:
    row = json.loads(line)
    spans = ("stream_start", "stream_end", "reference_start", "reference_end")
    copies = (Copy(str(c["reference"]), *(float(c[key]) for key in spans)) for c in row["copies"])
    return Case(str(row["stream"]), str(row["cell"]), float(row["seconds"]), tuple(copies))
