"""Opening the data that a run's settings name."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.data.plugin_reader import PluginReader
from harness.data.pool import Pool
from harness.data.split import Split, make_split, split_as_labelled
from harness.errors import InputError, Problem
from harness.recipe import Run


def read_pool(run: Run) -> Pool:
    with _reader(run) as reader:
        return reader.read(_root(run))


def read_test_pool(run: Run) -> Pool | None:
    with _reader(run) as reader:
        return reader.read_test(_root(run))


def open_split(run: Run, pool: Pool) -> Split:
    """`pool` is the run's. The test split is read only if its task is scored on it."""
    if not run.reader.facts["has_truth"]:
        return split_as_labelled(pool)
    reads_test = run.dataset.task != "gcd" and not run.dataset.test_fraction
    return make_split(pool, run.dataset, run.split_seed, read_test_pool(run) if reads_test else None)


@contextmanager
def _reader(run: Run) -> Iterator[Any]:
    try:
        arguments = run.arguments("dataset")
        plugin = run.plugins.get("dataset")
        yield PluginReader(plugin, arguments) if plugin else run.reader.build(arguments)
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
