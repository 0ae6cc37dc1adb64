import logging
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.images import ImageFiles
from harness.data.listing import entries, image_files, is_image, subfolders
from harness.data.pool import Pool
from harness.data.readers.base import TEST_NAMES, Reader
from harness.errors import InputError, Problem

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Folder(Reader):
    """Your own images, one folder to a class, in `root` or in `root/train` beside `root/test`."""

    name: ClassVar[str] = "folder"
    title: ClassVar[str] = "Folder"

    def read(self, root: Path) -> Pool:
        return training_folders(root)

    def read_test(self, root: Path) -> Pool | None:
        splits = _splits(root)
        return next((_class_folders(splits[name]) for name in TEST_NAMES if name in splits), None)


def training_folders(root: Path, without: Path | None = None) -> Pool:
    return _class_folders(_splits(root).get("train", root), without)


def _splits(root: Path) -> dict[str, Path]:
    """Empty unless the folders are splits: CIFAR-100 has a class called train."""
    folders = {folder.name.lower(): folder for folder in subfolders(root)}
    inside = entries(folders["train"]) if "train" in folders else []
    has_classes = any(path.is_dir() for path in inside) and not any(map(is_image, inside))
    return folders if has_classes else {}


def _class_folders(root: Path, without: Path | None = None) -> Pool:
    by_class = {folder.name: image_files(folder) for folder in subfolders(root) if folder.resolve() != without}
    if empty := [name for name, files in by_class.items() if not files]:
        log.warning("Passing over folders with no images in %s: %s", root, ", ".join(empty))
    by_class = {name: files for name, files in by_class.items() if files}
    if len(by_class) < 2:
        fix = "It needs a folder of images for each class."
        if by_class and subfolders(inner := root / next(iter(by_class))):
            fix = f"Did you mean {inner}?"
        raise InputError(Problem(f"{root} has {len(by_class)} class folders with images", fix, "dataset.root"))
    paths = [file.relative_to(root).as_posix() for files in by_class.values() for file in files]
    labels = np.repeat(np.arange(len(by_class)), [len(files) for files in by_class.values()])
    return Pool(ImageFiles(root, paths, upright=True), labels, list(by_class))
