"""From a store to a recipe's report."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import InputError
from harness.recipe import Recipe
from harness.reporting.added_seeds import with_added_seeds
from harness.reporting.index import refresh_index
from harness.reporting.report import Report, write_report
from harness.reporting.section import Section
from harness.reporting.tags import ListedStore, editions, require_edition
from harness.store.imports import with_imports
from harness.store.results import Result, read_results
from harness.store.store import Store

log = logging.getLogger(__name__)


def publish(
    recipe: Recipe, store: Store, folder: Path, sections: Sequence[Section] = ()
) -> tuple[list[Result], Report]:
    """An untagged recipe whose runs the store holds only under tags is shown under the latest of them."""
    store = ListedStore(store)
    found = editions(recipe, store)
    if found and recipe.tag:
        require_edition(recipe.tag, found, "--tag")  # or a slip would put an empty report in place of a good one
    elif found and all(edition.tag for edition in found):
        tag = found[-1].tag
        log.info("These runs are all tagged, so this is the report of the latest tag, %s. --tag names another.", tag)
        recipe = recipe.tagged(tag)
        found = editions(recipe, store)
    if recipe.seed_rule:
        recipe = with_added_seeds(recipe, store)
        found = editions(recipe, store)
    recipe = with_imports(recipe, store)
    results = read_results(recipe.runs, store)
    report = write_report(recipe, results, folder, sections, found)
    try:
        refresh_index(folder)
    except InputError as error:
        report = replace(report, warnings=[*report.warnings, f"The index of reports is out of date: {error}"])
    return results, report
