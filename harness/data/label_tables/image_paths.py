"""Finding the file that each row of a label table means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from harness.data.label_tables.formats import names_a_file
from harness.data.listing import subfolders
from harness.data.split_names import split_in, tests_in_order

_ROWS_TRIED = 20
# How far under a table's folder its images are looked for. That may be a home folder, which is too large to search.
_DEEPEST = 3
# Among more folders than this, one called train is a class.
_MOST_BESIDE_SPLITS = 12


@dataclass
class ImageFolder:
    """Paths start at `root`. With `by_name` they need only end as a file's path there does."""

    root: Path
    by_name: dict[str, list[str]] | None = None
    _by_id: dict[Path, dict[str, list[str]]] = field(default_factory=dict)

    def files(self, written: str) -> list[str]:
        """Every file that the cell could mean. macOS stores accented names decomposed; people type them composed."""
        for path in (written, _composed(written), unicodedata.normalize("NFD", written)):
            if os.path.isfile(self.root / path):  # noqa: PTH113 - Path.is_file raises on a cell too long to be a name
                return [Path(path).as_posix()]
        wanted = PurePosixPath(_composed(written))
        if names := self._ids_in(self.root / wanted.parent).get(wanted.name):
            return [(wanted.parent / name).as_posix() for name in names]
        found = (self.by_name or {}).get(wanted.name, [])
        return [path for path in found if f"/{_composed(path).rpartition('/')[0]}/".endswith(_folders(wanted))]

    def _ids_in(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._by_id:
            self._by_id[folder] = defaultdict(list)
            for name in sorted(filter(names_a_file, next(os.walk(folder), ("", [], []))[2])):
                self._by_id[folder][_composed(Path(name).stem)].append(name)
        return self._by_id[folder]


def image_folder(
    table: Path,
    written: Sequence[str],
    split: str,
    images: Path | None,
    other_folders: Sequence[Path],
    training_rows: Sequence[str] | None = None,
) -> ImageFolder:
    """Ids often repeat between the splits, so the folders that are named for another split are not searched.

    But a split column may divide images that all lie in a folder called train, beside other images in test. That shows
    by files there which none of the table's `training_rows` names.
    """
    deepest = None if images else _DEEPEST

    def lie_with_training() -> bool:
        others = set() if training_rows is None else {*written} - {*training_rows}
        return bool(others) and any(map(_searched(images or table.parent, "train", deepest, True).files, others))

    if images is None:
        base, usual = table.parent, [table.parent, table.parent / "images", table.parent / table.stem, *other_folders]
    else:
        is_for_training = split != "train" and split_in(images.name) == "train" and not lie_with_training()
        beside = tests_in_order(subfolders(images.parent), lambda folder: folder.name) if is_for_training else []
        base, usual = images, [*(folder for folder in beside if split_in(folder.name) == split), images]
    folders = [ImageFolder(folder) for folder in usual]
    found = next((folder for path in written[:_ROWS_TRIED] for folder in folders if folder.files(path)), None)
    if found and (images is None or all(map(found.files, written))):
        return found
    searched = _searched(found.root if found else base, split, deepest, skips_others=not lie_with_training())
    if not any(map(searched.files, written[:_ROWS_TRIED])):
        return _searched(base, split, deepest, skips_others=False)
    return searched


def _searched(root: Path, split: str, deepest: int | None, skips_others: bool) -> ImageFolder:
    by_name = defaultdict(list)
    for path in _images_under(root, split if skips_others else None, deepest):
        for name in (path.name, path.stem):
            by_name[_composed(name)].append(path.relative_to(root).as_posix())
    return ImageFolder(root, by_name)


def _images_under(root: Path, split: str | None, deepest: int | None) -> Iterator[Path]:
    seen = set()
    for folder, inner, names in os.walk(root, followlinks=True):
        depth, real = len(Path(folder).relative_to(root).parts), Path(folder).resolve()
        if real in seen:
            inner.clear()
            continue
        seen.add(real)
        below = [] if depth == deepest else [path.name for path in subfolders(Path(folder))]
        may_be_splits = split and len(below) <= _MOST_BESIDE_SPLITS
        inner[:] = [name for name in below if not may_be_splits or split_in(name) in (None, split)]
        yield from (Path(folder, name) for name in sorted(names) if names_a_file(name) and not name.startswith("."))


def _folders(path: PurePosixPath) -> str:
    return "/" + "".join(f"{part}/" for part in path.parent.parts)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
