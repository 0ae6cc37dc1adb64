import logging
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.images import ImageFiles
from harness.data.listing import entries
from harness.data.pool import in_class_order
from harness.data.readers.base import TEST_NAMES, Reader
from harness.data.readers.benchmark import Copy
from harness.data.tables import Row, raise_first, read_table
from harness.errors import InputError, Problem
from harness.text import plain_name

log = logging.getLogger(__name__)
# The headings that mean each column, without case, spaces, dashes or underscores. An earlier one wins.
_HEADINGS = {
    "path": ("path", "filepath", "imagepath", "imgpath", "file", "filename", "imagefile", "imagename", "image", "img"),
    "label": ("label", "labels", "class", "classname", "category", "target", "group"),
    "split": ("split",),
}


@dataclass(frozen=True)
class _Entry:
    row: Row
    path: str
    label: str
    split: str


@dataclass(kw_only=True)
class Csv(Reader):
    """Your own images, listed in a table with the columns path and label. `root` is the file or its folder."""

    name: ClassVar[str] = "csv"
    title: ClassVar[str] = "CSV"

    def read(self, root: Path) -> Copy:
        table = _training_table(root)
        return _training_pool(table, [entry for entry in _entries(table) if entry.split == "train"])

    def read_test(self, root: Path) -> Copy | None:
        table = _training_table(root)
        listed = _entries(table)
        for name in TEST_NAMES:
            if chosen := [entry for entry in listed if entry.split == name]:
                return _pool(table, chosen)
            if table.stem == "train" and (other := table.with_stem(name)).is_file():
                return _pool(other, _entries(other))
        return None


def labelled_rows(root: Path, other_folders: list[Path]) -> Copy:
    """Of a table in which only some rows need have a label, and whose paths may start at the other folders."""
    table = _training_table(root)
    return _training_pool(table, _entries(table, skips_unlabelled=True), other_folders)


def tables_in(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in (".csv", ".tsv")]


def _training_pool(table: Path, listed: list[_Entry], other_folders: Sequence[Path] = ()) -> Copy:
    pool = _pool(table, listed, other_folders)
    if lone := [pool.class_names[label] for label in np.flatnonzero(np.bincount(pool.labels) == 1)]:
        log.warning("In %s, these labels have one image each. Are they misspelt? %s", table, ", ".join(lone[:20]))
    return pool


def _training_table(root: Path) -> Path:
    if root.is_file():
        return root
    tables = tables_in(root)
    tables = [path for path in tables if path.stem == "train"] or tables
    if len(tables) != 1:
        found = f"several tables ({', '.join(path.name for path in tables)})" if tables else "no .csv or .tsv file"
        raise InputError(Problem(f"{root} holds {found}", "Give the table's own path.", "dataset.root"))
    return tables[0]


def _entries(table: Path, skips_unlabelled: bool = False) -> list[_Entry]:
    columns, width, rows = _body(table, read_table(table))
    listed, problems = [], []
    for row in rows:
        path, label = row.cell(columns["path"]).replace("\\", "/"), _label(row.cell(columns["label"]))
        split = row.cell(columns["split"]).lower() if "split" in columns else "train"
        if row.cells[0].startswith("#") and not _names_a_file(path):
            continue
        if skips_unlabelled and not label and not any(row.cells[width:]):
            continue
        if any(row.cells[width:]):
            problems.append(row.problem("has more cells than the header", "Quote any cell that holds the delimiter."))
        elif not path or not label:
            fix = "Scoring needs every image's class; the split hides those that training must not see."
            problems.append(row.problem(f"'{path}' has no label", fix) if path else row.problem("has no path"))
        elif split not in ("train", *TEST_NAMES):
            problems.append(row.problem(f"the split '{split}' is unknown", "Write train, val or test."))
        listed.append(_Entry(row, path, label, split))
    raise_first(problems)
    return listed


def _body(table: Path, rows: list[Row]) -> tuple[dict[str, int], int, list[Row]]:
    """The columns, their number and the rows of data, past any title above the header."""
    for place, row in enumerate(rows):
        if columns := _columns(row):
            return columns, len(row.cells), [other for other in rows[place + 1 :] if other.cells != row.cells]
    # With two columns, one of them file names, the headings do not matter.
    filled = [row for row in rows if sum(map(bool, row.cells)) > 1]
    used = sorted({column for row in filled for column, cell in enumerate(row.cells) if cell})
    with_files = [column for column in used if filled and _names_a_file(filled[-1].cell(column))]
    if len(used) != 2 or len(with_files) != 1:
        seen = f"; its first row is {', '.join(filled[0].cells)}" if filled else "; no row has two cells"
        fix = "Head one column 'path' and another 'label'."
        raise InputError(Problem(f"cannot tell the path and label columns of {table}{seen}", fix))
    (path,) = with_files
    first = next(place for place, row in enumerate(rows) if _names_a_file(row.cell(path)))
    return {"path": path, "label": sum(used) - path}, used[-1] + 1, rows[first:]


def _columns(row: Row) -> dict[str, int]:
    """Empty unless the row is the header."""
    headings = [plain_name(cell.lstrip("#")) for cell in row.cells]
    found = {
        role: name for role, names in _HEADINGS.items() if (name := next((n for n in names if n in headings), None))
    }
    if not found.keys() >= {"path", "label"}:
        return {}
    if repeated := [name for name in found.values() if headings.count(name) > 1]:
        raise InputError(row.problem(f"two columns are headed '{repeated[0]}'", "Rename one."))
    return {role: headings.index(name) for role, name in found.items()}


def _names_a_file(cell: str) -> bool:
    return bool(re.search(r"(?i)\.(jpe?g|jfif|png|gif|bmp|tiff?|webp|avif|p[pg]m)$", cell))


def _label(cell: str) -> str:
    """Empty if the cell stands for a missing value. A spreadsheet may show the class 10 as 10.0, 10,00 or 1E+01."""
    label = " ".join(unicodedata.normalize("NFC", cell).replace("\0", "").split())
    if re.fullmatch(r"(?i)nan|null|(?-i:NA|<NA>)|#?n/a|#[a-z/0]+[!?]", label):
        return ""
    number = unicodedata.normalize("NFKC", label)
    if re.fullmatch(r"(?i)\d+[.,]00?|\d([.,]\d+)?e\+0\d", number):
        value = float(number.replace(",", "."))
        return f"{value:.0f}" if value.is_integer() else label
    return number if number.isdecimal() else label


def _pool(table: Path, listed: list[_Entry], other_folders: Sequence[Path] = ()) -> Copy:
    """By class and then by path, so that sorting the sheet does not change the split."""
    names = in_class_order(entry.label for entry in listed)
    if len(names) < 2:
        raise InputError(Problem(f"{table} lists images of {len(names)} classes, and needs at least two"))
    folders = [table.parent, table.parent / "images", table.parent / table.stem, *other_folders]
    folder = next((folder for folder in folders if _on_disk(folder, listed[0].path)), table.parent)
    files: dict[str, _Entry] = {}
    spellings: dict[str, _Entry] = {}
    problems = []
    for entry in listed:
        row, path = entry.row, _on_disk(folder, entry.path)
        if path is None:
            problems.append(
                row.problem(f"there is no file {folder / entry.path}", "Paths start at the table's folder.")
            )
        elif (first := files.setdefault(path, entry)) is not entry:
            problems.append(row.problem(f"{path} is already on line {first.row.origin.line}", "Keep one."))
        if (first := spellings.setdefault(entry.label.casefold(), entry)).label != entry.label:
            message = f"the label '{entry.label}' is '{first.label}' on line {first.row.origin.line}"
            problems.append(row.problem(message, "Spell one class one way, and two classes differently."))
    raise_first(problems)
    number = {name: index for index, name in enumerate(names)}
    paths = sorted(files, key=lambda path: (number[files[path].label], path.split("/")))
    labels = np.array([number[files[path].label] for path in paths])
    return Copy(ImageFiles(folder, paths, upright=True), labels, names, found=(table,))


def _on_disk(folder: Path, written: str) -> str | None:
    """macOS stores accented names decomposed; people type them composed."""
    for path in (written, unicodedata.normalize("NFC", written), unicodedata.normalize("NFD", written)):
        if os.path.isfile(folder / path):  # noqa: PTH113 - Path.is_file raises on a cell too long to be a name
            return Path(path).as_posix()
    return None
