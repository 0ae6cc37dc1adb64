"""Building a run's method: afresh, or from the stage that it continues."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from harness.backbones.parts import Trunk
from harness.methods import FinishedStage, Method, Task, Teacher
from harness.methods.given import CLASSES, EARLIER_TRUE_K
from harness.recipe import Run
from harness.runtime.random_state import reseed, restored_afterwards
from harness.scoring.answers import Answers
from harness.training.checkpoints import State
from harness.training.passes import features_of
from harness.training.restoring import restore
from harness.training.view_feed import Feed


def task_of(run: Run, labels: Tensor, known_classes: int, classes: int, file_order: Tensor | None = None) -> Task:
    steps = run.steps_per_epoch(len(labels), int((labels >= 0).sum()))
    return Task(labels, known_classes, classes, run.train, run.seed, steps, run.dataset.task, file_order)


def build_method(run: Run, task: Task, trunk: Trunk) -> Method:
    """The first weights are drawn on the CPU from the seed alone, so twins and devices start alike."""
    reseed(torch.device("cpu"), run.seed, "initialisation")
    method: Method = run.method.build(run.arguments("method"))
    method.task, method.trunk, method.tail = task, trunk, trunk.tail(run.backbone)
    method.build()
    return method.to(task.labels.device).eval()


def continue_from(method: Method, earlier: Run, state: State, feed: Feed) -> None:
    """Give a new method what the `earlier` run ended with, which is `state`. It inherits what that run was told."""
    task = method.task
    # Older weights do not say what their method read, so one that could have read K counts as having done so.
    told = set(state.get("disclosed", [CLASSES] * ("method.k" in earlier.settings or "method" in earlier.plugins)))
    true_k = {EARLIER_TRUE_K} if earlier.settings.get("method.k", "known") == "known" else set()
    task.asked.update(state.get("asked", ()))
    task.disclosed.update(told - {CLASSES}, true_k if CLASSES in told else ())

    @torch.no_grad()
    def clusters() -> Tensor:
        """They are computed anew under the usual `evaluate` settings, since those are no part of a run's key."""
        task.disclosed.update(true_k)
        trunk = Trunk.of(feed.trunk.backbone, earlier.backbone)
        with restored_afterwards(task.labels.device):
            finished = build_method(earlier, task_of(earlier, task.labels, task.known_classes, state["classes"]), trunk)
            restore(finished, state["model"], task.labels.device)
            views = replace(feed, run=earlier, trunk=trunk).centre_views()
            return Answers(finished).for_training_images(features_of(finished.features, views, len(task.labels)))

    teachers = {part: copy.deepcopy([*part.parameters()]) for part in method.modules() if isinstance(part, Teacher)}
    reseed(task.labels.device, task.seed, "continuation")
    # A method that trains nothing has only the backbone's own weights, and may cut it at another block.
    method.continue_from(FinishedStage(state["model"] if earlier.epochs else {}, clusters))
    for teacher, before in teachers.items():
        if all(map(torch.equal, teacher.parameters(), before)):  # or else it has been given weights of its own
            teacher.follow(0.0)
