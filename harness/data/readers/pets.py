from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.images import ImageFiles
from harness.data.listing import image_files
from harness.data.locating import find, holds, not_found, require
from harness.data.readers.benchmark import Benchmark, Copy
from harness.data.text_tables import read_list


@dataclass(kw_only=True)
class Pets(Benchmark):
    """Oxford-IIIT Pets: 37 breeds of cat and dog (Parkhi et al., 2012)."""

    name: ClassVar[str] = "pets"
    title: ClassVar[str] = "Oxford-IIIT Pets"
    images: ClassVar[int] = 3680
    classes: ClassVar[int] = 37
    labelled: ClassVar[int] = 942
    test_images: ClassVar[int] = 3669
    source: ClassVar[str] = "www.robots.ox.ac.uk/~vgg/data/pets"
    downloads: ClassVar = (
        ("https://www.robots.ox.ac.uk/~vgg/data/pets/data/images.tar.gz", "5c4f3ee8e5d25df40f4fd59a7f44e54c", "images"),
        (
            "https://www.robots.ox.ac.uk/~vgg/data/pets/data/annotations.tar.gz",
            "95a8c909bbe2e81eed6a22bccdf3f68f",
            "annotations",
        ),
    )

    def read_part(self, root: Path, test: bool) -> Copy:
        listed = find(root, _places("annotations/trainval.txt"))
        if listed is None and test:
            raise not_found(root, "annotations/test.txt")
        if listed is None:
            return self._from_file_names(root)
        rows = read_list(listed, fields=4)
        breeds = {row.number(1, self.classes): _breed(row.cells[0]) for row in rows}
        names = [breeds.get(index, f"class {index + 1}") for index in range(max(breeds, default=-1) + 1)]
        if test:
            rows = read_list(listed.with_name("test.txt"), fields=4)
        folder = require(listed.parents[1], ["images"], "images/ beside annotations/", holds(r".*_\d+\.jpg"))
        images = ImageFiles(folder, [f"{row.cells[0]}.jpg" for row in rows])
        return Copy(images, np.array([row.number(1, len(names)) for row in rows]), names, found=(folder, listed.parent))

    def _from_file_names(self, root: Path) -> Copy:
        """The makers number the breeds alphabetically, although only the cats' names are capitalised."""
        folder = require(root, _places("images"), "images/ and annotations/", holds(r"Abyssinian_\d+\.jpg"))
        files = image_files(folder)
        names = sorted({_breed(file.stem) for file in files}, key=str.lower)
        images = ImageFiles(folder, [file.relative_to(folder).as_posix() for file in files])
        labels = np.array([names.index(_breed(file.stem)) for file in files])
        caveat = self.caveat("lacks annotations/trainval.txt, so its test images are trained on too")
        return Copy(images, labels, names, (caveat,), (folder,))


def _places(path: str) -> list[str]:
    return [path, f"oxford-iiit-pet/{path}"]


def _breed(image: str) -> str:
    return image.rpartition("_")[0]
