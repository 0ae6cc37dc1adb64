"""Training one cohort on this process's device."""

import logging
from contextlib import ExitStack, suppress

from filelock import Timeout

from harness.execution.resources import Resources
from harness.progress import Advance
from harness.scoring.scorer import Scorer
from harness.training.cohort import CohortLoop
from harness.training.member import Job

log = logging.getLogger(__name__)


def train_cohort(jobs: list[Job], resources: Resources, advance: Advance) -> None:
    with ExitStack() as locks:
        # Taken in one order, so that two launchers cannot each wait for the other.
        for job in sorted(jobs, key=lambda job: job.record.name):
            lock = job.record.lock()
            try:
                locks.enter_context(lock.acquire(timeout=1))
            except Timeout:
                log.info("Waiting for another process that is training %s", job.run)
                locks.enter_context(lock)
        jobs = [job for job in jobs if not job.is_settled]
        if not jobs:
            return
        run = jobs[0].run
        split, model = resources.split(run), resources.backbone(run).model
        held_out = next(filter(None, (resources.held_out(job.run) for job in jobs)), None)
        test_feed = resources.feed(run, held_out) if held_out else None
        with suppress(RuntimeError):  # a GPU that has failed fails each run instead, and so goes on record
            model.to(resources.machine.device)
        try:
            CohortLoop(split.training, resources.feed(run), Scorer(split, held_out), test_feed, advance).train(jobs)
        finally:
            with suppress(RuntimeError):
                model.cpu()
