import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.images import ImageFiles
from harness.data.listing import entries, files_under, image_files, is_image, subfolders, warn_of_other_files
from harness.data.pool import Pool
from harness.data.readers.base import Reader
from harness.data.split_names import is_test, is_to_predict, other_words, split_in, tests_in_order
from harness.data.warning import first_few, warn_once
from harness.errors import InputError, Problem


@dataclass(kw_only=True)
class Folder(Reader):
    """Your own images, one folder to a class, in `root` or in `root/train` beside `root/test`."""

    name: ClassVar[str] = "folder"
    title: ClassVar[str] = "Folder"

    def read(self, root: Path) -> Pool:
        return training_folders(root)

    def read_test(self, root: Path) -> Pool | None:
        """A test folder with no class folders, as a competition has, cannot be scored on."""
        tests = tests_in_order(subfolders(root), lambda folder: folder.name) if _training_split(root) else []
        return next((_class_folders(_unwrapped(folder)) for folder in tests if _has_classes(folder)), None)


def training_folders(root: Path, without: Path | None = None) -> Pool:
    if (training := _training_split(root, without)) is None:
        return _class_folders(root, without)
    others = [folder for folder in subfolders(root) if folder != training and folder.resolve() != without]
    if unused := [folder.name for folder in others if not is_test(folder.name) and image_files(folder)]:
        warn_once(f"The classes are the folders in {training}. Passing over the images beside it: {first_few(unused)}")
    return _class_folders(_unwrapped(training), without)


def _training_split(root: Path, without: Path | None = None) -> Path | None:
    """A name alone does not make a split: CIFAR-100 has a class called train."""
    folders = subfolders(root)
    found = []
    for folder in (folder for folder in folders if split_in(folder.name) == "train" and folder.resolve() != without):
        if folder.name.lower() == "train" and subfolders(folder) and not _loose_images(folder):
            return folder
        if _has_classes(folder) and _is_a_split(folder, [other for other in folders if other != folder], without):
            found.append(folder)
    if len(found) > 1:
        message = f"{root} holds several training splits: {', '.join(folder.name for folder in found)}"
        raise InputError(Problem(message, "Name the one that you mean.", "dataset.root"))
    return next(iter(found), None)


def _is_a_split(training: Path, beside: list[Path], without: Path | None) -> bool:
    """This folder is named for training, and holds folders. So may a class such as `steam train`."""
    words = other_words(training.name)
    is_plain = not words and len(_loose_images(training)) < len(subfolders(training))
    is_wrapped = [inner.name for inner in subfolders(training)] == [training.name]
    tests = [other for other in beside if is_test(other.name)]
    has_test = any(other_words(test.name) in (words, []) or _has_classes(test) for test in tests)
    others = [other for other in beside if other.resolve() != without and not is_to_predict(other.name)]
    return is_plain or is_wrapped or has_test or not others


def _unwrapped(split: Path) -> Path:
    """Archives often unpack as seg_train/seg_train/."""
    inner = subfolders(split)
    return _unwrapped(inner[0]) if len(inner) == 1 and subfolders(inner[0]) and not inner[0].is_symlink() else split


def _has_classes(split: Path) -> bool:
    return len(subfolders(_unwrapped(split))) > 1


def _loose_images(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if is_image(path)]


def _class_folders(root: Path, without: Path | None = None) -> Pool:
    files = {folder.name: files_under(folder) for folder in subfolders(root) if folder.resolve() != without}
    images = {name: [*filter(is_image, members)] for name, members in files.items()}
    by_class = {name: members for name, members in images.items() if members}
    _refuse_what_are_no_classes(root, list(by_class))
    if empty := [name for name in files if name not in by_class]:
        warn_once(f"Passing over folders with no images in {root}: {', '.join(empty)}")
    warn_of_other_files(root, [file for name in by_class for file in sorted({*files[name]} - {*images[name]})])
    if loose := [path.name for path in _loose_images(root)]:
        warn_once(f"Passing over images in {root} that are in no class folder: {first_few(loose)}")
    _warn_of_classes_further_down(root, list(by_class))
    paths = [file.relative_to(root).as_posix() for members in by_class.values() for file in members]
    labels = np.repeat(np.arange(len(by_class)), [len(members) for members in by_class.values()])
    return Pool(ImageFiles(root, paths, upright=True), labels, list(by_class))


def _refuse_what_are_no_classes(root: Path, names: list[str]) -> None:
    if len(names) < 2:
        fix = "It needs a folder of images for each class."
        if names and subfolders(inner := root / names[0]):
            fix = f"Did you mean {inner}?"
        raise InputError(Problem(f"{root} has {len(names)} class folders with images", fix, "dataset.root"))
    splits = [name for name in names if split_in(name)]
    tests, others = [*filter(is_test, splits)], [name for name in names if name not in splits]
    trainings = [name for name in splits if name not in tests]
    is_paired = any(other_words(test) == other_words(training) for test in tests for training in trainings)
    if is_paired and all(map(is_to_predict, others)):
        message = f"the folders {', '.join(splits)} in {root} are splits, not classes, and hold no class folders"
        fix = "If a table gives the classes, read it with the data set csv. If these are classes, rename them."
        raise InputError(Problem(message, fix, "dataset.root"))
    doubted = [name for name in trainings if split_in(re.split(r"[\W_]", name)[-1]) and _has_classes(root / name)]
    if tests and trainings and len(others) <= is_paired:
        doubted = splits
    if doubted:
        warn_once(f"In {root}, these are read as classes, though they are named like splits: {', '.join(doubted)}")


def _warn_of_classes_further_down(root: Path, names: list[str]) -> None:
    """Splits under names that are not known here still show by holding the same folders."""
    inner = Counter(folder.name for name in names for folder in subfolders(_unwrapped(root / name)))
    if len(shared := [name for name, times in inner.items() if times > max(len(names) / 2, 1)]) > 1:
        warn_once(
            f"The classes are {first_few(names)}, and they hold the same folders: {first_few(shared)}. "
            f"If those are the classes, name one folder as the root, such as {_unwrapped(root / names[0])}."
        )
