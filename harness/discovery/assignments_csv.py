"""assignments.csv, the files that go into it, and writing results without losing a user's edits."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from harness.data.listing import images_to_sort
from harness.errors import InputError, Problem
from harness.reporting.formats.spreadsheet import to_csv
from harness.utils.files import file_digest, move_aside, read_json, replacing, write_json

_COLUMNS = ["path", "group", "is_new", "confidence", "fits"]
_WRITTEN = ".discovered.json"


def assignments_csv(files: Iterable[Path], assignments: pd.DataFrame) -> bytes:
    """A file name that is not UTF-8 keeps its own bytes."""
    paths = pd.Series([*map(str, files)], index=assignments.index, dtype=object)
    return to_csv(assignments.assign(path=paths)[_COLUMNS]).encode(errors="surrogateescape")


def write_assignments(path: Path, content: bytes) -> None:
    """It replaces earlier assignments, and no other file."""
    try:
        header = content.splitlines()[0]
        ours = [[], [header], [header.removesuffix(b",fits")]]  # the first release lacked that column
        if path.exists() and path.read_bytes().splitlines()[:1] not in ours:
            raise InputError(Problem(f"{path} is already there, and is not a list of assignments", key="--out"))
        with replacing(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise InputError(Problem(f"cannot write {path}: {error.strerror}", key="--out")) from None


def write_results(folder: Path, files: dict[str, bytes]) -> list[str]:
    """Returns a warning for each file that was not as we had left it, and has been renamed."""
    written: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):
        written = dict(read_json(folder / _WRITTEN))
    try:
        theirs = [
            name for name in files if (folder / name).exists() and file_digest(folder / name) != written.get(name)
        ]
        kept = {name: move_aside(folder / name).name for name in theirs}
        for name, content in files.items():
            with replacing(folder / name) as partial:
                partial.write_bytes(content)
        write_json(folder / _WRITTEN, {name: hashlib.sha256(content).hexdigest() for name, content in files.items()})
    except OSError as error:
        raise InputError(Problem(f"cannot write to {folder}: {error.strerror}", key="--out")) from None
    return [f"{name} was not as `bia discover` had left it, and has been kept as {new}." for name, new in kept.items()]


def files_at(places: list[Path]) -> list[Path]:
    """Each file, and the images at any depth of each folder."""
    try:
        found = {place: images_to_sort(place) if place.is_dir() else [place] * place.exists() for place in places}
    except OSError as error:
        raise InputError(Problem(f"cannot read {error.filename}: {error.strerror}")) from None
    problems = [
        Problem(f"{place} {'holds no images' if place.exists() else 'does not exist'}")
        for place, files in found.items()
        if not files
    ]
    if problems:
        raise InputError(*problems)
    return list(dict.fromkeys(file for files in found.values() for file in files))
