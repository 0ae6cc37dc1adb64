"""Everything that can be refused before training, once the data and weights are open."""

import logging
from collections.abc import Iterator

from harness.backbones.backbone import Backbone, ConvNet
from harness.caches.budget import budget_bytes
from harness.errors import InputError, Problem, collecting
from harness.execution.idle_settings import (
    idle_label_noise,
    idle_regularizers,
    idle_sharing,
    idle_warmup,
    untrained_feature,
)
from harness.execution.resources import Resources
from harness.methods import Method
from harness.planning.cohorts import most_views
from harness.recipe import Run
from harness.recipe.components import Component
from harness.recipe.schema import BackboneSettings
from harness.runtime.exits import exits_as_errors
from harness.training.regularization import build_term
from harness.utils.text import count

log = logging.getLogger(__name__)


def check_runs(runs: list[Run], resources: Resources) -> None:
    problems: list[Problem] = []
    with collecting(problems):
        budget_bytes()
    for run in runs:
        with collecting(problems):
            resources.data_summary(run)
    if problems:  # fetching weights can be slow, so wrong data is reported first
        raise InputError(*problems)
    warnings: list[str] = []
    for run in {run.cell: run for run in runs}.values():
        with collecting(problems):
            method, backbone = _method(run), resources.backbone(run)
            method.trunk, summary = resources.trunk(run), resources.data_summary(run)
            steps = run.steps_per_epoch(summary["images"], summary["labelled"])
            problems += _misfits(run, resources, steps)
            warnings += [*_checked(method, run, backbone, steps), *idle_regularizers(run), *idle_warmup(run)]
            data = resources.split(run).training
            warnings += idle_label_noise(run, data.labels, data.known_classes)
            warnings += idle_sharing(run, len(resources.pooled_images(run)) if run.shares_views else 0)
            warnings += [*backbone.file_warnings, *untrained_feature(run, backbone)]
    if problems:
        raise InputError(*problems)
    for warning in dict.fromkeys(warnings):
        if warning not in resources.warnings:
            resources.warnings.add(warning)
            log.warning("%s", warning)


def _method(run: Run) -> Method:
    try:
        method = run.method.build(run.arguments("method"))
    except Exception as error:
        raise InputError(_cannot_be_built(run.method, error, "method")) from None
    if not hasattr(method, "training"):
        raise InputError(Problem(f"{run.method.portable_name}.__init__ must call super().__init__()", key="method"))
    return method


def _checked(method: Method, run: Run, backbone: Backbone, steps: int) -> list[str]:
    """The method's own warnings."""
    try:
        with exits_as_errors():
            return list(method.check_settings(backbone, run.epochs, steps) or ())
    except InputError:
        raise
    except Exception as error:
        raise InputError(Problem(f"{run.method.portable_name} refuses its settings: {error}", key="method")) from None


def _cannot_be_built(component: Component, error: Exception, key: str) -> Problem:
    return Problem(f"{component.portable_name} cannot be built: {type(error).__name__}: {error}", key=key)


def _misfits(run: Run, resources: Resources, steps: int) -> Iterator[Problem]:
    data = resources.split(run).training
    images, k = len(data.labels), run.settings.get("method.k")
    if run.epochs and not steps:
        only_labelled = run.batches.sampler == "labelled"
        drawn = f"{(data.labels >= 0).sum()} labelled images to pre-train on" if only_labelled else f"{images} images"
        yield Problem(f"is {run.train.batch_size}, but there are only {drawn}", "Lower it.", "train.batch_size")
    if isinstance(k, int) and not data.known_classes <= k <= images:
        message = f"is {k}, and must lie between the {data.known_classes} known classes and the {images} images"
        yield Problem(message, key="method.k")
    for key, in_use in (("method.k_max", k == "estimated"), ("evaluate.k_max", run.evaluate.k != "known")):
        if in_use and run.settings.get(key, data.known_classes) < data.known_classes:
            yield Problem(f"is {run.settings[key]}, fewer than the {data.known_classes} known classes", key=key)
    if run.selection_rule and not run.reader.facts["has_truth"]:
        yield Problem("the authors' rule needs ground truth, which this data lacks", key="method.selection")
    if run.label_budget and (run.hold_out or not run.reader.facts["has_truth"]):
        fix = "Use search.objective: oracle." if run.hold_out else "Use another method."
        yield Problem(f"{run.method.title} asks for hidden labels, and there are none to give here", fix, "method")
    elif run.label_budget >= (hidden := int((data.labels < 0).sum())) and run.label_budget:
        message = f"is {run.label_budget}, which would leave none of the {hidden} unlabelled images without a label"
        yield Problem(message, "Lower it.", "method.label_budget")
    if run.dataset.label_noise and data.known_classes < 2:
        yield Problem("needs at least two known classes", key="dataset.label_noise")
    backbone = resources.backbone(run)
    if (run.backbone.tail_blocks or 0) > backbone.block_count:
        message = f"is {run.backbone.trainable_blocks}, but {run.backbone.name} has {backbone.block_count} blocks"
        yield Problem(message, "To train the whole model, write all.", "backbone.trainable_blocks")
    if isinstance(backbone, ConvNet) and run.backbone.features != BackboneSettings.features:
        message = f"{run.backbone.name} has no tokens: its feature is the mean of its last map"
        yield Problem(message, "Remove this key.", "backbone.features")
    if isinstance(backbone, ConvNet) and run.backbone.lora_rank:
        yield Problem(
            f"{run.backbone.name} has no transformer blocks to adapt", "Remove this key.", "backbone.lora_rank"
        )
    if run.backbone.lora_rank and not run.backbone.trainable_blocks:
        yield Problem(
            "adapts the trainable blocks, and there are none", "Raise trainable_blocks.", "backbone.lora_rank"
        )
    if run.epochs and run.batches.sampler == "half_labelled" and (data.labels >= 0).all():
        yield Problem("draws unlabelled images, and there are none", "Use shuffled.", "train.sampler")
    yield from _misfit_views(run)
    if run.shares_views and resources.trunk(run).is_empty:
        message = "shares the output of a transformer's frozen blocks, and this run has none"
        yield Problem(message, "Remove this key.", "train.shared_views")
    width = run.backbone.feature_dim or backbone.feature_width(run.backbone.features)
    for term in run.terms:
        try:
            build_term(term, width, data.classes or data.known_classes)
        except Exception as error:
            yield _cannot_be_built(term.component, error, "regularizer")


def _misfit_views(run: Run) -> Iterator[Problem]:
    wanted, title = len(run.batches.views), run.method.title
    if len(run.augmentations) != wanted:
        yield Problem(f"has {count(len(run.augmentations), 'view')}, and {title} trains on {wanted}", key="train.views")
    if run.shares_views and run.banked_views:
        yield Problem("makes fresh views, and train.view_bank reads fixed ones", "Keep one.", "train.shared_views")
    if 0 < run.banked_views < (most := most_views(run)):
        yield Problem(
            f"is {run.banked_views}, and {title} takes {most} different views", "Raise it.", "train.view_bank"
        )
