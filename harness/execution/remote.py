"""Carrying out an assignment, in a worker that is not the launcher."""

import logging
import platform
from contextlib import suppress
from functools import cache

from filelock import Timeout

from harness import progress, stopping
from harness.devices import Machine
from harness.errors import InputError, Problem
from harness.execution.assignment import Assignment
from harness.execution.cohorts import Cohort
from harness.execution.preflight import check_banks
from harness.execution.resources import Resources
from harness.execution.sizing import fitting
from harness.execution.worker import costing, device_memory, inputs, train_cohort, using_threads
from harness.faults import explaining_full_disk
from harness.store.history import History
from harness.store.store import Store
from harness.training.member import Job

log = logging.getLogger(__name__)


def carry_out(assignment: Assignment) -> bool:
    """As `train_cohort`. What keeps this worker from training goes on record, as the launcher may be gone."""
    store = Store(assignment.store)
    if not store.exists:
        fix = "Put it on a file system that every node has at the same path."
        raise InputError(Problem(f"a worker cannot see the store {store.folder}", fix))
    with stopping.at_once(), explaining_full_disk(store.folder), using_threads(assignment.threads):
        try:
            resources = _resources(assignment.device, assignment.loaders, assignment.exact)
            jobs = assignment.unpack()
            _check_sameness(jobs, store, resources)
            check_banks([job.run for job in jobs if not job.record.weights.exists()], resources)
        except InputError as error:
            _record_refusal(assignment, store, " ".join(str(error).split()))
            return True
        trained = [_train(piece, resources, assignment) for piece in _fitted(jobs, resources)]
    return all(trained)


@cache
def _resources(device: str, loaders: int | None, exact: bool) -> Resources:
    """Kept, since a worker may be given one cohort after another."""
    return Resources(Machine.choose(device, loaders, exact))


def _check_sameness(jobs: list[Job], store: Store, resources: Resources) -> None:
    for job in jobs:
        if job.run.key != job.record.description["key"]:
            fix = "Install the same versions on every node, and launch again."
            raise InputError(Problem("the code of bia-harness or of a plug-in differs from the launcher's.", fix))
        if store.record_for(job.run, *inputs(job.run, resources)) != job.record:
            fix = "Give every node the same files, and launch again."
            raise InputError(Problem("the images or weights differ from those that the launcher saw.", fix))


def _record_refusal(assignment: Assignment, store: Store, cause: str) -> None:
    message = f"on {platform.node()}: {cause}"
    log.warning("%s failed %s", assignment.title, message)
    for record in (store.record(job["record"]) for job in assignment.jobs):
        with suppress(Timeout), record.lock().acquire(timeout=1):
            if History.of(record).status() != "diverged":
                record.note_failure(message)


def _fitted(jobs: list[Job], resources: Resources) -> list[list[Job]]:
    """A cluster's launcher does not know which device a cohort will get."""
    by_run = {job.run: job for job in jobs}
    pieces = fitting(Cohort([job.runs for job in jobs]), costing(resources), device_memory(resources.machine.device))
    return [[by_run[runs[0]] for runs in piece.trainings] for piece in pieces]


def _train(jobs: list[Job], resources: Resources, assignment: Assignment) -> bool:
    with progress.task(assignment.title, 1.0) as advance:
        return train_cohort(jobs, resources, advance, assignment.waits)
