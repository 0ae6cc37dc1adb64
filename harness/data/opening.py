"""Opening the data that a run's settings name."""

from pathlib import Path

from harness.data.pool import Pool
from harness.errors import InputError, Problem
from harness.recipe import Run


def read_pool(run: Run) -> Pool:
    try:
        return run.reader.load()(**run.arguments("dataset")).read(_root(run))
    except OSError as error:
        raise InputError(Problem(f"cannot read the {run.reader.name} data: {error}", key="dataset.root")) from None


def read_test_pool(run: Run) -> Pool:
    pool = run.reader.load()(**run.arguments("dataset")).read_test(_root(run))
    if pool is None:
        message = f"the authors' rule for {run.method.name} reads a test split, and this data has none"
        raise InputError(Problem(message, "Use selection: last, or data with a test split.", "method.selection"))
    return pool


def _root(run: Run) -> Path:
    name, root = run.reader.name, run.dataset.root
    if not run.reader.facts["needs_root"]:
        return Path()
    if root is None:
        fix = f"Set dataset.root, or set BIA_DATA to the folder that holds {name}/."
        raise InputError(Problem(f"nothing says where the {name} data lies", fix, "dataset.root"))
    if not Path(root).exists() and not run.reader.facts["looks_in_parent"]:
        fix = "A relative path starts at the recipe's folder."
        raise InputError(Problem(f"the {name} data is not there: {root} does not exist", fix, "dataset.root"))
    return Path(root)
