"""What a cohort will cost, from counting its arithmetic. These are estimates, made without torch or the weights."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.caches.names import name_prefix, rows_at_hand
from harness.planning.cohorts import Cohort, most_views, pool_key, stream_key, tail_blocks, trunk_key
from harness.planning.method_work import Work
from harness.planning.pooling import pooled_images, pooled_views
from harness.planning.shapes import Shape
from harness.recipe import Run

# An optimiser step is bound by memory; it takes as long as about this many operations for each weight.
_FLOPS_PER_UPDATE = 150
# So is reading tokens and standardising them, for each byte that they have in float32.
_FLOPS_PER_BYTE_READ = 45
_PROCESS_BYTES = 1e9
MOST_RESIZED_BYTES = 4e9
# Work that more cores do not shorten, in seconds on an AMD EPYC core with AVX2.
LAUNCH_SECONDS = 15.0  # imports, the backbone, MLflow's database and the report
_RUN_SECONDS = 0.4  # making, saving and recording a run
_STEP_SECONDS = 0.008
_EVALUATION_SECONDS = 0.05
_IMAGE_SECONDS, _PIXEL_SECONDS = 2e-4, 6e-8  # loading


@dataclass(frozen=True)
class Cost:
    """`float32_flops` are those of its `flops` that half precision does not speed up."""

    flops: float
    memory_bytes: float
    disk_bytes: float
    host_seconds: float = 0.0
    loading_seconds: float = 0.0
    float32_flops: float = 0.0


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


def cohort_cost(cohort: Cohort, images_of: Callable[[Run], int], cached: CachedRows | None = None) -> Cost:
    """Without `cached`, filling the caches is free."""
    runs = [runs[0] for runs in cohort.trainings]
    leader, shape = cohort.leader, Shape.of(cohort.leader)
    costs = [_run_cost(run, shape, images_of(run)) for run in runs]
    costs += [_cache_cost(own, shape, images_of(own[0]), cached) for own in _grouped(runs, trunk_key) if cached]
    costs += [_reading_cost(own, shape, images_of(own[0])) for own in _grouped(runs, stream_key)]
    if leader.shares_views:
        costs.append(_pool_cost(runs, shape, images_of))
    elif not leader.banked_views:
        costs.append(_live_cost(runs, shape, images_of(leader)))
    working = max(_working_bytes(run, shape) for run in runs)
    costs.append(Cost(0, _PROCESS_BYTES + 4 * shape.depth * shape.block_weights + working, 0))
    return Cost(*map(sum, zip(*(vars(cost).values() for cost in costs), strict=True)))


def _grouped(runs: list[Run], key: Callable[[Run], str]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def _trunk_flops(run: Run, shape: Shape) -> float:
    return (shape.depth - _own_blocks(run, shape)) * shape.block_flops


def _decoding_seconds(run: Run) -> float:
    return _IMAGE_SECONDS + _PIXEL_SECONDS * run.backbone.image_size**2


def _cache_cost(runs: list[Run], shape: Shape, images: int, cached: CachedRows) -> Cost:
    run = max(runs, key=lambda run: run.epochs)
    if run.reads_pixels:
        return Cost(0, 0, 0)
    centre = cached.add(run, None, images) if tail_blocks(run) else 0  # an empty trunk's is not cached
    banked = sum(cached.add(run, view, images) for view in run.bank_contents if run.epochs)
    flops, disk = _trunk_flops(run, shape), (centre + banked / 2) * shape.input_bytes
    return Cost((centre + banked) * flops, 0, disk, 0, (centre + banked) * _decoding_seconds(run), centre * flops)


def _reading_cost(runs: list[Run], shape: Shape, images: int) -> Cost:
    """Fetching and standardising the tokens that a stream's runs all read."""
    epochs, passes = max(run.epochs for run in runs), {run.views_before_epoch for run in runs}
    views = epochs * (_drawn(runs[0], images) * len(runs[0].augmentations) + images * sum(passes))
    flops = (views + images * max(map(evaluation_count, runs))) * shape.input_bytes * _FLOPS_PER_BYTE_READ
    return Cost(flops, 0, 0, float32_flops=flops)


def _live_cost(runs: list[Run], shape: Shape, images: int) -> Cost:
    leader, epochs = runs[0], max(run.epochs for run in runs)
    passes, drawn = {run.views_before_epoch for run in runs} - {0}, _drawn(leader, images)
    views = 0 if leader.reads_pixels else epochs * (drawn * len(leader.augmentations) + images * sum(passes))
    resized = _resized_bytes(leader, images) if epochs > 1 else 0
    decoded = images if resized else epochs * (drawn + images * len(passes))
    return Cost(views * _trunk_flops(leader, shape), resized, 0, 0, decoded * _decoding_seconds(leader))


def _pool_cost(runs: list[Run], shape: Shape, images_of: Callable[[Run], int]) -> Cost:
    leader, epochs = runs[0], max(run.epochs for run in runs)
    images, views = pooled_images(runs, images_of), pooled_views(runs, images_of)
    train, windows = leader.train, math.ceil(images / leader.train.window) or 1
    trunks, resized = {_trunk_flops(run, shape) for run in runs}, _resized_bytes(leader, images) if epochs > 1 else 0
    held = len(trunks) * max(map(most_views, runs)) * images / windows * shape.input_bytes
    loading = (images if resized else views) * _decoding_seconds(leader)
    return Cost(views * max(trunks), resized + held / (1 if train.precision == "fp32" else 2), 0, 0, loading)


def _resized_bytes(run: Run, images: int) -> float:
    """0 where the images are decoded for each use. They are taken to be of 4:3."""
    needed = images * 3 * 4 / 3 * (run.backbone.image_size * 8 / 7) ** 2
    return needed if needed < MOST_RESIZED_BYTES and {*run.augmentations} <= {"crop", "crop_upend"} else 0


def _own_blocks(run: Run, shape: Shape) -> int:
    return tail_blocks(run) or shape.depth


def _full_blocks(run: Run, shape: Shape) -> int:
    """How many of a run's own blocks work on every token."""
    takes_shortcut = tail_blocks(run) and run.backbone.features == "cls" and run.batches.reads != "maps"
    takes_shortcut = takes_shortcut and not Work.of(run).reads_prompts
    has_class_token = not re.search("siglip|_gap_", run.backbone.name)
    return _own_blocks(run, shape) - bool(takes_shortcut and has_class_token)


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


def _trial_views(run: Run, images: int) -> int:
    """Each halving of the range tries two values of K. A regularised run is taken to share its baseline's trials."""
    if run.terms or not run.tries_k:
        return 0
    trials = 2 * min(run.settings["method.k_max"], images).bit_length()
    return trials * min(run.settings["method.trial_epochs"], run.epochs) * _drawn(run, images) * len(run.augmentations)


def _run_cost(run: Run, shape: Shape, images: int) -> Cost:
    work = Work.of(run)
    mlp_weights, wide_weights = work.head_weights(shape.width), work.wide_weights
    weights = _own_blocks(run, shape) * shape.block_weights + mlp_weights + wide_weights
    forward = _full_blocks(run, shape) * shape.block_flops + shape.class_token_flops + 2 * work.heads * mlp_weights
    own_trunk = _trunk_flops(run, shape) if run.reads_pixels else 0
    evaluations, drawn = evaluation_count(run), _drawn(run, images)
    # A test split is taken to be as large as the training set.
    evaluated = evaluations * images * (1 + run.dataset.is_scored_on_test)
    per_view = (1 + 2 * _trained_share(run, shape) + work.teachers) * forward + work.trunk_passes * own_trunk
    steps = run.epochs * (drawn // run.train.batch_size)
    views = drawn * run.epochs * len(run.augmentations) * work.copies
    # It shares these views with no other run. ActiveGCD has half its budget on average.
    chosen = steps * work.concept_views + run.epochs * run.label_budget + _trial_views(run, images)
    training = (views + chosen) * per_view + steps * 4 * work.heads * work.projection_dim * wide_weights
    training += chosen * (shape.input_bytes * _FLOPS_PER_BYTE_READ if run.banked_views else _trunk_flops(run, shape))
    searched = 2 * images * run.views_before_epoch * work.searched_dim
    in_float32 = run.epochs * (images * run.views_before_epoch * forward + drawn * len(run.augmentations) * searched)
    in_float32 += evaluated * (forward + own_trunk) + steps * _FLOPS_PER_UPDATE * (weights + 4 * wide_weights)
    host = _RUN_SECONDS + steps * _STEP_SECONDS + evaluations * _EVALUATION_SECONDS
    features = 4 * images * shape.width * (1 + run.views_before_epoch)
    return Cost(training + in_float32, 8 * weights + features, 4 * weights, host, 0, in_float32)


def _working_bytes(run: Run, shape: Shape) -> float:
    """A batch's inputs, and what the backward pass keeps of each block that it goes through."""
    blocks = shape.depth if run.reads_pixels else _full_blocks(run, shape) * _trained_share(run, shape)
    return len(run.augmentations) * run.train.batch_size * (6 * shape.input_bytes + blocks * shape.kept_bytes)
