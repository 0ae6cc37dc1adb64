"""Printing what a store holds."""

from collections import defaultdict
from dataclasses import dataclass, replace

from harness.execution.executors.slurm_queue import QueueError, Submission, queued
from harness.recipe import Recipe
from harness.reporting.added_seeds import with_added_seeds
from harness.store.history import History
from harness.store.imports import with_imports
from harness.store.record import Record
from harness.store.results import read_results
from harness.store.store import Store
from harness.tracking.feeding import catch_up
from harness.utils.console import output
from harness.utils.text import tally


@dataclass(frozen=True)
class _Row:
    title: str
    status: str
    epochs_done: int
    epochs: int
    message: str
    record: Record | None

    @property
    def is_imported(self) -> bool:
        return self.record is not None and "imported" in self.record.description


def print_status(store: Store, recipe: Recipe | None) -> None:
    by_recipe = _rows_of(recipe, store) if recipe else _every_row(store)
    if not by_recipe:
        output.print(f"There are no runs in {store.folder}.", soft_wrap=True)
    catch_up(store, [row.record for rows in by_recipe.values() for row in rows if row.record])
    for name, rows in by_recipe.items():
        rows = _with_slurm_jobs(rows, store)
        statuses = ("imported" if row.is_imported and row.status == "finished" else row.status for row in rows)
        output.print(f"{name}: {tally(statuses)}", style="bold")
        for row in rows:
            is_routine = row.status in ("finished", "pruned") or not (row.epochs_done or row.message)
            if row.record and (row.status == "running" or not is_routine):
                state = "cut off" if row.status == "pending" else row.status
                detail = f": {row.message}" if row.message else ""
                saved = f"{row.epochs_done}/{row.epochs} epochs saved"
                output.print(f"  {row.title} ({row.record.run_id}): {state}, {saved}{detail}", soft_wrap=True)


def has_slurm_jobs(recipe: Recipe, store: Store) -> bool:
    (rows,) = _rows_of(recipe, store).values()
    return any(row.status in ("queued", "running") for row in _with_slurm_jobs(rows, store))


def _rows_of(recipe: Recipe, store: Store) -> dict[str, list[_Row]]:
    recipe = with_imports(with_added_seeds(recipe, store), store)
    rows = [
        _Row(str(one.run), one.status, max(one.curves, default=0), one.run.epochs, one.message, record)
        for one, record in zip(read_results(recipe.runs, store), store.match(recipe.runs), strict=True)
    ]
    return {_heading(recipe.name, recipe.tag): rows}


def _every_row(store: Store) -> dict[str, list[_Row]]:
    by_recipe: dict[str, list[_Row]] = defaultdict(list)
    for record in store.records():
        history, about = History.of(record), record.description
        row = _Row(about["title"], history.status(), history.epochs_done, about["epochs"], history.message, record)
        by_recipe[_heading(about["recipe"], about.get("tag"))].append(row)
    return by_recipe


def _heading(name: str, tag: str | None) -> str:
    return f"{name} --tag {tag}" if tag else name


def _with_slurm_jobs(rows: list[_Row], store: Store) -> list[_Row]:
    """A run's journal cannot tell whether it waits in Slurm's queue, or its job has died."""
    submissions = {
        row.record: submission
        for row in rows
        if row.record and row.status in ("pending", "running", "failed") and (submission := Submission.of(row.record))
    }
    try:
        states: dict[str, str] | None = queued(submissions.values())
    except QueueError:
        states = None

    def explained(row: _Row) -> _Row:
        job = submissions.get(row.record) if row.record else None
        if not job:
            return row
        if states is None or row.status == "running":
            return replace(row, message=row.message or f"Slurm job {job.job_id}")
        if job.job_id in states:
            return replace(row, status="queued", message=f"Slurm job {job.job_id} is {states[job.job_id].lower()}")
        log = job.log(store.folder)
        ending = f"Slurm job {job.job_id} has ended; " + (f"its log is {log}" if log.exists() else "it never started")
        return replace(row, message=row.message or ending)

    return [*map(explained, rows)]
