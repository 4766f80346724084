"""Finds the table in a CSV file: its separator, its header row and its columns."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from cbcdmon.errors import InputError

MAX_BYTES = 20_000_000
HEADER_SEARCH_ROWS = 50
SEPARATORS = ",;\t|"
TOTAL = re.compile(r"(grand |sub-?)?totals?( [^.]*)?:?", re.IGNORECASE)
# What `writing.safe_cells` puts before a formula, so that our exports read back unchanged.
FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")


@dataclass(frozen=True)
class Sheet:
    """The bytes of a CSV file, and the name by which messages call it."""

    name: str
    data: bytes
    encoding: str = "utf-8-sig"

    @classmethod
    def load(cls, path: Path, encoding: str | None = None) -> "Sheet":
        try:
            with path.open("rb") as file:
                return cls(str(path), file.read(MAX_BYTES + 1), encoding or cls.encoding)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error

    def text(self) -> str:
        if len(self.data) > MAX_BYTES:
            raise InputError(f"{self.name}: larger than the limit of {MAX_BYTES // 10**6} MB")
        try:
            return unicodedata.normalize("NFC", self.data.decode(self.encoding))
        except LookupError as error:
            raise InputError(f"{self.encoding!r} is not a known text encoding") from error
        except UnicodeError as error:
            raise InputError(
                f"{self.name}: not {self.encoding.removesuffix('-sig').upper()} text. Save it as "
                "'CSV UTF-8', or name its encoding (--encoding cp1252, --encoding utf-16)"
            ) from error


@dataclass(frozen=True)
class Column:
    """`headings` are its usual names, best first; case, spaces and punctuation do not count."""

    name: str
    headings: tuple[str, ...]
    required: bool = False


@dataclass(frozen=True)
class Row:
    """`cells` has every known column, by name. `others` has the rest, by heading."""

    source: str
    line: int
    cells: Mapping[str, str]
    others: Mapping[str, str]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a ValueError about one of the cells into a message with the file and line."""
        try:
            yield
        except ValueError as error:
            raise InputError(f"{self.source}, line {self.line}: {error}") from error


@dataclass(frozen=True)
class _Header:
    separator: str
    line: int
    headings: Sequence[str]
    places: Mapping[str, int]


def read_rows(sheet: Sheet, columns: Sequence[Column]) -> list[Row]:
    """The rows below the header, without empty rows, totals and repeats of the header."""
    text = sheet.text()
    header = _find_header(sheet.name, text, columns)
    known = set(header.places.values())
    required = [column.name for column in columns if column.required]
    rows = []
    for line, cells in _records(sheet.name, text, header.separator):
        if line <= header.line or not any(cells) or cells == header.headings:
            continue
        pairs = list(zip_longest(header.headings, cells, fillvalue=""))
        row = Row(
            sheet.name,
            line,
            {column.name: "" for column in columns}
            | {name: pairs[place][1] for name, place in header.places.items()},
            {name: cell for place, (name, cell) in enumerate(pairs) if name and place not in known},
        )
        absent = [name for name in required if not row.cells[name]]
        if (absent or not required) and _is_total(cells):
            continue
        with row.blamed():
            if any(cells[len(header.headings) :]):
                raise ValueError(
                    f"more cells than the header has; quote values that hold {header.separator!r}"
                )
            if absent:
                raise ValueError(f"the {absent[0]} is empty")
        rows.append(row)
    return rows


def _is_total(cells: Sequence[str]) -> bool:
    label, *figures = filter(None, cells)
    return bool(TOTAL.fullmatch(label)) and not any(map(str.isalpha, (text[0] for text in figures)))


def _records(source: str, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    lines = io.StringIO(text.replace("\0", "").replace("\N{NO-BREAK SPACE}", " "), newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [FORMULA_GUARD.sub("", cell.strip()) for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: check the quotes ({error})") from error


def _key(heading: str) -> str:
    """'Air Time (CET)' and 'air_time' are the same heading."""
    return re.sub(r"\(.*?\)|\[.*?]|[\W_]", "", heading.casefold())


def _find_header(source: str, text: str, columns: Sequence[Column]) -> _Header:
    """Of the first rows under each separator, the earliest that names the most columns."""
    if not text.strip():
        raise InputError(f"{source}: the file is empty")
    best = _Header(",", 0, (), {})
    for separator in SEPARATORS:
        # Under the wrong separator, quotes are misplaced. Under the right one, rows report it.
        with suppress(InputError):
            for line, cells in islice(_records(source, text, separator), HEADER_SEARCH_ROWS):
                places = _places([_key(cell) for cell in cells], columns)
                if len(places) > len(best.places):
                    best = _Header(separator, line, cells, places)
    for column in columns:
        if column.required and column.name not in best.places:
            raise InputError(
                f"{source}: no header row has a {column.name} column; "
                f"head one with any of: {', '.join(column.headings)}"
            )
    if not best.places:
        names = " or an ".join(repr(column.name) for column in columns[:2])
        raise InputError(f"{source}: no header row has a {names} column")
    named = [heading.casefold() for heading in best.headings if heading]
    if repeated := next((heading for heading in named if named.count(heading) > 1), None):
        raise InputError(f"{source}, line {best.line}: two columns are headed {repeated!r}")
    return best


def _places(keys: Sequence[str], columns: Sequence[Column]) -> dict[str, int]:
    places = {}
    for column in columns:
        found = [keys.index(key) for key in map(_key, column.headings) if key in keys]
        if found:
            places[column.name] = found[0]
    return places
