from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.listing import subfolders
from harness.data.locating import require
from harness.data.readers.benchmark import Benchmark, Copy, from_class_folders


@dataclass(kw_only=True)
class Herbarium19(Benchmark):
    """Long-tailed herbarium sheets of 683 species (Tan et al., 2019), small or full-size."""

    name: ClassVar[str] = "herbarium19"
    title: ClassVar[str] = "Herbarium19"
    images: ClassVar[int] = 34225
    classes: ClassVar[int] = 683
    labelled: ClassVar[int] = 8869
    test_images: ClassVar[int] = 2679
    source: ClassVar[str] = "Kaggle, as google/herbarium-2019-fgvc6, once you accept its terms"

    def class_order(self) -> list[int]:
        drawn = np.random.RandomState(0).permutation(self.classes).tolist()
        return drawn[: self.known_classes] + sorted(drawn[self.known_classes :])

    def read_part(self, root: Path, test: bool) -> Copy:
        # The reference sorts the categories' numbers as text: 0, 1, 10, 100.
        names = _categories(training := _folder(root, "train"))
        return from_class_folders(_folder(root, "validation") if test else training, names)


def _folder(root: Path, part: str) -> Path:
    return require(root, [f"small-{part}", part], f"small-{part}/ or {part}/ with numbered folders", _categories)


def _categories(folder: Path) -> list[str]:
    return [path.name for path in subfolders(folder) if path.name.isdecimal()]
