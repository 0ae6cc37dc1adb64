"""Printing what a store holds."""

from collections import defaultdict
from dataclasses import dataclass

from harness.console import output
from harness.recipe import Recipe
from harness.store.history import History
from harness.store.results import read_results
from harness.store.store import Store
from harness.text import tally


@dataclass(frozen=True)
class _Row:
    title: str
    status: str
    epochs_done: int
    epochs: int
    message: str
    run_id: str


def print_status(store: Store, recipe: Recipe | None) -> None:
    by_recipe: dict[str, list[_Row]] = defaultdict(list)
    if recipe:
        by_recipe[recipe.name] = [
            _Row(str(one.run), one.status, max(one.curves, default=0), one.run.epochs, one.message, one.run_id)
            for one in read_results(recipe.runs, store)
        ]
    else:
        for record in store.records():
            history, about = History.of(record), record.description
            row = _Row(
                about["title"], history.status(), history.epochs_done, about["epochs"], history.message, record.run_id
            )
            by_recipe[about["recipe"]].append(row)
    if not by_recipe:
        output.print(f"There are no runs in {store.folder}.", soft_wrap=True)
    for name, rows in by_recipe.items():
        output.print(f"{name}: {tally(row.status for row in rows)}", style="bold")
        for row in rows:
            if row.status != "finished" and (row.status != "pending" or row.epochs_done):
                state = "cut off" if row.status == "pending" else row.status
                detail = f": {row.message}" if row.message else ""
                saved = f"{row.epochs_done}/{row.epochs} epochs saved"
                output.print(f"  {row.title} ({row.run_id}): {state}, {saved}{detail}", soft_wrap=True)
