"""Writes CSV that a spreadsheet opens without running anything in it."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

Cell = str | float | None

# Spreadsheets skip white space before a formula.
FORMULA_STARTS = frozenset("=+-@\t\r\n ")


def safe_cells(cells: Iterable[Cell]) -> list[Cell]:
    """A leading apostrophe makes a spreadsheet take a cell as text. Numbers need none."""
    return [
        "'" + cell if type(cell) is str and cell and cell[0] in FORMULA_STARTS else cell
        for cell in cells
    ]


def write_table(out: TextIO, header: Sequence[str], rows: Iterable[Iterable[Cell]]) -> None:
    # Text is always quoted: where the list separator is a semicolon, an unquoted "a;=1+1"
    # would open as two cells, the second a formula.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    csv.writer(out).writerow(safe_cells(header))
    writer.writerows(map(safe_cells, rows))
