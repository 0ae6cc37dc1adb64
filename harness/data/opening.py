"""Opening the data that a run's settings name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.data.doubts import doubts
from harness.data.images import ImageFiles
from harness.data.plugin_reader import PluginReader
from harness.data.pool import Pool
from harness.data.split import Split, make_split, split_as_labelled
from harness.data.warning import warn_once
from harness.errors import InputError, Problem
from harness.recipe import Run

# These take the classes' names from one's own folders or table, without reading any image.
LISTED_READERS = ("folder", "csv", "partly_labelled")


def read_pool(run: Run, as_first_released: bool = False) -> Pool:
    with _reader(run, as_first_released) as reader:
        return reader.read(_root(run))


def listed_classes(run: Run) -> list[str]:
    """The run has one of the `LISTED_READERS`."""
    with _reader(run) as reader:
        return (reader.read if run.reader.facts["has_truth"] else reader.labelled)(_root(run)).class_names


def read_test_pool(run: Run, training: Pool | None = None) -> Pool | None:
    """Its deep images are scaled like those of `training`, which is read here if it is not given."""
    with _reader(run) as reader:
        pool = reader.read_test(_root(run))
    if pool and isinstance(pool.images, ImageFiles) and is_own_data(run):
        like = (training or read_pool(run)).images
        return replace(pool, images=replace(pool.images, scaled_like=like)) if isinstance(like, ImageFiles) else pool
    return pool


def is_own_data(run: Run) -> bool:
    """Published data sets are what they are, so a run does not warn of their flaws."""
    return "dataset" in run.plugins or not run.reader.facts["images"]


def open_split(run: Run, pool: Pool) -> Split:
    """`pool` is the run's. The test split is read only if its task is scored on it."""
    split = split_of(run, pool)
    for doubt in doubts(run, split, split.test.images if split.test else None) if is_own_data(run) else ():
        warn_once(f"In {run.dataset.root or run.reader.portable_name}: {doubt}")
    return split


def split_of(run: Run, pool: Pool) -> Split:
    """The same, with no warnings."""
    if not run.reader.facts["has_truth"]:
        return split_as_labelled(pool)
    reads_test = run.dataset.is_scored_on_test and not run.dataset.test_fraction
    return make_split(pool, run.dataset, run.split_seed, read_test_pool(run, pool) if reads_test else None)


@contextmanager
def _reader(run: Run, as_first_released: bool = False) -> Iterator[Any]:
    try:
        arguments = run.arguments("dataset")
        plugin = run.plugins.get("dataset")
        yield PluginReader(plugin, arguments, as_first_released) if plugin else run.reader.build(arguments)
    except OSError as error:
        raise InputError(
            Problem(f"cannot read the {run.reader.portable_name} data: {error}", key="dataset.root")
        ) from None


def _root(run: Run) -> Path:
    name, root = run.reader.portable_name, run.dataset.root
    if not run.reader.facts["needs_root"]:
        return Path()
    if root is None:
        fix = f"Set dataset.root, or set BIA_DATA to the folder that holds {name}/."
        raise InputError(Problem(f"nothing says where the {name} data lies", fix, "dataset.root"))
    if not Path(root).exists() and not run.reader.facts["looks_in_parent"]:
        fix = "A relative path starts at the recipe's folder."
        raise InputError(Problem(f"the {name} data is not there: {root} does not exist", fix, "dataset.root"))
    return Path(root)
