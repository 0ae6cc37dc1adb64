"""Training whatever a recipe still lacks."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from harness import progress, stopping
from harness.devices import Machine
from harness.execution.cohorts import Cohort, form_cohorts
from harness.execution.estimates import cohort_cost
from harness.execution.options import Options
from harness.execution.preflight import check_banks, check_runs
from harness.execution.resources import Resources
from harness.execution.worker import train_cohort
from harness.recipe import Recipe, Run
from harness.store.history import History
from harness.store.journal import event
from harness.store.record import Record
from harness.store.store import Store
from harness.text import count
from harness.tracking.feeding import deleted_records, deliver_all, feeding
from harness.tracking.tracker import Tracker
from harness.training.member import Job
from harness.training.random_state import restored_afterwards

log = logging.getLogger(__name__)


@contextmanager
def launching(store: Store, options: Options) -> Iterator["Launcher"]:
    """The data, weights and workers stay open from one call of the launcher to the next."""
    machine = Machine.choose(options.device, options.loaders)
    with stopping.at_once(), _using_threads(options.threads), restored_afterwards(machine.device):
        yield Launcher(store, options, Tracker(store), Resources(machine))


@dataclass(eq=False)
class Launcher:
    store: Store
    options: Options
    tracker: Tracker
    resources: Resources

    def check(self, runs: list[Run]) -> None:
        """Open the data and weights, and raise InputError for whatever would keep these runs from training."""
        check_runs(runs, self.resources)

    def train(
        self,
        recipe: Recipe,
        pauses: Mapping[Run, int] | None = None,
        notes: Mapping[Run, dict[str, Any]] | None = None,
    ) -> dict[Run, Record]:
        """Train what is missing, and wait for it. A run's failure goes into its record, and is not raised.

        Args:
            pauses: A run listed here is evaluated and saved after that many epochs, and goes no further for now.
            notes: For a run's journal, and from there its `bia.` tags in MLflow.
        """
        store, tracker, resources = self.store, self.tracker, self.resources
        self.check(recipe.runs)
        store.create()
        expected = [store.record_for(run, *_inputs(run, resources)) for run in recipe.runs]
        for record in deleted_records(tracker, recipe.name, list(dict.fromkeys(expected))):
            log.info("%s was deleted in MLflow, so it will be trained again.", record.description["title"])
            store.set_aside(record)
        records = enrol(recipe, store, resources)
        for run, said in (notes or {}).items():
            if not said.items() <= History.of(records[run]).notes.items():
                with records[run].lock():
                    records[run].append(event("noted", notes=said))
        with feeding(tracker, list(dict.fromkeys(records.values()))):
            train_missing(records, resources, self.options.max_cohort, pauses)
        return records

    def prune(self, records: list[Record], message: str) -> None:
        """Give up paused runs and free their checkpoints. Whoever asks for one later has it trained anew."""
        for record in records:
            with record.lock():
                if History.of(record).status() in ("pending", "running") and not record.weights.exists():
                    record.append(event("pruned", message=message))
                    record.checkpoint.unlink(missing_ok=True)
        deliver_all(self.tracker, records)


def _inputs(run: Run, resources: Resources) -> tuple[dict[str, object], str]:
    return resources.data_summary(run), resources.backbone(run).checksum


def enrol(recipe: Recipe, store: Store, resources: Resources) -> dict[Run, Record]:
    records = {}
    for run in recipe.runs:
        start = store.record_for(run.start, *_inputs(run.start, resources)) if run.start else None
        records[run] = store.enrol(run, recipe.name, *_inputs(run, resources), start)
    return records


def train_missing(
    records: dict[Run, Record], resources: Resources, max_cohort: int, pauses: Mapping[Run, int] | None = None
) -> None:
    awaited = {records[run].start for run in records if run.start and not Job([run], records[run]).is_settled}

    def job(runs: list[Run]) -> Job:
        return Job(runs, records[runs[0]], records[runs[0]] in awaited, (pauses or {}).get(runs[0]))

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
