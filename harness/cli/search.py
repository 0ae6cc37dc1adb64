"""`bia search`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from harness.cli.options import Out, Overrides, RecipeArgument, StoreOption, with_flags
from harness.cli.resumable import resumable
from harness.errors import InputError, Origin, Problem
from harness.execution.options import Options
from harness.utils.console import output, say
from harness.utils.files import DEFAULT_STORE

if TYPE_CHECKING:
    from harness.recipe import Recipe
    from harness.search.study import Study
    from harness.store.store import Store

app = typer.Typer()


@app.command()
@with_flags()
def search(
    recipe: RecipeArgument,
    overrides: Overrides = None,
    store: StoreOption = DEFAULT_STORE,
    out: Out = None,
    **flags: Any,
) -> None:
    """Tune each cell with the same budget, write best.yaml, and confirm the winners with fresh seeds."""
    from harness import api
    from harness.store.imports import open_recipe
    from harness.store.store import Store

    opened = Store(store)
    loaded = open_recipe(recipe, overrides, opened)
    if not loaded.search:
        fix = "Add one, such as search: {trials: 24, space: {train.lr: [0.01, 0.1]}}."
        raise InputError(Problem("has no search section", fix, origin=Origin(recipe)))
    if loaded.search.obstacles:
        raise InputError(*loaded.search.obstacles)
    folder, options = api.report_folder(loaded, out), Options(**flags)
    # Only now, so that a mistake in the recipe is reported without waiting for torch.
    from harness.search.rounds import CutOffError
    from harness.search.searching import run_search

    try:
        with resumable():
            studies = run_search(loaded, opened, options, folder)
    except CutOffError as error:
        say(f"error: {error}. The same command resumes the search.", "red")
        raise typer.Exit(1) from None
    if not _report(loaded, studies, opened, folder):
        say("Some runs did not finish; `bia status` says why.", "red")
        raise typer.Exit(1)


def report_search(recipe: "Recipe", store: "Store", folder: Path) -> bool:
    """For `bia report`. False, with nothing written, if the store has no trial of this search."""
    from harness.search.opening import find_recorded, studies_in

    if not recipe.search or recipe.search.obstacles or recipe.tag:
        return False
    studies = studies_in(store, recipe)
    find_recorded(studies, store)
    if not any(study.trials for study in studies):
        return False
    _report(recipe, studies, store, folder)
    return True


def _report(recipe: "Recipe", studies: "list[Study]", store: "Store", folder: Path) -> bool:
    from harness.cli.summary import print_summary
    from harness.search.report import publish_search

    published = publish_search(recipe, studies, store, folder)
    print_summary(published.report)
    if published.best:
        output.print(f"Winners: {published.best}", soft_wrap=True)
    return published.is_complete
