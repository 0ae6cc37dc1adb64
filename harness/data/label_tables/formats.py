"""The rows of a label table as text, whatever kind of file holds it."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.data.listing import IMAGE_ENDINGS
from harness.data.text_tables import Row, read_table
from harness.data.warning import warn_once
from harness.errors import InputError, Origin, Problem
from harness.utils.text import decode

if TYPE_CHECKING:
    import pandas as pd

TEXT_ENDINGS = (".csv", ".tsv")
OTHER_ENDINGS = (".jsonl", ".ndjson", ".parquet", ".xlsx", ".xlsm")
_ENDING = "|".join(map(re.escape, sorted(IMAGE_ENDINGS)))


@dataclass(frozen=True)
class Record(Row):
    """A row of a table with typed cells. It may hold an `image` itself, and some cells may be lists of `several`."""

    image: bytes | None = None
    several: frozenset[int] = frozenset()


def read_rows(table: Path) -> list[Row]:
    """The rows that hold anything. Where the format names its columns, the first row has the names."""
    match table.suffix.lower():
        case ".jsonl" | ".ndjson" | ".json":
            rows = _json_rows(table)
        case ".parquet":
            rows = _parquet_rows(table)
        case ".xlsx" | ".xlsm":
            rows = _workbook_rows(table)
        case _:
            rows = _spaced(read_table(table), table)
    return [row for row in rows if any(row.cells)]


def names_a_file(cell: str) -> bool:
    return bool(re.search(f"(?i)({_ENDING})$", cell))


def _spaced(rows: list[Row], table: Path) -> list[Row]:
    """A list with only spaces between each path and its label is cut after the file's ending, or at the last space."""
    if 2 * sum(len(row.cells) > 1 for row in rows) >= len(rows):
        return rows
    spaced = []
    for number, line in enumerate(map(str.strip, decode(table.read_bytes()).splitlines()), 1):
        named = re.fullmatch(rf'(?i)"?(.+?(?:{_ENDING}))"?(?:\s+"?(.+?)"?)?', line)
        cells = list(named.groups("")) if named else line.rsplit(None, 1)
        spaced.append(Row(cells, Origin(str(table), number)))
    # Title rows can outnumber the rows of a small table that does have a delimiter.
    return rows if any(len(row.cells) > 1 and any(map(names_a_file, row.cells)) for row in rows) else spaced


def _json_rows(table: Path) -> list[Row]:
    import pandas as pd

    text = io.StringIO(decode(table.read_bytes(), table), newline=None).read()
    has_lines = not text.lstrip().startswith("[")
    with _reading(table, "JSON Lines or a JSON list of records"):
        frame = pd.read_json(io.StringIO(text), lines=has_lines, dtype=False, convert_axes=False)
    lines = [number for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    return _records(table, frame, lines if has_lines and len(lines) == len(frame) else None)


def _parquet_rows(table: Path) -> list[Row]:
    """Hugging Face stores each label as a number, and the classes' names beside the table."""
    import pandas as pd
    from pyarrow import parquet

    with _reading(table, "Parquet"):
        frame = pd.read_parquet(table)
        about = json.loads((parquet.read_schema(table).metadata or {}).get(b"huggingface", b"{}"))
        for column, feature in about.get("info", {}).get("features", {}).items():
            if column in frame and isinstance(feature, dict) and feature.get("names"):
                frame[column] = frame[column].map(dict(enumerate(feature["names"])))
    return _records(table, frame.reset_index() if frame.index.name else frame)


def _workbook_rows(table: Path) -> list[Row]:
    import pandas as pd

    with _reading(table, "an Excel workbook"):
        sheets = pd.read_excel(table, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl")
    filled = [name for name, sheet in sheets.items() if sheet.shape[1] > 1] or list(sheets)
    if len(filled) > 1:
        warn_once(f"Of the sheets in {table}, only '{filled[0]}' is read.")
    return _records(table, sheets[filled[0]])[1:]


@contextmanager
def _reading(table: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the parsers raise many kinds for a damaged file
        raise InputError(Problem(f"cannot read {table} as {kind}: {error}", key="dataset.root")) from None


def _records(table: Path, frame: "pd.DataFrame", lines: list[int] | None = None) -> list[Row]:
    rows = [Row([str(name).strip() for name in frame.columns], Origin(str(table)))]
    filled = frame.astype(object).where(frame.notna(), "")
    for line, values in zip(lines or range(1, len(frame) + 1), filled.itertuples(index=False, name=None), strict=True):
        files = [_file_in(value) for value in values]
        cells = [f"{table.name}#{line:07}" if file else _text(value) for value, file in zip(values, files, strict=True)]
        several = frozenset(column for column, value in enumerate(values) if _is_list(value) and len(value) > 1)
        rows.append(Record(cells, Origin(str(table), line), next(filter(None, files), None), several))
    return rows


def _file_in(value: Any) -> bytes | None:
    content = value.get("bytes") if isinstance(value, dict) else value
    return content if isinstance(content, bytes) else None


def _is_list(value: Any) -> bool:
    return isinstance(value, list | np.ndarray)


def _text(value: Any) -> str:
    """A whole number reads the same where an empty cell has turned its column into floats."""
    if _is_list(value):
        return ", ".join(map(_text, value))
    if isinstance(value, dict):
        return str(value.get("path") or value)
    return f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value).strip()
