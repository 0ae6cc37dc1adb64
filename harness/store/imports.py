"""Finding the results that have been imported into a recipe."""

from dataclasses import replace

from harness.recipe import Recipe, Run, load_recipe
from harness.recipe.draft import Overrides
from harness.recipe.loading import RecipeSource
from harness.store.record import Record
from harness.store.store import Store


def imported_records(recipe: str, store: Store) -> list[Record]:
    return [one for one in store.records() if one.description.get("imported", {}).get("recipe") == recipe]


def imported_names(recipe: str, store: Store) -> list[str]:
    return sorted({record.description["settings"]["method.name"] for record in imported_records(recipe, store)})


def open_recipe(source: RecipeSource, overrides: Overrides | None, store: Store) -> Recipe:
    """Its report may name the methods that have been imported into this store."""
    return load_recipe(source, overrides or (), imported=lambda recipe: imported_names(recipe, store))


def imported_runs(recipe: Recipe, name: str) -> list[Run]:
    """Those that results of this name could be: one for each seed, data set, backbone and way of scoring."""
    runs = (run.as_imported(name, recipe.name) for run in recipe.runs)
    return list({(run.cell, run.seed): run for run in runs}.values())


def with_imports(recipe: Recipe, store: Store) -> Recipe:
    """The recipe to report on. It is never the one to train."""
    runs = [run for name in imported_names(recipe.name, store) for run in imported_runs(recipe, name)]
    found = [run for run, record in zip(runs, store.match(runs), strict=True) if record] if runs else []
    cells = {run.cell: place for place, run in reversed([*enumerate(found)])}
    return replace(recipe, runs=recipe.runs + sorted(found, key=lambda run: cells[run.cell]))
