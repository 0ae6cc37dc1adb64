"""Finding the row of a user's file that belongs to each image of the split."""

import logging
import re
import unicodedata
from collections import Counter

import numpy as np

from harness.data.label_tables.entries import label_in
from harness.data.split import UNLABELLED
from harness.data.text_tables import raise_first
from harness.data.warning import first_few
from harness.errors import InputError, Problem
from harness.outside.reading import Given
from harness.outside.split_file import NamedSplit
from harness.utils.text import count

log = logging.getLogger(__name__)
ABSENT = -1
_SAME_SPLIT = "`bia data split` lists the images with their names. Give it the same recipe, overrides and seed."


def rows_for(named: NamedSplit, given: Given, needed: np.ndarray, needed_as: str) -> np.ndarray:
    """For each row of the split, the file's row or `ABSENT`. Every image in the mask `needed` must have one."""
    rows = _in_order(named, given) if given.names is None else _by_name(named, given, given.names)
    if given.clusters is not None:
        rows[[row != ABSENT and not given.clusters[row] for row in rows]] = ABSENT
    _refuse_another_split(named, given, rows)
    if len(missing := np.flatnonzero(needed & (rows == ABSENT))):
        examples = first_few([named.names[at] for at in missing], 3)
        message = f"{given.file} has nothing for {len(missing):,} of the {needed.sum():,} {needed_as}: {examples}"
        raise InputError(Problem(message, _SAME_SPLIT))
    return rows


def _in_order(named: NamedSplit, given: Given) -> np.ndarray:
    if len(given) != len(named.names):
        message = f"{given.file} has no names, and has {len(given):,} rows where the split has {len(named.names):,}"
        raise InputError(Problem(message, "Save the names too, as in np.savez(file, name=names, features=features)."))
    log.warning("%s has no names, so its rows are taken to be in the order that `bia data split` writes.", given.file)
    return np.arange(len(given))


def _plain(name: str) -> str:
    """Without what Windows, macOS and spreadsheets do to a name."""
    name = unicodedata.normalize("NFC", re.sub(r"^'(?=[=+@-])", "", name.strip())).replace("\\", "/")
    return number if (number := label_in(name)).isdecimal() else name.removeprefix("./")


def _endings(name: str) -> list[str]:
    """The path, and then the same with ever fewer folders."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _unique(pairs: list[tuple[str, int]]) -> dict[str, int]:
    seen = Counter(text for text, _ in set(pairs))
    return {text: image for text, image in pairs if seen[text] == 1}


def _by_name(named: NamedSplit, given: Given, names: list[str]) -> np.ndarray:
    """A name may also have more folders in front, as on another machine, or fewer if that leaves no doubt."""
    own = [(_plain(name), image) for image, name in enumerate(named.names)]
    if len(verbatim := {name: image for image, name in enumerate(named.names)}) < len(own):
        twice = Counter(named.names).most_common(1)[0][0]
        raise InputError(Problem(f"the data lists {twice} twice, so a name cannot tell its images apart"))
    whole = _unique(own)
    shortened = _unique([(ending, image) for name, image in own for ending in _endings(name)])
    exact = _unique([(path, image) for image, path in enumerate(named.paths) if path]) | verbatim
    found = [exact.get(name, whole.get(_plain(name))) for name in names]
    taken = set(found)
    for row in (row for row, image in enumerate(found) if image is None):
        name = _plain(names[row])
        # A row's number is no file's name: test/12 is not the training image 12.
        longer = (whole[ending] for ending in _endings(name) if ending in whole and not ending.isdecimal())
        image = next(longer, None if name.isdecimal() else shortened.get(name))
        found[row] = None if image in taken else image
    rows, problems = np.full(len(own), ABSENT), []
    for row, image in enumerate(found):
        if image is not None and rows[image] != ABSENT and not _agree(given, row, rows[image]):
            problems.append(given.problem(row, f"'{names[row]}' is given twice, with different values", "Keep one."))
        elif image is not None:
            rows[image] = row
    raise_first(problems)
    if strangers := [name for name, image in zip(names, found, strict=True) if image is None]:
        log.warning(
            "%s has %s that no image of the split has, and that cannot count: %s. The split's names are like %s.",
            *(given.file, count(len(strangers), "name"), first_few([*map(repr, strangers)], 3), repr(named.names[0])),
        )
    return rows


def _agree(given: Given, row: int, other: int) -> bool:
    """A distributed sampler repeats a few images to fill its last batch, where their features round differently."""
    if given.features is None:
        return given.clusters is not None and given.clusters[row] == given.clusters[other]
    first, second = given.features[[row, other]]
    return bool(np.linalg.norm(first - second) <= 0.01 * np.linalg.norm(first))


def _refuse_another_split(named: NamedSplit, given: Given, rows: np.ndarray) -> None:
    present = np.flatnonzero(rows != ABSENT) if given.labelled else ()
    is_labelled = named.labels != UNLABELLED
    if wrong := [image for image in present if given.labelled[rows[image]] not in (None, is_labelled[image])]:
        message = f"this is another split: its column 'labelled' is wrong for {count(len(wrong), 'image')}"
        raise InputError(given.problem(rows[wrong[0]], f"{message}, such as {named.names[wrong[0]]}", _SAME_SPLIT))
