from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.images import ImageArray
from harness.data.listing import subfolders
from harness.data.locating import find, holds, require
from harness.data.pool import in_class_order
from harness.data.readers.benchmark import Benchmark, Copy, from_class_folders
from harness.data.unpickling import read_pickled_dict
from harness.errors import InputError, Problem


@dataclass(kw_only=True)
class Cifar(Benchmark):
    images: ClassVar[int] = 50000
    test_images: ClassVar[int] = 10000
    source: ClassVar[str] = "www.cs.toronto.edu/~kriz/cifar.html (the Python version)"
    folder: ClassVar[str]
    training_files: ClassVar[tuple[str, ...]]
    test_file: ClassVar[str]
    names_file: ClassVar[str]
    label_key: ClassVar[str]

    def read_part(self, root: Path, test: bool) -> Copy:
        if meta := find(root, [self.names_file, f"{self.folder}/{self.names_file}"], Path.is_file):
            return self._from_pickles(meta, (self.test_file,) if test else self.training_files)
        wanted = f"{self.folder}/{self.names_file} or {self.classes} class folders"
        folder = require(root, ["test"] if test else ["train", "."], wanted, self._has_class_folders)
        names = in_class_order(path.name for path in subfolders(folder))
        return from_class_folders(folder, names, (self.caveat("is in class folders, which lose the rows' order"),))

    def _has_class_folders(self, folder: Path) -> bool:
        classes = subfolders(folder)
        return len(classes) == self.classes and all(map(holds(r"(?i).*\.(png|jpe?g|bmp)"), classes))

    def _from_pickles(self, meta: Path, files: tuple[str, ...]) -> Copy:
        description, batches = read_pickled_dict(meta), [read_pickled_dict(meta.with_name(file)) for file in files]
        try:
            names = [str(name) for name in description[f"{self.label_key}_names"]]
            labels = np.concatenate([batch[f"{self.label_key}s"] for batch in batches]).astype(np.int64)
            planes = np.concatenate([batch["data"] for batch in batches], dtype=np.uint8)
            pixels = planes.reshape(len(labels), 3, 32, 32).transpose(0, 2, 3, 1)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(Problem(f"the files in {meta.parent} are not {self.title}'s: {error!r}")) from None
        return Copy(ImageArray(pixels), labels, names, found=(meta.parent,))


@dataclass(kw_only=True)
class Cifar10(Cifar):
    """Ten kinds of animal and vehicle in 32 × 32 pixels (Krizhevsky, 2009)."""

    name: ClassVar[str] = "cifar10"
    title: ClassVar[str] = "CIFAR-10"
    classes: ClassVar[int] = 10
    labelled: ClassVar[int] = 12500
    folder: ClassVar[str] = "cifar-10-batches-py"
    training_files: ClassVar = ("data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5")
    test_file: ClassVar[str] = "test_batch"
    names_file: ClassVar[str] = "batches.meta"
    label_key: ClassVar[str] = "label"
    downloads: ClassVar = (
        (
            "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
            "c58f30108f718f92721af3b95e74349a",
            "cifar-10-batches-py",
        ),
    )


@dataclass(kw_only=True)
class Cifar100(Cifar):
    """A hundred kinds of object in 32 × 32 pixels (Krizhevsky, 2009)."""

    name: ClassVar[str] = "cifar100"
    title: ClassVar[str] = "CIFAR-100"
    classes: ClassVar[int] = 100
    labelled: ClassVar[int] = 20000
    folder: ClassVar[str] = "cifar-100-python"
    training_files: ClassVar = ("train",)
    test_file: ClassVar[str] = "test"
    names_file: ClassVar[str] = "meta"
    label_key: ClassVar[str] = "fine_label"
    downloads: ClassVar = (
        (
            "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
            "eb9058c3a382ffc7106e4002c42a8d85",
            "cifar-100-python",
        ),
    )
