"""Finding a label table's header, and which columns hold the paths, the labels and the split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from harness.data.label_tables.formats import Record, names_a_file
from harness.data.split_names import split_in
from harness.data.text_tables import Row
from harness.data.warning import first_few, warn_once
from harness.errors import InputError, Problem, suggest
from harness.utils.text import plain_name

# The headings that mean each column, without case, spaces, dashes or underscores. An earlier one wins.
_HEADINGS = {
    "path": ("path", "filepath", "imagepath", "imgpath", "file", "filename", "imagefile", "imagename", "image", "img"),
    "label": (
        *("label", "labels", "class", "classname", "category", "target", "group"),
        *("labelname", "finelabel", "classid", "categoryid", "labelid"),
    ),
}
# These mean the path only where no column has file names.
_ID_HEADINGS = ("imageid", "imgid", "fileid", "idcode", "id")
_FIX = "Name them with dataset.path_column and dataset.label_column."


@dataclass(frozen=True)
class Layout:
    """`rows` are those of data. A table with no `label` column has a column of 0 and 1 for each of its `classes`."""

    header: list[str]
    rows: list[Row]
    width: int
    path: int
    label: int | None
    classes: Sequence[int]
    split: int | None

    def heading(self, column: int) -> str:
        return f"'{self.header[column]}'" if any(self.header[column : column + 1]) else f"column {column + 1}"

    def __str__(self) -> str:
        label = f"{len(self.classes)} columns of 0 and 1" if self.label is None else self.heading(self.label)
        split = "" if self.split is None else f", the split from {self.heading(self.split)}"
        return f"Paths from {self.heading(self.path)}, labels from {label}{split}"


def layout_of(table: Path, rows: list[Row], path_column: str | None, label_column: str | None) -> Layout:
    named = {"path": path_column, "label": label_column}
    header, body = _header_and_body(table, rows, named)
    headings = _headings(header)
    width = len(headings) or max(map(_filled_width, body), default=0)
    split = _headed(header, ["split"])
    used = [column for column in range(width) if column != split and any(row.cell(column) for row in body)]
    label = _headed(header, _wanted("label", named))
    path = _headed(header, _wanted("path", named))
    if path is None:
        path = _path_by_content(header, body, [column for column in used if column != label])
    # pandas writes its row numbers under an empty heading.
    others = [column for column in used if column != path and (column or not headings or headings[0])]
    label = None if label == path else label
    classes = _one_hot(body, others) if label is None and header else []
    is_guessed = label is None and len(others) == 1
    label = others[0] if is_guessed else label
    if path is None or (label is None and not classes):
        first = header or next((row for row in body if _is_filled(row)), None)
        seen = f"; its first row is {first_few(first.cells, 12):.300}" if first else "; no row has two cells"
        raise InputError(Problem(f"cannot tell the path and label columns of {table}{seen}", _FIX))
    layout = Layout(header.cells if header else [], body, width, path, label, classes, split)
    if is_guessed and header:
        warn_once(
            f"In {table}, the column {layout.heading(others[0])} is taken for the label, as it is the only other one. "
            "If that is right, name it in dataset.label_column."
        )
    if classes and classes != others:
        warn_once(
            f"In {table}, the columns {first_few([*map(layout.heading, classes)])} are taken for the classes. "
            "If another holds the label, name it in dataset.label_column."
        )
    for column in (column for column in others if split is None and column != label and _holds_splits(body, column)):
        warn_once(f"Every row of {table} is trained on. To keep its splits, head {layout.heading(column)} 'split'.")
    return layout


def lacks_labels(rows: list[Row], training: Layout) -> bool:
    """A competition's test table is its training table less the labels."""
    headings = {heading for row in rows[:20] for heading in _headings(row)}
    label = training.classes[0] if training.label is None else training.label
    labels = {*_HEADINGS["label"], *map(plain_name, training.header[label : label + 1])}
    return not headings & labels and max(map(_filled_width, rows), default=0) < training.width


def _wanted(role: str, named: dict[str, str | None]) -> Sequence[str]:
    return [name] if (name := named[role]) else _HEADINGS[role]


def _header_and_body(table: Path, rows: list[Row], named: dict[str, str | None]) -> tuple[Row | None, list[Row]]:
    """Titles above the header are passed over, and so are copies of it further down."""
    place = _header_place(rows, named)
    header = None if place is None else rows[place]
    problems = [
        Problem(f"{table} has no column '{name}'", _nearest(name, header), f"dataset.{role}_column")
        for role, name in named.items()
        if name and _headed(header, [name]) is None
    ]
    if problems:
        raise InputError(*problems)
    if place is None:
        return None, rows[next((at for at, row in enumerate(rows) if any(map(names_a_file, row.cells))), len(rows)) :]
    return header, [row for row in rows[place + 1 :] if row.cells != rows[place].cells]


def _nearest(name: str, header: Row | None) -> str:
    return suggest(name, filter(None, header.cells)) if header else "Its columns need headings."


def _header_place(rows: list[Row], named: dict[str, str | None]) -> int | None:
    path, label = ({*map(plain_name, _wanted(role, named))} for role in ("path", "label"))
    for place, row in enumerate(rows):
        if path.intersection(headings := _headings(row)) and label.intersection(headings):
            return place
    filled = [place for place, row in enumerate(rows) if _is_filled(row)]
    first_file = next((place for place in filled if any(map(names_a_file, rows[place].cells))), len(rows))
    above = [place for place in filled if place < first_file]
    if headed := [place for place in above if {*path, *_ID_HEADINGS}.intersection(_headings(rows[place]))]:
        return headed[0]
    return above[-1 if first_file < len(rows) else 0] if above else None


def _headings(row: Row | None) -> list[str]:
    return [plain_name(cell.lstrip("#")) for cell in row.cells] if row else []


def _headed(header: Row | None, names: Sequence[str]) -> int | None:
    headings = _headings(header)
    name = next((name for name in (plain_name(name.lstrip("#")) for name in names) if name in headings), None)
    if header and name and headings.count(name) > 1:
        raise InputError(header.problem(f"two columns are headed '{name}'", "Rename one."))
    return None if name is None else headings.index(name)


def _path_by_content(header: Row | None, body: list[Row], columns: list[int]) -> int | None:
    filled = [row for row in body if _is_filled(row)]
    with_files = [
        column for column in columns if filled and any(names_a_file(filled[at].cell(column)) for at in (0, -1))
    ]
    if with_files:
        return with_files[0] if len(with_files) == 1 else None
    return _headed(header, _ID_HEADINGS)


def _one_hot(body: list[Row], columns: list[int]) -> list[int]:
    """Beside other columns, those of 0 and 1 may be flags, so they count only if each row marks exactly one."""
    marks = {column: [is_mark(row.cell(column)) for row in body if row.cell(column)] for column in columns}
    classes = [column for column in columns if 2 * marks[column].count(None) < len(marks[column])]
    is_sure = classes == columns or all(sum(bool(is_mark(row.cell(at))) for at in classes) == 1 for row in body)
    return classes if len(classes) > 1 and is_sure else []


@lru_cache
def is_mark(cell: str) -> bool | None:
    """Whether the cell says 1, and not 0 or nothing. It is None for any other text."""
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return {"": False, "false": False, "true": True}.get(cell.lower())


def _holds_splits(body: list[Row], column: int) -> bool:
    values = {row.cell(column) for row in body}
    return 1 < len(values) < 5 and all(map(split_in, values))


def _is_filled(row: Row) -> bool:
    return sum(map(bool, row.cells)) > 1


def _filled_width(row: Row) -> int:
    if isinstance(row, Record):
        return len(row.cells)
    return max((column + 1 for column, cell in enumerate(row.cells) if cell), default=0)
