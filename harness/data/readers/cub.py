from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.class_lists import semantic_shift_order
from harness.data.images import ImageFiles
from harness.data.locating import require
from harness.data.readers.benchmark import Benchmark, Copy
from harness.data.text_tables import raise_first, read_list


@dataclass(kw_only=True)
class Cub(Benchmark):
    """Caltech-UCSD Birds-200-2011 (Wah et al., 2011), with the Semantic Shift Benchmark's known classes."""

    name: ClassVar[str] = "cub"
    title: ClassVar[str] = "CUB"
    images: ClassVar[int] = 5994
    classes: ClassVar[int] = 200
    labelled: ClassVar[int] = 1498
    test_images: ClassVar[int] = 5794
    source: ClassVar[str] = "data.caltech.edu/records/65de6-vp158"
    downloads: ClassVar = (
        (
            "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
            "97eceeb196236b17998738112f37df78",
            "CUB_200_2011",
        ),
    )

    def class_order(self) -> list[int]:
        return semantic_shift_order(self.name)

    def read_part(self, root: Path, test: bool) -> Copy:
        folder = require(root, ["images.txt", "CUB_200_2011/images.txt"], "CUB_200_2011/images.txt").parent
        names = [row.cells[1] for row in read_list(folder / "classes.txt")]
        labels = {row.cells[0]: row.number(1, len(names)) for row in read_list(folder / "image_class_labels.txt")}
        is_test = {row.cells[0]: row.cells[1] == "0" for row in read_list(folder / "train_test_split.txt")}
        rows = read_list(folder / "images.txt")
        unlisted = [row for row in rows if row.cells[0] not in labels or row.cells[0] not in is_test]
        raise_first([row.problem("is not in both image_class_labels.txt and train_test_split.txt") for row in unlisted])
        paths = {row.cells[0]: row.cells[1] for row in rows if is_test[row.cells[0]] == test}
        images = ImageFiles(folder / "images", list(paths.values()))
        return Copy(images, np.array([labels[image] for image in paths]), names, found=(folder,))
