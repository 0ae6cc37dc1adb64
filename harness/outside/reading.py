"""Reading a file of predictions or features, as scripts and spreadsheets save them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.data.label_tables.columns import is_mark
from harness.data.label_tables.entries import label_in
from harness.data.label_tables.formats import read_rows
from harness.data.text_tables import Row, raise_first
from harness.data.warning import first_few
from harness.errors import InputError, Origin, Problem
from harness.utils.text import plain_name

# An earlier heading wins. `label` and `class` are missing on purpose: the split's own columns have those.
_NAMES = ("name", "names", "path", "paths", "filename", "filenames", "file", "image", "id")
_CLUSTERS = ("cluster", "clusters", "clusterid", "prediction", "predictions", "pred", "preds", "group")
_FEATURES = ("features", "feature", "feats", "embeddings", "embedding")
_FIX = "Give the columns name and cluster, or name and f0, f1, … for features."


@dataclass(frozen=True, eq=False)
class Given:
    """A file's rows, with `clusters` or `features`. Without `names` they are in the order of the split's rows.

    A cluster is empty where its row has none. `labelled` is what the file says of each row, if it says so.
    """

    file: Path
    names: list[str] | None
    clusters: list[str] | None = None
    features: np.ndarray | None = None
    origins: Sequence[Origin] = ()
    labelled: Sequence[bool | None] = ()

    def __len__(self) -> int:
        return len(self.clusters or ()) if self.features is None else len(self.features)

    def problem(self, row: int, message: str, fix: str = "") -> Problem:
        return Problem(message, fix, origin=self.origins[row] if self.origins else Origin(f"{self.file}[{row}]"))


def read_given(file: Path) -> Given:
    if not file.is_file():
        raise InputError(Problem(f"{file} {'is not a file' if file.exists() else 'does not exist'}"))
    try:
        is_array = file.suffix.lower() in (".npy", ".npz", ".pt", ".pth")
        given = _of_arrays(file, _arrays(file)) if is_array else _of_table(file, read_rows(file))
    except InputError as error:  # the readers of tables take every file for a data set's
        raise InputError(*(replace(problem, key="") for problem in error.problems)) from None
    except OSError as error:
        raise InputError(Problem(f"cannot read {file}: {error.strerror}")) from None
    if given.features is not None:
        broken = np.flatnonzero(~np.isfinite(given.features).all(axis=1)).tolist()
        raise_first([given.problem(row, "has a feature that is not a finite number") for row in broken])
    return given


def _first(wanted: Sequence[str], headings: Sequence[str]) -> int | None:
    return next((headings.index(name) for name in wanted if name in headings), None)


def _of_table(file: Path, rows: list[Row]) -> Given:
    """Titles above the header are passed over, and so are comments and copies of the header further down."""
    for place, header in enumerate(rows):
        headings = [plain_name(cell.lstrip("#")) for cell in header.cells]
        name, cluster = _first(_NAMES, headings), _first(_CLUSTERS, headings)
        numbered = _feature_columns(headings)
        if name is None or (cluster is None and len(numbered) < 2):
            continue
        if twice := [headings[at] for at in (name, cluster) if at is not None and headings.count(headings[at]) > 1]:
            raise InputError(header.problem(f"two columns are headed '{twice[0]}'", "Rename one."))
        body = [row for row in rows[place + 1 :] if row.cells != header.cells and not _is_comment(row)]
        fix = "Quote any cell that holds the delimiter."
        raise_first(
            [one.problem("has more cells than the header", fix) for one in body if any(one.cells[len(headings) :])]
        )
        said = _first(("labelled", "labeled"), headings)
        labelled = [is_mark(row.cell(said)) if row.cell(said) else None for row in body] if said is not None else ()
        given = Given(file, [row.cell(name) for row in body], None, None, [row.origin for row in body], labelled)
        if cluster is not None:
            return replace(given, clusters=_clusters([row.cell(cluster) for row in body]))
        return replace(given, features=np.array([_numbers(row, numbered) for row in body]).reshape(-1, len(numbered)))
    seen = f"its first row is {first_few(rows[0].cells, 8):.200}" if rows else "it is empty"
    raise InputError(Problem(f"cannot find the headings in {file}: {seen}", _FIX))


def _feature_columns(headings: list[str]) -> list[int]:
    """Those of the commonest stem, since a stray `level_0` or `top1` would outweigh every true feature."""
    found = (re.fullmatch(r"((?!unnamed)[a-z]*)\d+", heading) for heading in headings)
    stems = {at: match[1] for at, match in enumerate(found) if match}
    columns = Counter(stems.values())
    return [at for at, stem in stems.items() if columns[stem] == max(columns.values())]


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("# ", "##")) or row.cells[0] == "#"


def _clusters(cells: list[str]) -> list[str]:
    """Beside plain numbers, 1,000 may be a thousand. It stays as it is, to be refused and not merged with 1."""
    has_plain = any(map(str.isdecimal, cells))
    return [cell if has_plain and re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell) else _cluster(cell) for cell in cells]


def _cluster(cell: str) -> str:
    """NumPy writes the cluster 3 as 3.000000000000000000e+00, and a loop over a tensor as tensor(3)."""
    text = label_in(re.sub(r"^tensor\(([^,()]+)(,.*)?\)$", r"\1", cell))
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return text
    return f"{number + 0.0:.0f}" if number.is_integer() and not text.isdecimal() else text


def _numbers(row: Row, columns: list[int]) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            return np.array([float(row.cell(at).replace(",", ".")) for at in columns], dtype=np.float32)
    except ValueError as error:
        raise InputError(row.problem(f"has a feature that is not a number ({error})")) from None


def _arrays(file: Path) -> dict[str, np.ndarray]:
    """By their plain names; a lone array has none. No code in the file is run."""
    content: Any
    try:
        if file.suffix.lower() in (".pt", ".pth"):
            import torch

            content = torch.load(file, map_location="cpu", weights_only=True)
        else:
            content = np.load(file, allow_pickle=False)
        if not isinstance(content, Mapping):
            return {"": _array(content)}
        wanted = (*_NAMES, *_CLUSTERS, *_FEATURES)
        return {plain_name(str(key)): _array(content[key] if plain_name(str(key)) in wanted else ()) for key in content}
    except Exception as error:  # a damaged archive can raise anything
        fix = "Save numbers and plain text only, as in np.savez(file, name=list(names), features=features)."
        raise InputError(Problem(f"cannot read {file}: {str(error).partition(chr(10))[0]:.200}", fix)) from None


def _array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # NumPy has no bfloat16
        value = value.detach().float() if value.is_floating_point() else value
    return np.asarray(value)


def _of_arrays(file: Path, arrays: dict[str, np.ndarray]) -> Given:
    keys = list(arrays)
    name, value = _first(_NAMES, keys), _first((*_CLUSTERS, *_FEATURES, ""), keys)
    if value is None:
        raise InputError(
            Problem(f"{file} has only {first_few(keys)}", "Call its arrays name, and cluster or features.")
        )
    values, names = arrays[keys[value]], None if name is None else _texts(arrays[keys[name]])
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim == 1 and keys[value] not in _FEATURES:
        given = Given(file, names, _clusters(_texts(values)))
    elif values.ndim == 2 and values.size and values.dtype.kind in "fiu" and keys[value] not in _CLUSTERS:
        with np.errstate(over="ignore"):
            given = Given(file, names, features=values.astype(np.float32))
    else:
        fix = "Give each image one cluster, or one row of numbers as its features."
        raise InputError(Problem(f"{file} holds {values.dtype} values of the shape {values.shape}", fix))
    if names is not None and len(names) != len(given):
        raise InputError(Problem(f"{file} has {len(names):,} names for {len(given):,} rows"))
    return given


def _texts(array: np.ndarray) -> list[str]:
    values = array.ravel().tolist()
    return [value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value) for value in values]
