"""Running a recipe and reporting on it, for Python and for the command line."""

import logging
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import InputError, Problem
from harness.execution.options import Options, with_options
from harness.recipe import Recipe
from harness.recipe.draft import Overrides
from harness.recipe.loading import RecipeSource
from harness.store.imports import open_recipe, with_imports
from harness.store.results import Result
from harness.store.store import Store
from harness.utils.console import reporting_to_terminal
from harness.utils.files import DEFAULT_STORE
from harness.utils.text import count

if TYPE_CHECKING:
    from pandas import DataFrame

    from harness.reporting.report import Report

log = logging.getLogger(__name__)


@with_options()
def run(
    recipe: RecipeSource,
    overrides: Overrides = (),
    *,
    store: str | Path = DEFAULT_STORE,
    out: str | Path | None = None,
    tag: str | None = None,
    wait: bool = True,
    repair: bool = False,
    **options: Any,
) -> "DataFrame":
    """Train what is missing, write the report, and return the rows of its results.csv.

    Args:
        recipe: A file, the name of a shipped recipe, or a recipe as a dict.
        overrides: Such as `["train.epochs=5"]` or `{"train.epochs": 5}`.
        wait: Whether to stay until Slurm's jobs end. If not, their rows are `pending`.
        store and the other keywords: As the options of `bia run`.

    Raises:
        InputError: For bad input, before any training. A run that fails shows in the `status` column.
    """
    from harness.reporting.frame import results_frame

    opened = Store(store)
    loaded = open_recipe(recipe, overrides, opened).tagged(tag)
    launch, folder = Options(wait=wait, **options), report_folder(loaded, out)
    with reporting_to_terminal():
        train(loaded, opened, launch, repair)
    return results_frame(report(loaded, opened, folder)[0])


def train(recipe: Recipe, store: Store, options: Options, repair: bool = False) -> None:
    from harness.execution.launching import launching
    from harness.planning.plan import recipe_warnings
    from harness.reporting.added_seeds import with_added_seeds

    with launching(store, options) as launcher:
        for warning in recipe_warnings(with_imports(recipe, store)):
            log.warning("%s", warning)
        launcher.train(recipe, repair=repair)
        whole = with_added_seeds(recipe, store)
        if added := {run.seed for run in whole.runs} - {run.seed for run in recipe.runs}:
            log.info("The spread of the first seeds adds %s to each cell.", count(len(added), "seed"))
            launcher.train(whole, repair=repair)


def report(recipe: Recipe, store: Store, folder: Path) -> "tuple[list[Result], Report]":
    from harness.reporting.publishing import publish
    from harness.tracking.feeding import set_aside_deleted_imports

    set_aside_deleted_imports(recipe, store)
    return publish(recipe, store, folder)


def report_folder(recipe: Recipe, out: str | Path | None) -> Path:
    """Checked now, and not after days of training. A recipe's name never leads out of reports/."""
    safe_name = re.sub(r'[\\/:*?"<>|\x00-\x1f]+', "-", recipe.name).strip(". -")[:80] or "recipe"
    folder = Path("reports", safe_name) if out is None else Path(out).expanduser()
    existing = next(place for place in (folder.absolute(), *folder.absolute().parents) if place.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(Problem(f"cannot write the report in {existing}", "Give --out a folder that can be written."))
    return folder
