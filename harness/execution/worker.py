"""Training one cohort on this process's device."""

import gc
import logging
from collections import defaultdict
from contextlib import ExitStack, suppress

import torch
from filelock import Timeout

from harness.execution.device_health import device_memory
from harness.execution.resources import Resources
from harness.planning.cohorts import trunk_key
from harness.runtime.faults import DamagedCacheError, is_out_of_memory
from harness.scoring.scorer import Scorer
from harness.store.history import History
from harness.training.job import Job
from harness.training.loop import CohortLoop
from harness.training.own_views import OwnViews
from harness.training.shared_views import SharedViews
from harness.training.source import Source
from harness.utils.progress import Advance
from harness.utils.text import count, size

log = logging.getLogger(__name__)
_CACHE_REPAIRS = 3


def train_cohort(jobs: list[Job], resources: Resources, advance: Advance, waits: bool = True) -> bool:
    """False, with nothing done, if another process holds one of the runs and this one `waits` for none."""
    with ExitStack() as locks:
        # Taken in one order, so that two launchers cannot each wait for the other.
        for job in sorted(jobs, key=lambda job: job.record.name):
            lock = job.record.lock()
            try:
                locks.enter_context(lock.acquire(timeout=1))
            except Timeout:
                if not waits:
                    return False
                log.info("Waiting for another process that is training %s", job.run)
                locks.enter_context(lock)
        with resources.machine.computing():
            _train_whatever_fits([job for job in jobs if not job.is_settled], resources, advance)
    return True


def _train_whatever_fits(jobs: list[Job], resources: Resources, advance: Advance) -> None:
    left, repairs, epochs = 1.0, 0, 0

    def advance_within_limit(share: float) -> None:
        nonlocal left
        advance(min(share, left))
        left = max(left - share, 0)

    while jobs:
        try:
            return _train(jobs, resources, advance_within_limit)
        except DamagedCacheError as error:
            before, epochs = epochs, sum(History.of(job.record).epochs_done for job in jobs)
            if (repairs := 1 if epochs > before else repairs + 1) > _CACHE_REPAIRS:
                return record_failure(jobs, f"{error}, again and again; point BIA_CACHE at another disk")
            log.warning("%s. It will be made again; nothing is lost.", error)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            if len(jobs) == 1:
                keys = "train.batch_size" + " or train.window" * jobs[0].run.shares_views
                return record_failure(jobs, f"it does not fit in memory even alone; lower {keys} ({error})")
            break
        jobs = [job for job in jobs if not job.is_settled]
    if jobs:
        log.warning("A cohort of %s ran out of memory, and will be tried in halves.", count(len(jobs), "run"))
        _free_memory()  # only now, since the exception held on to the tensors
        scale = left / 2
        for half in (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]):
            unsettled = [job for job in half if not job.is_settled]
            _train_whatever_fits(unsettled, resources, lambda share: advance(share * scale))
    return None


def record_failure(jobs: list[Job], message: str) -> None:
    """The caller holds the jobs' locks."""
    for job in jobs:
        log.warning("%s failed: %s", job.run, message)
        job.record.note_failure(message)


def cohort_loop(jobs: list[Job], resources: Resources, advance: Advance) -> None:
    """Train a cohort whose backbone is on its device."""
    alike: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        alike[trunk_key(job.run)].append(job)
    sources = {_source(own, resources): own for own in alike.values()}
    views: OwnViews | SharedViews = OwnViews()
    if jobs[0].run.shares_views:
        pool = resources.view_pool([job.run for job in jobs])
        # Runs that are only to be scored never fill it.
        untrained = [job for job in jobs if not job.record.weights.exists()]
        if untrained and pool.bytes > device_memory(resources.machine.device):
            if len(untrained) < len(jobs) or len({source.depth for source in sources}) > 1:
                raise MemoryError("some of these runs may fit without the others")
            return record_failure(jobs, f"its shared views take {size(pool.bytes)} of memory; lower train.window")
        views = SharedViews(pool, sources)
    return CohortLoop(resources.machine, views, advance).train(sources)


def _source(jobs: list[Job], resources: Resources) -> Source:
    run = jobs[0].run
    split, held_out = resources.split(run), next(filter(None, (resources.held_out(job.run) for job in jobs)), None)
    feed = resources.feed(run, None, jobs[0].crops_by_position)
    test_feed = resources.feed(run, held_out) if held_out else None
    return Source(split.training, feed, Scorer(split, run.dataset.task, held_out), test_feed)


def _train(jobs: list[Job], resources: Resources, advance: Advance) -> None:
    model = resources.backbone(jobs[0].run).model
    device = resources.machine.device
    restoring = ExitStack()
    restoring.callback(model.cpu)
    try:
        try:
            if device.type == "cuda":  # or pinned memory, and a plug-in's `.cuda()`, would go to the first
                restoring.enter_context(torch.cuda.device(device))
            model.to(device)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            return record_failure(jobs, f"{device} cannot be used: {' '.join(str(error).split())}")
        cohort_loop(jobs, resources, advance)
    finally:
        with suppress(RuntimeError):  # a GPU that has failed gives nothing back
            restoring.close()


def _free_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
