"""assignments.csv, and the files that go into it."""

from pathlib import Path

import pandas as pd

from harness.data.listing import image_files
from harness.errors import InputError, Problem
from harness.files import replacing
from harness.reporting.formats.spreadsheet import to_csv

COLUMNS = ["path", "group", "is_new", "confidence"]


def assignments_csv(assignments: pd.DataFrame) -> bytes:
    """A file name that is not UTF-8 keeps its own bytes."""
    return to_csv(assignments[COLUMNS]).encode(errors="surrogateescape")


def write_assignments(path: Path, content: bytes) -> None:
    """It replaces earlier assignments, and no other file."""
    try:
        if path.exists() and not content.startswith(path.read_bytes().partition(b"\n")[0]):
            raise InputError(Problem(f"{path} is already there, and is not a list of assignments", key="--out"))
        with replacing(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise InputError(Problem(f"cannot write {path}: {error.strerror}", key="--out")) from None


def files_at(places: list[Path]) -> list[Path]:
    """Each file, and the images at any depth of each folder."""
    found = {place: image_files(place) if place.is_dir() else [place] * place.exists() for place in places}
    problems = [
        Problem(f"{place} {'holds no images' if place.exists() else 'does not exist'}")
        for place, files in found.items()
        if not files
    ]
    if problems:
        raise InputError(*problems)
    return list(dict.fromkeys(file for files in found.values() for file in files))
