import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy.io import loadmat

from harness.data.class_lists import class_list, semantic_shift_order
from harness.data.images import ImageFiles
from harness.data.locating import find, holds, not_found
from harness.data.pool import Pool
from harness.data.readers.benchmark import Benchmark, Copy, by_file_name
from harness.data.split import labelled_positions
from harness.data.text_tables import raise_first, read_table
from harness.errors import InputError, Problem

_FILE_NAME = r"\d{5}\.jpg"
_FIRST_DRAWN = ["04639.jpg", "01420.jpg", "07378.jpg", "04920.jpg", "00298.jpg"]


@dataclass(kw_only=True)
class Cars(Benchmark):
    """Stanford Cars (Krause et al., 2013), with the Semantic Shift Benchmark's known classes.

    The reference order is that of the file names, across class folders. Classes keep their makers' numbers,
    which do not follow the alphabet.
    """

    name: ClassVar[str] = "cars"
    title: ClassVar[str] = "Stanford Cars"
    images: ClassVar[int] = 8144
    classes: ClassVar[int] = 196
    labelled: ClassVar[int] = 2000
    test_images: ClassVar[int] = 8041
    source: ClassVar[str] = "Kaggle, as jutrera/stanford-car-dataset-by-classes-folder (the official address is dead)"

    def class_order(self) -> list[int]:
        return semantic_shift_order(self.name)

    def differences(self, pool: Pool) -> tuple[str, ...]:
        """Renamed files and renumbered classes can leave every count right, so the draw itself is checked too."""
        if caveats := super().differences(pool):
            return caveats
        known = np.flatnonzero(pool.labels < self.known_classes)
        drawn = known[labelled_positions(len(known), 0.5, seed=0)[: len(_FIRST_DRAWN)]]
        if pool.caveats or [Path(pool.images.name(index)).name for index in drawn] == _FIRST_DRAWN:
            return ()
        return (self.caveat("labels other images than the reference, so its files or classes were renumbered"),)

    def read_part(self, root: Path, test: bool) -> Copy:
        part = "test" if test else "train"
        places = [f"cars_{part}", f"stanford_cars/cars_{part}", f"car_data/car_data/{part}", f"car_data/{part}", part]
        folder = find(root, places, holds(_FILE_NAME, depth=3))
        if folder and (copy := _from_numbered_files(root, folder, part)):
            return copy
        if archive := find(root, ["car_ims/car_ims", "car_ims"], holds(r"\d{6}\.jpg")):
            return self._from_single_archive(root, archive, test)
        if folder is None:
            raise not_found(root, f"cars_{part}/, car_data/ or car_ims/ with images")
        fix = (
            f"Put {_annotations(part)} or anno_{part}.csv beside it. cars_annos.mat names other files and cannot serve."
        )
        raise InputError(Problem(f"{folder} has images but nothing gives their classes", fix, "dataset.root"))

    def _from_single_archive(self, root: Path, folder: Path, test: bool) -> Copy:
        if (path := _beside(root, folder, "cars_annos.mat")) is None:
            raise not_found(root, "cars_annos.mat for car_ims/")
        with _matlab(path) as content:
            rows = [row for row in np.atleast_1d(content["annotations"]) if bool(row["test"]) == test]
            files = [Path(str(row["relative_im_path"])).name for row in rows]
            labels = np.array([int(row["class"]) - 1 for row in rows])
            names = [str(name) for name in content["class_names"]]
        caveat = self.caveat("is the single archive car_ims, whose images are in another order")
        return Copy(ImageFiles(folder, files), labels, names, (caveat,), (folder, path))


def _annotations(part: str) -> str:
    """The devkit's own file for the test split has no labels."""
    return "cars_train_annos.mat" if part == "train" else "cars_test_annos_withlabels.mat"


def _from_numbered_files(root: Path, folder: Path, part: str) -> Copy | None:
    """None if there are neither annotations nor class folders."""
    paths, names = by_file_name(folder), _class_names(root, folder)
    if source := _beside(root, folder, _annotations(part)):
        with _matlab(source) as content:
            labels = {str(row["fname"]): int(row["class"]) - 1 for row in np.atleast_1d(content["annotations"])}
    elif source := _beside(root, folder, f"anno_{part}.csv"):
        rows = [row for row in read_table(source) if any(cell.endswith(".jpg") for cell in row.cells)]
        labels = {row.cells[0]: row.number(5, len(names)) for row in rows}
    elif len({Path(path).parent for path in paths.values()}) > 1:
        labels = _labels_from_folders(folder, paths, names)
    else:
        return None
    files = sorted(labels)
    images = ImageFiles(folder, [paths.get(file, file) for file in files])
    return Copy(images, np.array([labels[file] for file in files]), names, found=(folder, *filter(None, [source])))


def _labels_from_folders(folder: Path, paths: dict[str, str], names: list[str]) -> dict[str, int]:
    """Copies write the slash of "Ram C/V" as a dash, an underscore, nothing, or a folder within a folder."""

    def letters(name: str) -> str:
        return re.sub("[^a-z0-9]", "", name.lower())

    numbers = {letters(name): number for number, name in enumerate(names)}
    by_folder = {}
    for parent in sorted({Path(path).parent for path in paths.values()}):
        by_folder[parent] = numbers.get(letters(parent.name), numbers.get(letters("".join(parent.parts[-2:])), -1))
    fix = "Put names.csv or anno_train.csv beside the images."
    unknown = [folder / parent for parent, number in by_folder.items() if number < 0]
    raise_first([Problem(f"{path} is not named after a class of Stanford Cars", fix) for path in unknown])
    return {file: by_folder[Path(path).parent] for file, path in paths.items()}


def _class_names(root: Path, folder: Path) -> list[str]:
    if path := _beside(root, folder, "cars_meta.mat"):
        with _matlab(path) as content:
            return [str(name) for name in content["class_names"]]
    if path := _beside(None, folder, "names.csv"):  # too common a name to look for farther away
        names = [max(row.cells, key=len) for row in read_table(path)]
        # A header is told from a class by its lack of a model year.
        has_header = len(names) > 1 and not re.search(r"\d{4}$", names[0]) and re.search(r"\d{4}$", names[1])
        return names[1:] if has_header or len(names) == Cars.classes + 1 else names
    return list(class_list("cars"))


def _beside(root: Path | None, folder: Path, name: str) -> Path | None:
    """An annotation file of the copy that `folder` belongs to, past any doubled folders; or else one near `root`."""
    places = [name, f"devkit/{name}", f"car_devkit/devkit/{name}"]
    top = folder.parent
    while top.name in ("car_data", folder.name):
        top = top.parent
    nearby = (base / place for base in (folder.parent, top) for place in places)
    return next((path for path in nearby if path.is_file()), None) or (root and find(root, places))


@contextmanager
def _matlab(path: Path) -> Iterator[dict[str, Any]]:
    try:
        yield loadmat(path, squeeze_me=True)
    except Exception as error:  # SciPy raises many kinds for a damaged file
        raise InputError(Problem(f"cannot read {path} as Stanford Cars annotations: {error!r}")) from None
