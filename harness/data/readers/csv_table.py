from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.images import ImageFiles, PackedImages
from harness.data.label_tables.columns import Layout, lacks_labels, layout_of
from harness.data.label_tables.entries import Entry, entries_of, require_labels
from harness.data.label_tables.finding import shards_of, tables_to_test_on, training_table
from harness.data.label_tables.formats import read_rows
from harness.data.label_tables.image_paths import ImageFolder, image_folder
from harness.data.pool import in_class_order
from harness.data.readers.base import Reader
from harness.data.readers.benchmark import Copy
from harness.data.split_names import TEST_NAMES
from harness.data.text_tables import Row, raise_first
from harness.data.warning import first_few, warn_once
from harness.errors import InputError, Problem

_WHERE_PATHS_START = "Paths start at the table's folder, or at dataset.images."


@dataclass(kw_only=True)
class TableReader(Reader):
    """What the readers of label tables share."""

    path_column: str | None = None
    """The heading of the table's column of paths or ids. By default it is recognised."""
    label_column: str | None = None
    """The heading of the table's column of labels. By default it is recognised."""
    images: Path | None = None  # type: ignore[misc, assignment]  # a table has no fixed count of images
    """The folder of the table's images, at any depth. By default they are looked for beside the table."""

    def labelled_rows(self, root: Path, other_folders: Sequence[Path]) -> Copy:
        """Only some rows need have a label, and the paths may start at the other folders."""
        table = training_table(root)
        layout = self._layout(table, _rows(table))
        return self._training_pool(table, layout, [entry for entry in entries_of(layout) if entry.label], other_folders)

    def _layout(self, table: Path, rows: list[Row]) -> Layout:
        return layout_of(table, rows, self.path_column, self.label_column)

    def _training_pool(self, table: Path, layout: Layout, listed: list[Entry], other_folders: Sequence[Path]) -> Copy:
        pool = self._pool(table, listed, "train", other_folders)
        if lone := [pool.class_names[label] for label in np.flatnonzero(np.bincount(pool.labels) == 1)]:
            warn_once(f"In {table}, these labels have one image each. Are they misspelt? {first_few(lone, 20)}")
        return replace(pool, columns=str(layout))

    def _pool(
        self,
        table: Path,
        listed: list[Entry],
        split: str,
        other_folders: Sequence[Path] = (),
        training_rows: Sequence[str] | None = None,
    ) -> Copy:
        """By class and then by path, so that sorting the sheet does not change the split."""
        names = in_class_order(entry.label for entry in listed)
        if len(names) < 2:
            raise InputError(Problem(f"{table} lists images of {len(names)} classes, and needs at least two"))
        problems = _misspellings(listed)
        if packed := {entry.path: entry.image for entry in listed if entry.image}:
            images: ImageFiles = PackedImages(table.parent, [], upright=True, files=packed)
            files = {entry.path: entry for entry in listed}
            problems += [entry.row.problem("holds no image") for entry in listed if not entry.image]
        else:
            if self.images and not self.images.is_dir():
                fix = "A relative path starts at the recipe's folder."
                raise InputError(Problem(f"{self.images} is no folder", fix, "dataset.images"))
            written = [entry.path for entry in listed]
            folder = image_folder(table, written, split, self.images, other_folders, training_rows)
            images, files = ImageFiles(folder.root, [], upright=True), self._files(table, listed, folder, problems)
        raise_first(problems)
        number = {name: index for index, name in enumerate(names)}
        paths = sorted(files, key=lambda path: (number[files[path].label], path.split("/")))
        labels = np.array([number[files[path].label] for path in paths])
        return Copy(replace(images, paths=paths), labels, names, found=(table,))

    def _files(
        self, table: Path, listed: list[Entry], folder: ImageFolder, problems: list[Problem]
    ) -> dict[str, Entry]:
        """Returns each path's entry."""
        found = [(entry, folder.files(entry.path)) for entry in listed]
        if not any(paths for _, paths in found):
            message = f"none of the images of {table}, such as '{listed[0].path}', is in {folder.root}"
            raise InputError(Problem(message, "Name their folder in dataset.images, or check dataset.path_column."))
        if all(len(paths) > 1 for _, paths in found):
            found = found[:1]  # one cause, such as a folder of masks, needs one sentence
        files: dict[str, Entry] = {}
        for entry, paths in found:
            if not paths:
                problems.append(entry.row.problem(f"there is no file {folder.root / entry.path}", _WHERE_PATHS_START))
            elif len(paths) > 1:
                fix = "Name the right folder in dataset.images, or write whole paths."
                problems.append(entry.row.problem(f"'{entry.path}' could be {' or '.join(paths[:3])}", fix))
            elif (first := files.setdefault(paths[0], entry)) is not entry:
                message = f"{paths[0]} is already on line {first.row.origin.line}"
                problems.append(entry.row.problem(message, "Keep one."))
        return files


@dataclass(kw_only=True)
class Csv(TableReader):
    """Your own images, listed with their labels in a table: text, JSON Lines, Parquet or .xlsx."""

    name: ClassVar[str] = "csv"
    title: ClassVar[str] = "CSV"

    def read(self, root: Path) -> Copy:
        table = training_table(root)
        layout = self._layout(table, _rows(table))
        listed = require_labels([entry for entry in entries_of(layout) if entry.split == "train"])
        return self._training_pool(table, layout, listed, ())

    def read_test(self, root: Path) -> Copy | None:
        """Test images with no labels at all, as a competition has, cannot be scored on."""
        table = training_table(root)
        layout = self._layout(table, _rows(table))
        own, others = entries_of(layout), tables_to_test_on(table)
        for name in TEST_NAMES:
            chosen = [entry for entry in own if entry.split == name]
            if any(entry.label for entry in chosen):
                training_rows = [entry.path for entry in own if entry.split == "train"]
                return self._pool(table, require_labels(chosen), name, training_rows=training_rows)
            for other in (other for split, other in others if split == name):
                listed = [] if lacks_labels(rows := _rows(other), layout) else entries_of(self._layout(other, rows))
                if any(entry.label for entry in listed):
                    return self._pool(other, require_labels(listed), name)
        return None


def _rows(table: Path) -> list[Row]:
    return [row for shard in shards_of(table) for row in read_rows(shard)]


def _misspellings(listed: list[Entry]) -> list[Problem]:
    spellings: dict[str, Entry] = {}
    return [
        entry.row.problem(
            f"the label '{entry.label}' is '{first.label}' on line {first.row.origin.line}",
            "Spell one class one way, and two classes differently.",
        )
        for entry in listed
        if (first := spellings.setdefault(entry.label.casefold(), entry)).label != entry.label
    ]
