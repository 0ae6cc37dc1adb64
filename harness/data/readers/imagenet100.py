import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.class_lists import class_list
from harness.data.images import ImageFiles
from harness.data.listing import subfolders
from harness.data.locating import require
from harness.data.readers.benchmark import Benchmark, Copy, from_class_folders
from harness.data.text_tables import read_table
from harness.errors import InputError, Problem

_KAGGLE_LABELS = "LOC_val_solution.csv"


@dataclass(kw_only=True)
class ImageNet100(Benchmark):
    """GCD's 100 classes of ImageNet-1k (Russakovsky et al., 2015), from the whole set or from those alone."""

    name: ClassVar[str] = "imagenet100"
    title: ClassVar[str] = "ImageNet-100"
    images: ClassVar[int] = 127115
    classes: ClassVar[int] = 100
    labelled: ClassVar[int] = 31860
    test_images: ClassVar[int] = 5000
    source: ClassVar[str] = "ImageNet-1k, at image-net.org or on Kaggle, with an account and its terms accepted"

    def read_part(self, root: Path, test: bool) -> Copy:
        places = ["train", "ILSVRC/Data/CLS-LOC/train", "Data/CLS-LOC/train"]
        training = require(root, places, "train/ with folders such as n01443537", _synsets)
        names = self._chosen(training)
        if test:
            return _validation(training.with_name("val"), names)
        shared = len(set(names) & set(class_list(self.name)))
        caveat = self.caveat(f"has only {shared} of GCD's {self.classes} classes (other subsets go by the same name)")
        return from_class_folders(training, names, (caveat,) if shared < self.classes else ())

    def _chosen(self, folder: Path) -> list[str]:
        present, usual = _synsets(folder), list(class_list(self.name))
        missing = sorted(set(usual) - set(present))
        if not missing:
            return usual
        if len(present) <= self.classes:
            return present
        if len(present) == 1000:
            return [present[index] for index in sorted(np.random.RandomState(0).permutation(1000)[: self.classes])]
        message = f"{folder} has {len(present)} classes, and lacks {len(missing)} of GCD's, such as {missing[0]}"
        raise InputError(Problem(message, "Unpack all of ImageNet-1k, or just those 100 classes.", "dataset.root"))


def _synsets(folder: Path) -> list[str]:
    return [path.name for path in subfolders(folder) if re.fullmatch(r"n\d{8}", path.name)]


def _validation(folder: Path, names: list[str]) -> Copy:
    if not folder.is_dir():
        raise InputError(Problem(f"{folder} is missing", key="dataset.root"))
    if _synsets(folder):
        return from_class_folders(folder, names)
    table = next((above / _KAGGLE_LABELS for above in folder.parents[:4] if (above / _KAGGLE_LABELS).is_file()), None)
    if table is None:
        fix = f"Sort it into class folders, or put Kaggle's {_KAGGLE_LABELS} beside it."
        raise InputError(Problem(f"{folder} is flat, and nothing gives its classes", fix, "dataset.root"))
    pairs = sorted((row.cell(1).partition(" ")[0], f"{row.cell(0)}.JPEG") for row in read_table(table))
    labels = {file: names.index(synset) for synset, file in pairs if synset in names}
    return Copy(ImageFiles(folder, list(labels)), np.array(list(labels.values())), names, found=(folder, table))
