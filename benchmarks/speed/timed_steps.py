"""Timing a few training steps, in this process: the harness's own loop, or the plain one."""

import resource
import statistics
import time
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.speed.plain import PlainLoop
from benchmarks.speed.processes import peak_bytes
from harness.execution.launching import enrol
from harness.execution.resources import Resources
from harness.execution.worker import cohort_loop
from harness.recipe import load_recipe
from harness.regularizers import BIA, Context
from harness.runtime.allocator import keeping_freed_memory
from harness.runtime.devices import Machine
from harness.runtime.precision import full_float32
from harness.store.store import Store
from harness.training.job import Job
from harness.training.loop import CohortLoop
from harness.training.source import Group, active
from harness.training.trainer import Trainer


class Enough(BaseException):
    """Ends a cohort at once, with nothing saved or scored."""


class Laps:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.seconds = machine, []
        self.restart()

    def restart(self) -> None:
        self.machine.synchronize()
        self.started = time.perf_counter()

    def lap(self) -> None:
        before = self.started
        self.restart()
        self.seconds.append(self.started - before)

    def summary(self, losses: list[Tensor]) -> dict[str, Any]:
        """The median leaves out a GPU's warm-up. The memory is the GPU's, or else the whole process's."""
        device = self.machine.device
        host = peak_bytes(resource.getrusage(resource.RUSAGE_SELF))
        return {
            "seconds": statistics.median(self.seconds),
            "each": self.seconds,
            "losses": [loss.item() for loss in losses],
            "peak_bytes": torch.cuda.max_memory_reserved(device) if device.type == "cuda" else host,
        }


def plain_steps(settings: dict[str, Any], device: str, steps: int) -> dict[str, Any]:
    machine = Machine.choose(device)
    loop = PlainLoop(load_recipe(settings).runs[0], machine)
    laps, losses = Laps(machine), []
    with full_float32(), keeping_freed_memory():
        for loss in islice(loop.epoch(0), steps):
            laps.lap()
            losses.append(loss)
    return laps.summary(losses)


def plain_epochs(settings: dict[str, Any], device: str, epochs: int) -> dict[str, Any]:
    """The time of the last."""
    machine = Machine.choose(device)
    loop = PlainLoop(load_recipe(settings).runs[0], machine)
    laps = Laps(machine)
    with full_float32(), keeping_freed_memory():
        for epoch in range(epochs):
            steps = len([*loop.epoch(epoch)])
            laps.lap()
        loop.pass_before_epoch()
        laps.lap()
    return {"seconds": laps.seconds[-2], "pass_seconds": laps.seconds[-1], "images": len(loop.labels), "steps": steps}


def _enrolled(settings: dict[str, Any], machine: Machine, store: Path) -> tuple[list[Job], Resources]:
    recipe, opened, resources = load_recipe(settings), Store(store), Resources(machine)
    opened.create()
    jobs = [Job([run], record) for run, record in enrol(recipe, opened, resources).items()]
    resources.backbone(jobs[0].run).model.to(machine.device)
    return jobs, resources


def cohort_epochs(settings: dict[str, Any], device: str, epochs: int, store: Path) -> dict[str, Any]:
    """The time of the last, with its passes, its loading, its trunk and every run's steps."""
    machine, take_epoch = Machine.choose(device), CohortLoop._epoch
    (jobs, resources), laps, steps = _enrolled(settings, machine, store), Laps(machine), []

    def timed(loop: CohortLoop, group: Group, epoch: int, share: float) -> None:
        laps.restart()
        take_epoch(loop, group, epoch, share)
        laps.lap()
        if epoch + 1 == epochs:
            members = [member for own in group.values() for member in active(own)]
            steps.extend(member.step for member in members if member.step == member.steps_per_epoch)
            raise Enough

    with machine.computing(), patch.object(CohortLoop, "_epoch", timed), suppress(Enough):
        cohort_loop(jobs, resources, lambda share: None)
    if len(steps) != len(jobs):
        raise RuntimeError(f"only {len(steps)} of {len(jobs)} runs took all their steps")
    return laps.summary([]) | {"seconds": laps.seconds[-1], "steps": sum(steps)}


def cohort_steps(
    settings: dict[str, Any], device: str, steps: int, store: Path, exact: bool | None = None
) -> dict[str, Any]:
    """A step is all that the loop does for one batch: loading, the trunk, and every run's update.

    The losses are those of the recipe's first run.
    """
    machine = Machine.choose(device) if exact is None else replace(Machine.choose(device), exact=exact)
    jobs, resources = _enrolled(settings, machine, store)
    laps, taken, descend = Laps(machine), [], Trainer.descend

    def noting_the_loss(trainer: Trainer, epoch: int, step: int, losses: dict[str, Tensor], names: list[str]) -> None:
        descend(trainer, epoch, step, losses, names)
        taken.append((trainer.run, losses["loss"].detach()))

    def advance(share: float) -> None:
        if share:
            laps.lap()
        else:  # an epoch's steps are about to begin
            laps.restart()
        if len(laps.seconds) == steps:
            raise Enough

    with machine.computing(), patch.object(Trainer, "descend", noting_the_loss), suppress(Enough):
        cohort_loop(jobs, resources, advance)
    if len(taken) != steps * len(jobs):
        raise RuntimeError(f"{len(jobs)} runs took {len(taken)} steps between them, and not {steps} each")
    return laps.summary([loss for run, loss in taken if run is jobs[0].run])


def bia_seconds(batch_size: int, width: int, device: str) -> float:
    """Forward and backward, on two views of a batch that is half unlabelled."""
    machine = Machine.choose(device)
    features = torch.randn(2, batch_size, width, device=machine.device, requires_grad=True)
    bia, context = BIA(), Context(labels=torch.arange(batch_size, device=machine.device) % 2 - 1)
    bia.iterates, laps = not machine.exact, Laps(machine)
    with machine.computing():
        for _ in range(21):
            bia(features, context).backward()
            laps.lap()
    return statistics.median(laps.seconds)
