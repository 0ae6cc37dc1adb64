"""Rows of text files: the benchmarks' lists, and tables as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError, Origin, Problem
from harness.utils.text import decode

_DELIMITERS = "\t;,|"
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAX_NAMED = 20


@dataclass(frozen=True)
class Row:
    cells: list[str]
    origin: Origin

    def problem(self, message: str, fix: str = "") -> Problem:
        return Problem(message, fix, origin=self.origin)

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def number(self, column: int, highest: int) -> int:
        """A class number, which starts at 1 on disk, as an index."""
        text = self.cell(column)
        if not (re.fullmatch("[0-9]{1,9}", text) and 1 <= int(text) <= highest):
            raise InputError(self.problem(f"the class '{text}' is not a number from 1 to {highest}"))
        return int(text) - 1


def read_list(path: Path, fields: int = 2, spaces_in_first: bool = False) -> list[Row]:
    """Lines of `fields` values with spaces between them. The last value may hold spaces, or else the first."""
    if not path.is_file():
        raise InputError(Problem(f"{path} is missing", key="dataset.root"))
    lines = enumerate(decode(path.read_bytes(), path).splitlines(), 1)
    split = str.rsplit if spaces_in_first else str.split
    rows = [Row(split(line.strip(), None, fields - 1), Origin(str(path), number)) for number, line in lines]
    rows = [row for row in rows if row.cells and not row.cells[0].startswith("#")]
    raise_first([row.problem(f"should have {fields} values") for row in rows if len(row.cells) < fields])
    return rows


def read_table(path: Path) -> list[Row]:
    """The rows that hold anything, trimmed, under the delimiter that gives the most rows of one width."""
    content = path.read_bytes()
    if content.startswith(_WORKBOOK_STARTS):
        raise InputError(Problem(f"{path} is a workbook, not a text table", "Save it as CSV.", "dataset.root"))
    text = decode(content, path)
    try:
        readings = {delimiter: _rows(text, delimiter, path) for delimiter in _DELIMITERS}
    except csv.Error as error:
        raise InputError(Problem(f"cannot read {path} as a table: {error}", "Look for an unclosed quote.")) from None
    delimiter, rows = max(readings.items(), key=lambda reading: _regularity(reading[1]))
    _refuse_swallowed_rows(text, delimiter, rows)
    return [row for row in rows if any(row.cells)]


def _refuse_swallowed_rows(text: str, delimiter: str, rows: list[Row]) -> None:
    """A cell may hold several lines, but not because its quote was never closed."""
    try:
        list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        for first, row in zip([1, *((row.origin.line or 0) + 1 for row in rows)], rows, strict=False):
            if row.origin.line != first:
                origin = Origin(row.origin.source, first)
                raise InputError(
                    Problem("a quote opens here and takes in the next rows", "Close it.", origin=origin)
                ) from None


def raise_first(problems: list[Problem]) -> None:
    """A wrong table is often wrong in every row, so only the first mistakes are named."""
    if problems:
        rest = len(problems) - _MAX_NAMED
        raise InputError(*problems[:_MAX_NAMED], *([Problem(f"and {rest:,} more")] if rest > 0 else []))


def _rows(text: str, delimiter: str, path: Path) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [Row([cell.strip() for cell in cells], Origin(str(path), reader.line_num)) for cells in reader]


def _regularity(rows: list[Row]) -> int:
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)
