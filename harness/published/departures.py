"""A run that has a paper's settings but for the usual savings, and how it departs from the paper."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from harness.published.figures import Published, published_for
from harness.recipe import Run

# The settings that people lower for lack of compute. A run that changes any other is another experiment.
_SAVINGS = {
    "train.view_bank": "a bank of {ours} fixed views of each image in place of fresh ones",
    "train.shared_views": "views that all seeds share, and that repeat when an image is drawn twice in an epoch",
    "train.refresh": "new views for a share of {ours} of the images in each epoch, in place of all",
    "train.window": "epochs that go through the images in windows of {ours}",
    "train.epochs": "{ours} epochs in place of {theirs}",
    "backbone.trainable_blocks": "{ours} of the backbone's blocks trained in place of {theirs}",
}
# These may be cut along with the epochs.
_RAMPS = {
    "method.ramp_epochs": "a ramp of {ours} epochs in place of {theirs}",
    "method.teacher_warmup_epochs": "a teacher's warm-up of {ours} epochs in place of {theirs}",
    "method.lr_warmup_epochs": "a learning rate's warm-up of {ours} in place of {theirs} epochs",
}
_OUR_ESTIMATES = ("gpc", "pim")
_OUR_READINGS = {
    "orca": "our reading of ORCA on a transformer, for which no program was published",
    "maskcov": "images that keep their aspect ratio, where the authors squeezed them into a square",
}


def published_but_for_savings(run: Run, estimated_k: bool = False) -> Published | None:
    return published_for(without_savings(run), estimated_k)


def without_savings(run: Run) -> Run:
    return replace(run, settings=run.settings | _presets_saved_on(run), start=run.start and without_savings(run.start))


def departures(run: Run, estimated_k: bool = False) -> list[str]:
    """Name each way in which the run's settings are not those behind the published figure."""
    found = [f"in the first stage, {saving}" for saving in _savings(run.start)] if run.start else []
    found += _savings(run)
    found += filter(None, [_OUR_READINGS.get(run.method.name)])
    if estimated_k and run.method.name in _OUR_ESTIMATES:
        found.append(f"our reading of {run.method.title}'s estimate of K, for which no code was released")
    if run.method.declared.authors_rule and not run.selection_rule:
        found.append("the last epoch, where the authors chose one with hidden or test labels")
    if run.settings.get("method.pseudo_labels") == "aligned":
        found.append("aligned pseudo-labels, where the authors' depended on the order of the files")
    if run.start and run.start.settings.get("method.distillation_images", "") is None:
        found.append("no distillation on ImageNet in the first stage")
    if run.epochs and run.train.precision != (theirs := "fp16" if run.method.name == "sptnet" else "fp32"):
        found.append(f"training in {run.train.precision} in place of {theirs}")
    if run.terms:
        found.append(f"our reading of {run.terms[0].component.title}, since the paper's authors released no code")
    return found


def _presets_saved_on(run: Run) -> dict[str, Any]:
    presets = run.overridden_presets
    allowed = _SAVINGS | _RAMPS if "train.epochs" in presets else _SAVINGS
    return {key: value for key, value in presets.items() if key in allowed}


def _savings(run: Run) -> Iterator[str]:
    applies = dict.fromkeys(("train.shared_views", "train.refresh", "train.window"), int(run.shares_views))
    applies["train.view_bank"] = run.epochs and run.banked_views
    for key, theirs in _presets_saved_on(run).items():
        if applies.get(key, run.epochs):
            yield (_SAVINGS | _RAMPS)[key].format(ours=run.settings[key], theirs=theirs)
