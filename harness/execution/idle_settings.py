"""Warnings of settings that will not do what they seem to, once the data and weights are open."""

from collections.abc import Iterator

import numpy as np

from harness.backbones.backbone import PATCH_MEAN, Backbone
from harness.data.split import with_label_noise
from harness.recipe import Run
from harness.recipe.schema import TrainSettings
from harness.utils.text import count


def idle_regularizers(run: Run) -> Iterator[str]:
    for term in run.terms:
        title = term.component.title
        if run.batches.sampler == "labelled" and term.arguments.get("rows") == "unlabelled":
            yield (
                f"{title} reads the unlabelled images, and {run.method.title} trains on none, "
                "so it does nothing there. Set regularizer.rows: all."
            )
        if term.weight and term.warmup_epochs >= run.epochs:
            share = (run.epochs - 1) / term.warmup_epochs
            outcome = f"it reaches only {share:.0%} of its value" if share else "it stays 0, as in the baseline"
            yield (
                f"The weight of {title} warms up from 0 for {count(term.warmup_epochs, 'epoch')}, so in "
                f"{run.epochs} {outcome}. Lower regularizer.warmup_epochs."
            )


def idle_warmup(run: Run) -> Iterator[str]:
    if max(run.epochs, 2) <= (run.train.warmup_epochs or 0):
        yield (
            f"The learning rate warms up for {run.train.warmup_epochs} epochs, so in {run.epochs} it never decays. "
            "Lower train.warmup_epochs."
        )


def idle_sharing(run: Run, images: int) -> Iterator[str]:
    train = run.train
    for name in ("refresh", "window") if not train.shared_views else ():
        if getattr(train, name) != getattr(TrainSettings, name):
            yield f"train.{name} does nothing without train.shared_views: true."
    if run.shares_views and train.refresh < 1 and images > train.window:
        yield (
            f"train.refresh saves no time, since a window of {train.window:,} cannot keep the views of {images:,} "
            "images. Raise train.window."
        )


def idle_label_noise(run: Run, labels: np.ndarray, known_classes: int) -> Iterator[str]:
    share = run.dataset.label_noise
    if share and known_classes > 1 and np.array_equal(labels, with_label_noise(labels, known_classes, share, run.seed)):
        yield f"dataset.label_noise {share:g} changes none of the {count(int((labels >= 0).sum()), 'label')}. Raise it."


def untrained_feature(run: Run, backbone: Backbone) -> Iterator[str]:
    """A method that reads maps pools them in its own way."""
    is_mean = backbone.trained_feature == PATCH_MEAN
    if backbone.trained_feature and not (run.batches.reads == "maps" or (is_mean and run.backbone.features != "cls")):
        yield (
            f"The weights of {run.backbone.name} were trained to give {backbone.trained_feature}. That is not the "
            f"feature taken here, which may be weaker.{' backbone.features: cls_patch includes it.' * is_mean}"
        )
