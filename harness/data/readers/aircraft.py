from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.class_lists import semantic_shift_order
from harness.data.images import ImageFiles
from harness.data.locating import find, holds, require
from harness.data.readers.benchmark import Benchmark, Copy, by_file_name
from harness.data.text_tables import raise_first, read_list

_TRAINING_LIST = "images_variant_trainval.txt"


@dataclass(kw_only=True)
class Aircraft(Benchmark):
    """FGVC-Aircraft's variants (Maji et al., 2013), with the Semantic Shift Benchmark's known classes."""

    name: ClassVar[str] = "aircraft"
    title: ClassVar[str] = "FGVC-Aircraft"
    images: ClassVar[int] = 6667
    classes: ClassVar[int] = 100
    labelled: ClassVar[int] = 1666
    test_images: ClassVar[int] = 3333
    source: ClassVar[str] = "www.robots.ox.ac.uk/~vgg/data/fgvc-aircraft"
    downloads: ClassVar = (
        (
            "https://www.robots.ox.ac.uk/~vgg/data/fgvc-aircraft/archives/fgvc-aircraft-2013b.tar.gz",
            "d4acdd33327262359767eeaa97a4f732",
            "fgvc-aircraft-2013b",
        ),
    )

    def class_order(self) -> list[int]:
        return semantic_shift_order(self.name)

    def read_part(self, root: Path, test: bool) -> Copy:
        listed = find(root, [f"{place}{_TRAINING_LIST}" for place in ("", "data/", "fgvc-aircraft-2013b/data/")])
        if listed is None:
            return self._from_class_folders(root, test)
        rows = read_list(listed)
        # Classes are numbered in character order, which is not the order of variants.txt.
        names = sorted({row.cells[1] for row in rows})
        if test:
            rows = read_list(listed.with_name("images_variant_test.txt"))
            raise_first([row.problem("names no training class") for row in rows if row.cells[1] not in names])
        images = ImageFiles(listed.with_name("images"), [f"{row.cells[0]}.jpg" for row in rows])
        return Copy(images, np.array([names.index(row.cells[1]) for row in rows]), names, found=(listed.parent,))

    def _from_class_folders(self, root: Path, test: bool) -> Copy:
        """A class is named by its whole path, since the slash in F/A-18 often became a folder."""
        wanted = f"fgvc-aircraft-2013b/data/{_TRAINING_LIST} or class folders"
        first = require(root, ["trainval", "train"], wanted, holds(r"\d{7}\.jpg", depth=2))
        top = first.parent
        training = _variants(top, ["trainval"] if first.name == "trainval" else ["train", "val"])
        names = sorted(set(training.values()))
        variants = (
            {path: name for path, name in _variants(top, ["test"]).items() if name in names} if test else training
        )
        labels = np.array([names.index(name) for name in variants.values()])
        caveat = self.caveat(f"is in class folders, without the order of {_TRAINING_LIST}")
        return Copy(ImageFiles(top, list(variants)), labels, names, (caveat,), (top,))


def _variants(top: Path, parts: list[str]) -> dict[str, str]:
    present = [part for part in parts if (top / part).is_dir()]
    return {
        f"{part}/{path}": Path(path).parent.as_posix() for part in present for path in by_file_name(top / part).values()
    }
