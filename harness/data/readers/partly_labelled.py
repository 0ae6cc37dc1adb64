import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.bounds import Count
from harness.data.images import ImageFiles
from harness.data.listing import image_files, subfolders
from harness.data.pool import UNLABELLED, Pool
from harness.data.readers.base import Reader
from harness.data.readers.csv_table import labelled_rows, tables_in
from harness.data.readers.folder import Folder
from harness.errors import InputError, Problem


@dataclass(kw_only=True)
class PartlyLabelled(Reader):
    """Labelled images in `root`, as class folders or a table, and a folder of others with no ground truth."""

    name: ClassVar[str] = "partly_labelled"
    title: ClassVar[str] = "Partly labelled"
    has_truth: ClassVar[bool] = False

    unlabelled: Path | None = None
    """The folder of images to sort, at any depth. Required."""
    total_classes: Count | None = None
    """The number of classes, known and new together. By default it is estimated from the frozen features."""

    def read(self, root: Path) -> Pool:
        is_table = root.is_file() or (len(subfolders(root)) < 2 and tables_in(root))
        labelled = labelled_rows(root) if is_table else Folder().read(root)
        assert isinstance(labelled.images, ImageFiles)
        files = [labelled.images.root / path for path in labelled.images.paths]
        taken = {file.resolve() for file in files}
        others = [file for file in self._files() if file.resolve() not in taken]
        if not others:
            raise InputError(Problem(f"every image in {self.unlabelled} is labelled, so none is left to sort"))
        known, most = len(labelled.class_names), len(labelled.class_names) + len(others)
        if self.total_classes and not known <= self.total_classes <= most:
            fix = f"It counts the {known} labelled classes too, so give {known} to {most}."
            raise InputError(Problem(f"there cannot be {self.total_classes} classes", fix))
        images = ImageFiles(Path(self.unlabelled or ""), [*map(os.fspath, files + others)], upright=True)
        labels = np.concatenate([labelled.labels, np.full(len(others), UNLABELLED)])
        return Pool(images, labels, labelled.class_names, total_classes=self.total_classes)

    def _files(self) -> list[Path]:
        if self.unlabelled is None:
            raise InputError(Problem("has no default", "Name the folder of images to sort.", "dataset.unlabelled"))
        if not self.unlabelled.is_dir():
            raise InputError(Problem(f"the unlabelled images are not there: {self.unlabelled} is no folder"))
        if not (found := image_files(self.unlabelled)):
            raise InputError(Problem(f"{self.unlabelled} holds no images"))
        return found
