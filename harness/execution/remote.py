"""Carrying out an assignment, in a worker that is not the launcher."""

import logging
import platform
from contextlib import suppress
from functools import cache

from filelock import Timeout

from harness.errors import InputError, Problem
from harness.execution import checked_images
from harness.execution.banks import check_banks
from harness.execution.device_health import device_memory, lasting_fault, usable_memory
from harness.execution.fitting import fitted
from harness.execution.payload import Assignment
from harness.execution.resources import Resources
from harness.execution.worker import train_cohort
from harness.planning.cohorts import Cohort
from harness.runtime import stopping
from harness.runtime.devices import Machine, using_threads
from harness.runtime.faults import DeviceTakenError, DiskFullError, WorkerLostError, explaining_full_disk
from harness.store.history import History
from harness.store.store import Store
from harness.training.job import Job
from harness.utils import progress
from harness.utils.text import size

log = logging.getLogger(__name__)
FOR_THE_LAUNCHER = (InputError, DiskFullError, DeviceTakenError, WorkerLostError)


def carry_out(assignment: Assignment) -> bool:
    """As `train_cohort`. What keeps this worker from training goes on record, as the launcher may be gone.

    Raises one of `FOR_THE_LAUNCHER`. After WorkerLostError the process must end.
    """
    store = Store(assignment.store)
    if not store.exists:
        fix = "Put it on a file system that every node has at the same path."
        raise InputError(Problem(f"a worker cannot see the store {store.folder}", fix))
    with stopping.at_once(), explaining_full_disk(store.folder), using_threads(assignment.threads):
        try:
            resources = _resources(assignment.device, assignment.loaders, assignment.exact)
            jobs = assignment.unpack()
            checked_images.take_from(store)
            _check_sameness(jobs, store, resources)
            check_banks([job for job in jobs if not job.record.weights.exists()], resources, assignment.has_room)
        except InputError as error:
            _record_refusal(assignment, store, " ".join(str(error).split()))
            return True
        trained = [_train(piece, resources, assignment) for piece in _fitted(jobs, resources, assignment)]
    return all(trained)


@cache
def _resources(device: str, loaders: int | None, exact: bool) -> Resources:
    """Kept, since a worker may be given one cohort after another."""
    return Resources(Machine.choose(device, loaders, exact))


def _check_sameness(jobs: list[Job], store: Store, resources: Resources) -> None:
    for job in jobs:
        if store.key_of(job.run) != job.record.description["key"]:
            fix = "Install the same versions on every node, and launch again."
            raise InputError(Problem("the code of bia-harness or of a plug-in differs from the launcher's.", fix))
        if store.record_for(job.run, *resources.inputs(job.run)) != job.record:
            fix = "Give every node the same files, and launch again."
            raise InputError(Problem("the images or weights differ from those that the launcher saw.", fix))


def _record_refusal(assignment: Assignment, store: Store, cause: str) -> None:
    message = f"on {platform.node()}: {cause}"
    log.warning("%s failed %s", assignment.title, message)
    for record in (store.record(job["record"]) for job in assignment.jobs):
        with suppress(Timeout), record.lock().acquire(timeout=1):
            if History.of(record).status() != "diverged":
                record.note_failure(message)


def _fitted(jobs: list[Job], resources: Resources, assignment: Assignment) -> list[list[Job]]:
    """The launcher knows neither which device a cluster gives a cohort, nor what else runs on it."""
    device, cost = resources.machine.device, resources.cost
    whole, usable = device_memory(device), usable_memory(device)
    if assignment.may_decline and usable < min(cost(Cohort([job.runs])).memory_bytes for job in jobs) <= whole:
        raise DeviceTakenError(f"{device} has only {size(usable)} free")
    return fitted(jobs, resources, assignment.share, assignment.host_bytes)


def _train(jobs: list[Job], resources: Resources, assignment: Assignment) -> bool:
    with progress.task(assignment.title, 1.0) as advance:
        was_trained = train_cohort(jobs, resources, advance, assignment.waits)
    if fault := lasting_fault(resources.machine.device):
        raise WorkerLostError(fault)
    return was_trained
