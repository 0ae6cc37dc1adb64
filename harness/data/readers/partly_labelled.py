from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from harness.bounds import Count
from harness.data.images import ImageFiles, PackedImages
from harness.data.label_tables.finding import tables_in
from harness.data.label_tables.formats import TEXT_ENDINGS
from harness.data.levels import Levels
from harness.data.listing import images_to_sort, subfolders
from harness.data.pool import UNLABELLED, Pool
from harness.data.readers.csv_table import TableReader
from harness.data.readers.folder import training_folders
from harness.errors import InputError, Problem


@dataclass(kw_only=True)
class PartlyLabelled(TableReader):
    """Labelled images in `root`, as class folders or a table, and a folder of others with no ground truth."""

    name: ClassVar[str] = "partly_labelled"
    title: ClassVar[str] = "Partly labelled"
    has_truth: ClassVar[bool] = False

    unlabelled: Path | None = None
    """The folder of images to sort, at any depth. Required."""
    total_classes: Count | None = None
    """The number of classes, known and new together. By default it is estimated from the frozen features."""
    k_estimator: Literal["authors", "spectral"] = "authors"
    """That estimate comes from GCD's search with k-means, or is the more accurate `spectral` one."""
    movable: bool = False
    """Whether a run is known by its images alone, so that it is found again after `unlabelled` has moved."""

    def read(self, root: Path) -> Pool:
        """An image of the folder that is labelled too, under any name, is there once, with its label."""
        to_sort, labelled = self.images_to_sort(), self.labelled(root)
        if isinstance(labelled.images, PackedImages):
            raise InputError(Problem(f"{root} holds its images itself, and these must be files", "Save them as files."))
        assert isinstance(labelled.images, ImageFiles)
        files = replace(to_sort, paths=[str(labelled.images.root / path) for path in labelled.images.paths])
        taken = set(files.contents())
        others = [path for path, content in zip(to_sort.paths, to_sort.contents(), strict=True) if content not in taken]
        if not others:
            raise InputError(Problem(f"every image in {self.unlabelled} is labelled, so none is left to sort"))
        known, most = len(labelled.class_names), len(labelled.class_names) + len(others)
        if self.total_classes and not known <= self.total_classes <= most:
            fix = f"It counts the {known} labelled classes too, so give {known} to {most}."
            raise InputError(Problem(f"there cannot be {self.total_classes} classes", fix))
        labels = np.concatenate([labelled.labels, np.full(len(others), UNLABELLED)])
        images = replace(to_sort, paths=[*files.paths, *others])
        return Pool(images, labels, labelled.class_names, total_classes=self.total_classes)

    def labelled(self, root: Path) -> Pool:
        assert self.unlabelled
        if root.is_file() or _is_labelled_by_table(root, self.unlabelled):
            return self.labelled_rows(root, [self.unlabelled, Path.cwd()])
        return training_folders(root, without=self.unlabelled)

    def images_to_sort(self, levels: Levels | None = None) -> ImageFiles:
        """Every image of the unlabelled folder. With the pool's `levels`, deep images have the pool's digests."""
        if self.unlabelled is None:
            raise InputError(Problem("has no default", "Name the folder of images to sort.", "dataset.unlabelled"))
        if not self.unlabelled.is_dir():
            raise InputError(Problem(f"the unlabelled images are not there: {self.unlabelled} is no folder"))
        if not (found := images_to_sort(self.unlabelled)):
            raise InputError(Problem(f"{self.unlabelled} holds no images"))
        return ImageFiles(self.unlabelled, [*map(str, found)], upright=True, on_grey=True, given_levels=levels)


def _is_labelled_by_table(root: Path, to_sort: Path) -> bool:
    """Class folders win over a table beside them. A train/ folder of them wins over any but a text table."""
    folders, tables = {*subfolders(root)} - {to_sort}, tables_in(root)
    if not tables or len(folders) > 1:
        return False
    return tables[0].suffix.lower() in TEXT_ENDINGS or not any(map(subfolders, folders))
