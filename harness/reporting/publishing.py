"""From a store to a recipe's report."""

from collections.abc import Sequence
from pathlib import Path

from harness.recipe import Recipe
from harness.reporting.report import Report, write_report
from harness.reporting.section import Section
from harness.store.results import Result, read_results
from harness.store.store import Store


def publish(
    recipe: Recipe, store: Store, folder: Path, sections: Sequence[Section] = ()
) -> tuple[list[Result], Report]:
    results = read_results(recipe.runs, store)
    return results, write_report(recipe, results, folder, sections)
