"""Estimating K by training a method briefly with each number of classes that a bisection asks about."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.backbones.inputs import Inputs
from harness.clustering.estimate_k import bisection_search
from harness.data.sampling import epoch_draws
from harness.data.split import UNLABELLED
from harness.methods import Task
from harness.recipe import Run
from harness.runtime import stopping
from harness.store.history import History
from harness.store.journal import event
from harness.store.record import Record
from harness.training.batching import batches
from harness.training.building import build_method
from harness.training.passes import features_of
from harness.training.trainer import Trainer
from harness.training.view_feed import Feed
from harness.utils import progress

log = logging.getLogger(__name__)
_FIX = "Raise method.trial_epochs, lower method.k_max, or set method.k_estimator: spectral."
_NOTE = "trial_score/{}"


def estimate_k_by_trials(run: Run, task: Task, feed: Feed, record: Record, scores: dict[int, float]) -> int:
    """`scores` has those of its twins' trials. They also go into the journal, so that a stop loses one trial at most.

    A trial has no regularizer, so that twins train with one K. Nor is it told the file order, which would leak labels.
    """
    plain, noted = replace(run, terms=()), History.of(record).notes
    most = min(run.settings["method.k_max"], len(task.labels))

    def score(k: int) -> float:
        if (name := _NOTE.format(k)) in noted:
            scores[k] = noted[name]
        else:
            if k not in scores:
                scores[k] = _trial(plain, replace(task, _classes=k, _file_order=None, disclosed=set()), feed)
            record.append(event("noted", notes={name: scores[k]}))
        advance(1)
        return scores[k]

    with progress.task("Estimating K by short trainings", 2 * (most - task.known_classes).bit_length()) as advance:
        best = bisection_search(score, max(task.known_classes, 2), most)
    if not has_one_peak(scores, best):
        log.warning("%s: the trials' scores have no single peak, so its K of %d may be far off. %s", run, best, _FIX)
    return best


def has_one_peak(scores: dict[int, float], best: int) -> bool:
    """A bisection assumes that they rise up to the best K and then fall. Many may be 0 far from it."""
    rising, falling = ([scores[k] for k in sorted(scores) if side * (k - best) >= 0] for side in (-1, 1))
    return rising == sorted(rising) and falling == sorted(falling, reverse=True) and (not scores or scores[best] != 0)


def _trial(run: Run, task: Task, feed: Feed) -> float:
    method: Any = build_method(run, task, feed.trunk)
    trainer, labelled = Trainer(run, method, task.classes), (task.labels != UNLABELLED).cpu().numpy()
    for epoch in range(min(method.trial_epochs, run.epochs)):
        trainer.begin_epoch(epoch, _pass_before(epoch, trainer, feed))
        draws = epoch_draws(labelled, run.batches.sampler, run.seed, epoch)
        views = feed.random_views(draws, len(run.augmentations), "steps", epoch)
        for size, step, inputs in batches(views, len(draws), {run.train.batch_size: task.steps_per_epoch}):
            indices = torch.from_numpy(draws[step * size :][:size]).to(task.labels.device)
            trainer.step(trainer.batch(inputs, indices, epoch, step, (task.labels[indices] < 0).nonzero()[:, 0]))
            stopping.check()
        trainer.end_epoch(epoch)
    with torch.no_grad():
        score = float(method.trial_score(features_of(method.features, feed.centre_views(), len(labelled))))
    if not math.isfinite(score):
        raise ValueError(f"trial_score is {score} with {task.classes} classes")
    return score


def _pass_before(epoch: int, trainer: Trainer, feed: Feed) -> Tensor | None:
    wanted, count = trainer.run.batches.before_epoch, len(feed.images)
    if not wanted or (wanted.once and epoch):
        return None
    chunks = feed.random_views(np.arange(count), wanted.views, "pass", epoch) if wanted.views else feed.centre_views()
    encode = trainer.method.features
    with torch.no_grad():
        found = [torch.stack([encode(Inputs(view).for_one_run()) for view in chunk]) for chunk in chunks]
    return torch.cat(found, dim=1)[:, :count]
