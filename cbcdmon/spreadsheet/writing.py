"""Writes CSV that a spreadsheet opens without running anything in it."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

Cell = str | float | None

FORMULA_STARTS = frozenset("=+-@\t\r\n")


def safe_cell(cell: Cell) -> Cell:
    """A leading apostrophe makes a spreadsheet take the cell as text. Numbers need none."""
    if isinstance(cell, str) and (cell[:1] in FORMULA_STARTS or cell.lstrip()[:1] == "="):
        return "'" + cell
    return cell


def write_table(out: TextIO, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    # Text is always quoted: where the list separator is a semicolon, an unquoted "a;=1+1"
    # would open as two cells, the second a formula.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    csv.writer(out).writerow(map(safe_cell, header))
    writer.writerows(map(safe_cell, row) for row in rows)
