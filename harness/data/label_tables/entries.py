"""What each row of a label table says: an image, its label and its split."""

import re
import unicodedata
from dataclasses import dataclass

from harness.data.label_tables.columns import Layout, is_mark
from harness.data.label_tables.formats import Record, names_a_file
from harness.data.split_names import split_in
from harness.data.text_tables import Row, raise_first
from harness.utils.text import plain_name


@dataclass(frozen=True)
class Entry:
    """`label` is empty where the row has none."""

    row: Row
    path: str
    label: str
    split: str

    @property
    def image(self) -> bytes | None:
        return self.row.image if isinstance(self.row, Record) else None


def entries_of(layout: Layout) -> list[Entry]:
    lists_files = any(names_a_file(row.cell(layout.path)) for row in layout.rows)
    listed, problems = [], []
    for row in layout.rows:
        path, labels = row.cell(layout.path).replace("\\", "/"), _labels(row, layout)
        split = "train" if layout.split is None else row.cell(layout.split)
        if row.cells[0].startswith("#") and not (names_a_file(path) if lists_files else path and labels):
            continue
        if any(row.cells[layout.width :]):
            problems.append(row.problem("has more cells than the header", "Quote any cell that holds the delimiter."))
        elif odd := [column for column in layout.classes if is_mark(row.cell(column)) is None]:
            problems.append(row.problem(f"has '{row.cell(odd[0])}' under {layout.heading(odd[0])}", "Write 0 or 1."))
        elif len(labels) > 1 or (isinstance(row, Record) and layout.label in row.several):
            problems.append(row.problem(f"'{path}' has several labels: {', '.join(labels)}", "An image has one class."))
        elif labels and not path:
            problems.append(row.problem("has no path"))
        elif labels and not split_in(split):
            problems.append(row.problem(f"the split '{split}' is unknown", "Write train, val or test."))
        listed.append(Entry(row, path, "".join(labels), split_in(split) or "train"))
    raise_first(problems)
    return listed


def require_labels(listed: list[Entry]) -> list[Entry]:
    fix = "Scoring needs every image's class; the split hides those that training must not see."
    raise_first(
        [
            entry.row.problem(f"'{entry.path}' has no label", fix) if entry.path else entry.row.problem("has no path")
            for entry in listed
            if not entry.label
        ]
    )
    return listed


def _labels(row: Row, layout: Layout) -> list[str]:
    """Roboflow marks an image that has no class in a column of its own."""
    if layout.label is not None:
        return [*filter(None, [label_in(row.cell(layout.label))])]
    marked = (label_in(layout.header[column]) for column in layout.classes if is_mark(row.cell(column)))
    return [label for label in marked if label and plain_name(label) != "unlabeled"]


def label_in(cell: str) -> str:
    """Empty if the cell stands for a missing value. A spreadsheet may show the class 10 as 10.0, 10,00 or 1E+01."""
    label = " ".join(unicodedata.normalize("NFC", cell).replace("\0", "").split())
    if re.fullmatch(r"(?i)nan|null|(?-i:NA|<NA>)|#?n/a|#[a-z/0]+[!?]", label):
        return ""
    number = unicodedata.normalize("NFKC", label)
    if re.fullmatch(r"(?i)\d+[.,]00?|\d([.,]\d+)?e\+0\d", number):
        value = float(number.replace(",", "."))
        return f"{value:.0f}" if value.is_integer() else label
    return number if number.isdecimal() else label
