"""Cutting a cohort to the room that its worker really has, on its device and, beside a GPU, in main memory."""

import logging

from harness.execution.device_health import device_memory, usable_memory
from harness.execution.resources import Resources
from harness.planning.cohorts import Cohort
from harness.planning.memory import host_memory
from harness.planning.sizing import fitting
from harness.recipe import Run
from harness.training.job import Job
from harness.training.view_feed import CHUNK
from harness.utils.text import count, size

log = logging.getLogger(__name__)
# These two are rough: Python with torch's CUDA libraries, and what a loader does not share with its parent.
_PROCESS_BYTES, _LOADER_BYTES = 2.5e9, 1e8
# A loader keeps two chunks ready, each of two views, in shared memory and again in pinned memory.
_CHUNKS_IN_A_LOADER = 2 * 2 * 2


def fitted(jobs: list[Job], resources: Resources, share: float = 1, host_bytes: float | None = None) -> list[list[Job]]:
    """The worker has this `share` of its device, and at most `host_bytes` of main memory."""
    device, by_run = resources.machine.device, {job.run: job for job in jobs}
    room = min(usable_memory(device), device_memory(device) * share)
    pieces = fitting(Cohort([job.runs for job in jobs]), lambda piece: resources.cost(piece).memory_bytes, room)
    if device.type == "cuda":
        pieces = _within_main_memory(pieces, resources, min(host_memory(), host_bytes or host_memory()))
    return [[by_run[runs[0]] for runs in piece.trainings] for piece in pieces]


def _within_main_memory(pieces: list[Cohort], resources: Resources, room: float) -> list[Cohort]:
    """Running out of it raises no error that could be answered: the process is killed."""
    smaller = [one for piece in pieces for one in fitting(piece, lambda one: _main_memory(one, resources), room)]
    if len(smaller) > len(pieces):
        cut = f"A cohort is cut into {count(len(smaller), 'piece')} to fit its worker's {size(room)} of main memory."
        log.warning("%s With more memory, or fewer --loaders, it would train sooner.", cut)
    return smaller


def _main_memory(cohort: Cohort, resources: Resources) -> float:
    """Each run's features of all the images wait there during a shared pass."""

    def features(run: Run) -> int:
        width = run.backbone.feature_dim or resources.backbone(run).feature_width(run.backbone.features)
        return 4 * len(resources.split(run).truth) * width * max(run.views_before_epoch, 1)

    loader = _LOADER_BYTES + _CHUNKS_IN_A_LOADER * CHUNK * 3 * cohort.leader.backbone.image_size**2
    return _PROCESS_BYTES + resources.machine.loaders * loader + sum(features(runs[0]) for runs in cohort.trainings)
