"""Training whatever a recipe still lacks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from harness import progress
from harness.devices import Machine
from harness.execution.cohorts import Cohort, form_cohorts
from harness.execution.estimates import cohort_cost
from harness.execution.planning import recipe_warnings
from harness.execution.preflight import check_banks, check_runs
from harness.execution.resources import Resources
from harness.execution.worker import train_cohort
from harness.recipe import Recipe, Run
from harness.store.record import Record
from harness.store.store import Store
from harness.text import count
from harness.tracking.feeding import deleted_records, feeding
from harness.tracking.tracker import Tracker
from harness.training.member import Job
from harness.training.random_state import restored_afterwards

log = logging.getLogger(__name__)


def launch(recipe: Recipe, store: Store, machine: Machine, max_cohort: int, threads: int | None = None) -> None:
    """Raises InputError before any training, or not at all: a run's failure goes into its record."""
    tracker, resources = Tracker(store), Resources(machine)
    for warning in recipe_warnings(recipe):
        log.warning("%s", warning)
    with _using_threads(threads), restored_afterwards(machine.device):
        check_runs(recipe.runs, resources)
        store.create()
        expected = [store.record_for(run, *_inputs(run, resources)) for run in recipe.runs]
        for record in deleted_records(tracker, recipe.name, list(dict.fromkeys(expected))):
            log.info("%s was deleted in MLflow, so it will be trained again.", record.description["title"])
            store.set_aside(record)
        records = enrol(recipe, store, resources)
        with feeding(tracker, list(dict.fromkeys(records.values()))):
            train_missing(records, resources, max_cohort)


def _inputs(run: Run, resources: Resources) -> tuple[dict[str, object], str]:
    return resources.data_summary(run), resources.backbone(run).checksum


def enrol(recipe: Recipe, store: Store, resources: Resources) -> dict[Run, Record]:
    records = {}
    for run in recipe.runs:
        start = store.record_for(run.start, *_inputs(run.start, resources)) if run.start else None
        records[run] = store.enrol(run, recipe.name, *_inputs(run, resources), start)
    return records


def train_missing(records: dict[Run, Record], resources: Resources, max_cohort: int) -> None:
    awaited = {records[run].start for run in records if run.start and not Job([run], records[run]).is_settled}

    def job(runs: list[Run]) -> Job:
        return Job(runs, records[runs[0]], records[runs[0]] in awaited)

    missing = [run for run in records if not job([run]).is_settled]
    untrained = [run for run in missing if not records[run].weights.exists()]
    cohorts = form_cohorts(missing, max_cohort)
    check_banks(untrained, resources)
    if not missing:
        log.info("Nothing to train: the store has %s.", count(len(records), "run"))
        return
    log.info(
        "%s done, %s to score and %s to train, in %s on %s.",
        *(count(len(records) - len(missing), "run"), len(missing) - len(untrained), len(untrained)),
        *(count(len(cohorts), "cohort"), resources.machine.name),
    )
    weights = [cohort_cost(cohort, len(resources.split(cohort.leader).truth)).flops for cohort in cohorts]
    with progress.task("All cohorts", sum(weights)) as advance_all:
        for place, (cohort, weight) in enumerate(zip(cohorts, weights, strict=True), start=1):
            with _cohort_progress(cohort, f"{place}/{len(cohorts)}", weight, advance_all) as advance:
                train_cohort([job(runs) for runs in cohort.trainings], resources, advance)


@contextmanager
def _cohort_progress(
    cohort: Cohort, place: str, weight: float, advance_all: progress.Advance
) -> Iterator[progress.Advance]:
    leader, left = cohort.leader, 1.0
    title = f"Cohort {place}: {count(len(cohort.trainings), 'run')} on {leader.reader.name}, seed {leader.seed}"
    with progress.task(title, 1.0) as advance_cohort:

        def advance(share: float) -> None:
            nonlocal left
            left -= share
            advance_cohort(share)
            advance_all(share * weight)

        yield advance
        advance(left)


@contextmanager
def _using_threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        torch.set_num_threads(before)
