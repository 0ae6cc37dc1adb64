"""What the readers of published data sets share: the class order, and noticing a copy that is not the usual one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from harness.data.images import ImageFiles
from harness.data.listing import image_files
from harness.data.pool import Pool
from harness.data.readers.base import Reader
from harness.errors import InputError, Problem
from harness.recipe.presets import dataset_preset


@dataclass(frozen=True, eq=False)
class Copy(Pool):
    """A pool, with the files and folders that it was read from, and the `columns` that were read of a table."""

    found: tuple[Path, ...] = ()
    columns: str = ""


@dataclass(kw_only=True)
class Benchmark(Reader):
    """A published data set, whose sizes and split are fixed."""

    name: ClassVar[str]
    title: ClassVar[str]
    looks_in_parent: ClassVar[bool] = True
    # Under GCD, where the count is known.
    labelled: ClassVar[int | None] = None
    test_images: ClassVar[int]
    # Where people get it; and, if it may be fetched, each file's address, MD5 and the name that it has once unpacked.
    source: ClassVar[str] = ""
    downloads: ClassVar[tuple[tuple[str, str, str], ...]] = ()

    def read_part(self, root: Path, test: bool) -> Copy:
        """The training or the test images in the reference order, with the classes as the makers number them."""
        raise NotImplementedError

    def class_order(self) -> Sequence[int]:
        """The makers' class indices in training order, known classes first."""
        return range(self.classes or 0)

    def read(self, root: Path) -> Copy:
        pool = self._in_training_order(root, test=False)
        return replace(pool, caveats=pool.caveats + self.differences(pool))

    def read_test(self, root: Path) -> Copy:
        pool = self._in_training_order(root, test=True)
        images = pool.images
        if isinstance(images, ImageFiles) and not any((images.root / path).exists() for path in images.paths):
            message = f"none of the {len(images):,} test images of {self.title} is in {images.root}"
            fix = (
                "A run that is scored on the test split needs them, unless dataset.test_fraction holds out training "
                "images instead, and so does method.selection: authors."
            )
            with self.saying_where_to_get_it():
                raise InputError(Problem(message, fix, "dataset.root"))
        if (found := len(pool.labels)) == self.test_images:
            return pool
        return replace(
            pool, caveats=(*pool.caveats, self.caveat(f"has {found:,} test images, not {self.test_images:,}"))
        )

    def labelled_under(self, task: str) -> int | None:
        return self.labelled if task == "gcd" else None

    @property
    def known_classes(self) -> int:
        return dataset_preset(self.name)["dataset.known_classes"]

    def differences(self, pool: Pool) -> tuple[str, ...]:
        """Caveats from the counts. The labelled draw depends on them, so one image more or less changes it."""
        counts = {
            "images": (len(pool.labels), self.images),
            "classes": (len(np.unique(pool.labels)), self.classes),
            "labelled images": (int((pool.labels < self.known_classes).sum()) // 2, self.labelled),
        }
        wrong = [
            f"{found:,} {what}, not {usual:,}" for what, (found, usual) in counts.items() if usual and found != usual
        ]
        return (self.caveat(f"gives {'; '.join(wrong)}"),) if wrong else ()

    def caveat(self, reason: str) -> str:
        return f"Not the reference split: this copy of {self.title} {reason}."

    @contextmanager
    def saying_where_to_get_it(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            *others, last = error.problems
            hint = f"{self.title} comes from {self.source}."
            hint += f" To fetch it: bia data download {self.name}" if self.downloads else ""
            fix = f"{last.fix.removesuffix(hint).strip()} {hint}".strip()
            raise InputError(*others, replace(last, fix=fix)) from None

    def _in_training_order(self, root: Path, test: bool) -> Copy:
        with self.saying_where_to_get_it():
            copy = self.read_part(root, test)
            count = len(copy.class_names)
            if not len(copy.labels):
                raise InputError(Problem(f"{copy.found[0]} has no {'test' if test else 'training'} images"))
            if not 0 <= copy.labels.min() <= copy.labels.max() < count:
                raise InputError(Problem(f"{copy.found[0]} has labels outside its {count} classes"))
            if len(set(copy.class_names)) < count:
                raise InputError(Problem(f"two classes in {copy.found[-1]} have the same name"))
        usual = [index for index in self.class_order() if index < count]
        order = [*usual, *range(len(usual), count)]
        labels, names = np.argsort(order)[copy.labels], [copy.class_names[index] for index in order]
        return replace(copy, labels=labels, class_names=names, makers_order=copy.class_names)


def from_class_folders(folder: Path, names: list[str], caveats: tuple[str, ...] = ()) -> Copy:
    """By class and then by file name. A class may have no folder."""
    files = [image_files(folder / name) if (folder / name).is_dir() else [] for name in names]
    paths = [file.relative_to(folder).as_posix() for members in files for file in members]
    labels = np.repeat(np.arange(len(names)), [len(members) for members in files])
    return Copy(ImageFiles(folder, paths), labels, names, caveats, (folder,))


def by_file_name(folder: Path) -> dict[str, str]:
    """Each image's path under `folder`, in order of file name, for the sets in which a name says which image it is."""
    paths: dict[str, str] = {}
    for file in sorted(image_files(folder), key=lambda file: file.name):
        path = file.relative_to(folder).as_posix()
        if paths.setdefault(file.name, path) != path:
            message = f"{folder} has {file.name} twice: {paths[file.name]} and {path}"
            raise InputError(Problem(message, "Remove one of them.", "dataset.root"))
    return paths
