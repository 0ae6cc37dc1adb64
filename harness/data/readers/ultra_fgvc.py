"""The Ultra-FGVC sets of soybean and cotton leaves (Yu et al., ICCV 2021), which have one layout."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.bounds import Whole
from harness.data.images import ImageFiles
from harness.data.locating import require
from harness.data.readers.benchmark import Benchmark, Copy
from harness.data.text_tables import Row, raise_first, read_list
from harness.errors import InputError, Problem

_TRAINING_LIST = "anno/train.txt"


@dataclass(kw_only=True)
class UltraFgvc(Benchmark):
    source: ClassVar[str] = "github.com/XiaohanYu-GU/Ultra-FGVC"
    # Where it lies in its makers' archives.
    folder: ClassVar[str]

    moved_from_test: Whole = 0
    """Train on this many of each class's test images instead. 3 gives the 8 + 2 that RAPL's supplement describes."""

    def read_part(self, root: Path, test: bool) -> Copy:
        folder = self._locate(root)
        training = read_list(folder / _TRAINING_LIST, spaces_in_first=True)
        names = [str(number) for number in range(1, max(self._labels(training), default=-1) + 2)]
        moved, left = self._test_rows(folder) if test or self.moved_from_test else ([], [])
        _refuse_repeats(training + moved + left)
        rows = left if test else training + moved
        images = ImageFiles(folder / "images", [row.cells[0].replace("\\", "/") for row in rows])
        return Copy(images, np.array(self._labels(rows)), names, found=(folder,))

    def _labels(self, rows: list[Row]) -> list[int]:
        return [row.number(1, self.classes or 0) for row in rows]

    def _test_rows(self, folder: Path) -> tuple[list[Row], list[Row]]:
        """Those that move to training, and the rest."""
        rows = read_list(folder / "anno/test.txt", spaces_in_first=True)
        seen: Counter[int] = Counter()
        moved: list[Row] = []
        left: list[Row] = []
        for row, label in zip(rows, self._labels(rows), strict=True):
            seen[label] += 1
            (moved if seen[label] <= self.moved_from_test else left).append(row)
        return moved, left

    def _locate(self, root: Path) -> Path:
        """`root` itself may have any name. Elsewhere the folders must be named as in the archives."""
        if (root / _TRAINING_LIST).is_file():
            return root
        parts = self.folder.split("/")
        runs = [own for count in range(len(parts), 0, -1) for own in combinations(parts, count)]
        places = ["/".join([*own, _TRAINING_LIST]) for own in runs if own != ("SoyAgeing",)]
        return require(root, places, f"{self.folder}/{_TRAINING_LIST}").parents[1]


def _refuse_repeats(rows: list[Row]) -> None:
    """An image in both lists would be scored on what it was trained on."""
    first: dict[str, Row] = {}
    repeats = [(row, earlier) for row in rows if (earlier := first.setdefault(row.cells[0], row)) is not row]
    raise_first(
        [row.problem(f"{row.cells[0]} is already at {earlier.origin}", "Keep one.") for row, earlier in repeats]
    )


@dataclass(kw_only=True)
class SoyAgeing(UltraFgvc):
    images: ClassVar[int] = 990
    classes: ClassVar[int] = 198
    labelled: ClassVar[int] = 247
    test_images: ClassVar[int] = 990

    def _locate(self, root: Path) -> Path:
        """The stages have the same counts, so nothing else would show that a root names another."""
        folder = super()._locate(root)
        if (stage := re.fullmatch(r"(?:SoyAgeing-)?(R\d)", folder.name)) and not self.title.endswith(stage[1]):
            fix = "Give the folder that holds all the stages."
            raise InputError(Problem(f"{folder} is stage {stage[1]}, not {self.title}", fix, "dataset.root"))
        return folder


@dataclass(kw_only=True)
class SoyAgeingR1(SoyAgeing):
    """Leaves of 198 soybean cultivars at growth stage R1 (Yu et al., 2021)."""

    name: ClassVar[str] = "soyageing_r1"
    title: ClassVar[str] = "SoyAgeing-R1"
    folder: ClassVar[str] = "SoyAgeing/SoyAgeing-R1/R1"


@dataclass(kw_only=True)
class SoyAgeingR3(SoyAgeing):
    """Leaves of 198 soybean cultivars at growth stage R3 (Yu et al., 2021)."""

    name: ClassVar[str] = "soyageing_r3"
    title: ClassVar[str] = "SoyAgeing-R3"
    folder: ClassVar[str] = "SoyAgeing/SoyAgeing-R3/R3"


@dataclass(kw_only=True)
class SoyAgeingR4(SoyAgeing):
    """Leaves of 198 soybean cultivars at growth stage R4 (Yu et al., 2021)."""

    name: ClassVar[str] = "soyageing_r4"
    title: ClassVar[str] = "SoyAgeing-R4"
    folder: ClassVar[str] = "SoyAgeing/SoyAgeing-R4/R4"


@dataclass(kw_only=True)
class SoyAgeingR5(SoyAgeing):
    """Leaves of 198 soybean cultivars at growth stage R5 (Yu et al., 2021)."""

    name: ClassVar[str] = "soyageing_r5"
    title: ClassVar[str] = "SoyAgeing-R5"
    folder: ClassVar[str] = "SoyAgeing/SoyAgeing-R5/R5"


@dataclass(kw_only=True)
class SoyAgeingR6(SoyAgeing):
    """Leaves of 198 soybean cultivars at growth stage R6 (Yu et al., 2021)."""

    name: ClassVar[str] = "soyageing_r6"
    title: ClassVar[str] = "SoyAgeing-R6"
    folder: ClassVar[str] = "SoyAgeing/SoyAgeing-R6/R6"


@dataclass(kw_only=True)
class Cotton80(UltraFgvc):
    """Leaves of 80 cotton cultivars (Yu et al., 2021)."""

    name: ClassVar[str] = "cotton80"
    title: ClassVar[str] = "Cotton80"
    folder: ClassVar[str] = "Cotton80/COTTON"
    images: ClassVar[int] = 240
    classes: ClassVar[int] = 80
    test_images: ClassVar[int] = 240


@dataclass(kw_only=True)
class SoyGene(UltraFgvc):
    """Leaves of 1,110 soybean cultivars (Yu et al., 2021)."""

    name: ClassVar[str] = "soygene"
    title: ClassVar[str] = "SoyGene"
    folder: ClassVar[str] = "SoyGene/soybeangene"
    images: ClassVar[int] = 12763
    classes: ClassVar[int] = 1110
    test_images: ClassVar[int] = 11143
