"""A recipe's split as a table, with the names by which other code refers to the images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.data.images import ImageFiles, Images, PackedImages
from harness.data.opening import open_split, read_pool
from harness.data.split import UNLABELLED, Split, with_label_noise
from harness.errors import InputError, Problem
from harness.recipe import Recipe, Run
from harness.reporting.formats.spreadsheet import to_csv
from harness.utils.files import replacing
from harness.utils.text import count

COLUMNS = ("name", "path", "split", "labelled", "label", "class")


@dataclass(frozen=True, eq=False)
class NamedSplit:
    """Its rows are the training images, in an order that says nothing of class, and then any test images."""

    run: Run
    split: Split

    @classmethod
    def of(cls, run: Run) -> "NamedSplit":
        return cls(run, open_split(run, read_pool(run)))

    @cached_property
    def _test_order(self) -> np.ndarray:
        """A reader lists its images class by class, which would give their labels away."""
        return np.argsort(self.split.test.images.digests(), kind="stable") if self.split.test else np.arange(0)

    @cached_property
    def names(self) -> list[str]:
        """Both splits may count their rows from 0, or have one layout of folders. Test names then begin `test/`."""
        training, test = self.split.training.images, self.split.test
        names = [*map(training.name, range(len(training)))]
        test_names = [*map(test.images.name, self._test_order)] if test else []
        prefix = "" if set(names).isdisjoint(test_names) else "test/"
        return names + [prefix + name for name in test_names]

    @cached_property
    def paths(self) -> list[str]:
        test = _paths(self.split.test.images) if self.split.test else []
        return _paths(self.split.training.images) + [test[at] for at in self._test_order]

    @cached_property
    def labels(self) -> np.ndarray:
        """What training is told of each row: with the run's label noise, and −1 where the label is hidden."""
        training, run = self.split.training, self.run
        told = with_label_noise(training.labels, training.known_classes, run.dataset.label_noise, run.seed)
        return np.concatenate([told, np.full(len(self._test_order), UNLABELLED)])

    @property
    def is_test(self) -> np.ndarray:
        return np.arange(len(self.labels)) >= len(self.split.truth)

    def parts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The training images' rows and the test images', each in the split's own order."""
        return rows[~self.is_test], rows[self.is_test][self._test_order.argsort()]

    def summary(self) -> dict[str, Any]:
        """As a trained run records it."""
        return self.split.summary() | ({"test_fingerprint": self.split.test.fingerprint} if self.split.test else {})

    def csv(self) -> bytes:
        labels, classes = self.labels, self.split.class_names
        values = (
            *(self.names, self.paths, np.where(self.is_test, "test", "train").tolist()),
            *((labels != UNLABELLED).astype(int).tolist(), labels.tolist()),
            ["" if label == UNLABELLED else classes[label] for label in labels],
        )
        frame = pd.DataFrame(dict(zip(COLUMNS, values, strict=True)), dtype=object)
        return to_csv(frame).encode(errors="surrogateescape")

    def __str__(self) -> str:
        training, tested = self.split.training, self.is_test.sum()
        images = f"{count(len(training.labels), 'training image')}, {(training.labels != UNLABELLED).sum():,} labelled"
        images += f", and {count(tested, 'test image')}" * bool(tested)
        return f"{images}. Known classes: {training.known_classes:,} of {training.classes or 'an unknown number'}."


def _paths(images: Images) -> list[str]:
    if isinstance(images, ImageFiles) and not isinstance(images, PackedImages):
        return [str(images.root / path) for path in images.paths]
    return [""] * len(images)


def one_run(runs: list[Run], *sections: str) -> Run:
    """The first, provided that they all agree in these sections and in what their seeds vary."""
    keys = dict.fromkeys(key for run in runs for key in run.settings if key.partition(".")[0] in (*sections, "vary"))
    values = {key: dict.fromkeys(str(run.settings.get(key)) for run in runs) for key in keys}
    if not (varied := [key for key in keys if len(values[key]) > 1]):
        return runs[0]
    key = next((key for key in varied if key.endswith(".name")), varied[0])
    fix = f"Say which is meant, as in {key}={runs[0].settings.get(key)}."
    raise InputError(Problem(f"has several values in the recipe: {', '.join(values[key]):.300}", fix, key))


def split_for(recipe: Recipe, seed: int | None) -> NamedSplit:
    run = one_run(recipe.runs, "dataset")
    varies = "split" in run.settings["vary"] or run.dataset.label_noise
    if seed is None and varies and len({run.seed for run in recipe.runs}) > 1:
        raise InputError(Problem("is missing, and each seed of this recipe has other labels", "Give one.", "--seed"))
    return NamedSplit.of(run if seed is None else run.seeded(seed))


def write_split(path: Path, content: bytes) -> None:
    """It replaces an earlier split, and no other file."""
    try:
        if path.exists() and path.read_bytes().splitlines()[:1] not in ([], content.splitlines()[:1]):
            raise InputError(Problem(f"{path} is already there, and is not a split", "Name a new file.", "--out"))
        with replacing(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise InputError(Problem(f"cannot write {path}: {error.strerror}", key="--out")) from None
