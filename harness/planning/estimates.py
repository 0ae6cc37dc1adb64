"""What a cohort will cost, from counting its arithmetic. These are estimates, made without torch or the weights."""

import math
from dataclasses import dataclass, field
from typing import Any

from harness.caches.names import name_prefix, rows_at_hand
from harness.planning.cohorts import Cohort, pool_key, tail_blocks
from harness.planning.shapes import Shape
from harness.recipe import Run
from harness.recipe.components import built_in

# An optimiser step is bound by memory; it takes as long as about this many operations for each weight.
_FLOPS_PER_UPDATE = 150
_PROCESS_BYTES = 1e9
# Work that more cores do not shorten, in seconds on the machine of docs/performance.md.
LAUNCH_SECONDS = 15.0  # imports, the backbone, MLflow's database and the report
_RUN_SECONDS = 0.4  # making, saving and recording a run
_STEP_SECONDS = 0.008
_EVALUATION_SECONDS = 0.05
_IMAGE_SECONDS, _PIXEL_SECONDS = 2e-4, 6e-8  # loading


@dataclass(frozen=True)
class Cost:
    flops: float
    memory_bytes: float
    disk_bytes: float
    host_seconds: float = 0.0
    loading_seconds: float = 0.0


@dataclass
class CachedRows:
    """How many images each cache has, with those that the cohorts planned so far will add."""

    _counts: dict[tuple[str, str], int] = field(default_factory=dict)

    def add(self, run: Run, view: tuple[str, int] | None, images: int) -> int:
        """Return how many of the run's images are still to compute. Smaller sets are taken to lie in larger ones."""
        key = pool_key(run), name_prefix(run, tail_blocks(run), view)
        before = self._counts[key] if key in self._counts else rows_at_hand(run, tail_blocks(run), view)
        self._counts[key] = max(before, images)
        return self._counts[key] - before


def cohort_cost(cohort: Cohort, images: int, cached: CachedRows | None = None) -> Cost:
    """Without `cached`, filling the caches is free."""
    leader, runs = cohort.leader, [runs[0] for runs in cohort.trainings]
    shape = Shape.of(leader)
    trunk_flops = (shape.depth - _own_blocks(leader, shape)) * shape.block_flops
    epochs, passes = max(run.epochs for run in runs), {run.views_before_epoch for run in runs} - {0}
    # For each image: how often it is decoded, and how many of its views go through the shared trunk.
    decodings, views, disk = 0.0 if leader.banked_views else epochs * (1 + len(passes)), 0.0, 0.0
    if not leader.reads_pixels:
        banked = leader.bank_contents if epochs else []
        centre = [None] if tail_blocks(leader) else []  # an empty trunk's is not cached
        for view in (*centre, *banked):
            missing = cached.add(leader, view, images) / images if cached else 0
            decodings, views = decodings + missing, views + missing
            disk += images * missing * shape.input_bytes * (1 if view is None else 0.5)
        views += 0 if leader.banked_views else epochs * (len(leader.augmentations) + sum(passes))
    own = [_run_cost(run, shape, images, trunk_flops) for run in runs]
    working = max(_working_bytes(run, shape) for run in runs)
    loading = _drawn(leader, images) * decodings * (_IMAGE_SECONDS + _PIXEL_SECONDS * leader.backbone.image_size**2)
    return Cost(
        images * views * trunk_flops + sum(cost.flops for cost in own),
        _PROCESS_BYTES + 4 * shape.depth * shape.block_weights + working + sum(cost.memory_bytes for cost in own),
        disk + sum(cost.disk_bytes for cost in own),
        sum(cost.host_seconds for cost in own),
        loading,
    )


def _own_blocks(run: Run, shape: Shape) -> int:
    return tail_blocks(run) or shape.depth


def _full_blocks(run: Run, shape: Shape) -> int:
    """How many of a run's own blocks work on every token."""
    takes_shortcut = tail_blocks(run) and run.backbone.features == "cls" and run.batches.reads != "maps"
    return _own_blocks(run, shape) - bool(takes_shortcut)


def _trained_share(run: Run, shape: Shape) -> float:
    """Of its own blocks. A convolutional network's frozen stages are among them."""
    return min((run.backbone.tail_blocks or shape.depth) / _own_blocks(run, shape), 1)


def _drawn(run: Run, images: int) -> int:
    """In an epoch. About half the images are labelled under NCD, and a quarter under GCD."""
    labelled = {"gcd": images // 4, "ncd": images // 2, "supervised": images}[run.dataset.task]
    return labelled if run.batches.sampler == "labelled" else images


def evaluation_count(run: Run) -> int:
    """Those along the way, and the last."""
    return max(math.ceil(run.epochs / run.evaluate.every), 1) if run.evaluate.every else 1


def _head_weights(method: dict[str, Any], width: int) -> int:
    """Of the layers that every row goes through."""
    hidden, projection = method.get("hidden_dim", 0), method.get("projection_dim", 0)
    if "hidden_layers" in method:
        hidden = hidden or 5 * width
        return hidden * (2 * width + max(method["hidden_layers"] - 1, 0) * hidden)
    if "heads" in method:
        copies = method["heads"] * (1 + bool(method.get("overclustering"))) * (1 + ("queue_size" in method))
        return copies * hidden * (width + projection)
    return hidden * (width + hidden + projection)


def _run_cost(run: Run, shape: Shape, images: int, trunk_flops: float) -> Cost:
    base = run.method.declared.built_in_base
    # A plug-in's own arguments may have our settings' names and other meanings.
    ours = built_in("method")[base].settings if base else {}
    method = {name: value for name, value in run.section("method").items() if name in ours}
    projection = method.get("projection_dim", 0)
    mlp_weights, wide_weights = _head_weights(method, shape.width), projection * method.get("output_dim", 0)
    weights = _own_blocks(run, shape) * shape.block_weights + mlp_weights + wide_weights
    forward = _full_blocks(run, shape) * shape.block_flops + shape.class_token_flops + 2 * mlp_weights
    own_trunk = trunk_flops if run.reads_pixels else 0
    evaluations, drawn = evaluation_count(run), _drawn(run, images)
    # A test split is taken to be as large as the training set.
    evaluated = evaluations * images * (1 + (run.dataset.task != "gcd"))
    per_view = (1 + 2 * _trained_share(run, shape)) * forward + 1.5 * own_trunk
    per_image = run.epochs * (len(run.augmentations) * per_view + run.views_before_epoch * forward)
    per_step = _FLOPS_PER_UPDATE * weights + 5 * projection * wide_weights
    steps = run.epochs * (drawn // run.train.batch_size)
    flops = drawn * per_image + evaluated * (forward + own_trunk) + steps * per_step
    host = _RUN_SECONDS + steps * _STEP_SECONDS + evaluations * _EVALUATION_SECONDS
    features = 4 * images * shape.width * (1 + run.views_before_epoch)
    return Cost(flops, 8 * weights + features, 4 * weights, host)


def _working_bytes(run: Run, shape: Shape) -> float:
    """A batch's inputs, and what the backward pass keeps of each block that it goes through."""
    blocks = shape.depth if run.reads_pixels else _full_blocks(run, shape) * _trained_share(run, shape)
    return len(run.augmentations) * run.train.batch_size * (6 * shape.input_bytes + blocks * shape.kept_bytes)
