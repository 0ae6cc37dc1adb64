"""What a cohort will cost, from counting its arithmetic. These are estimates, made without torch or the weights."""

import math
import re
from dataclasses import dataclass

from harness.execution.cohorts import Cohort, trunk_key
from harness.recipe import Run

# Width and depth by the size in a model's name. An unknown model is taken for a base one.
_SIZES = {
    "test_vit": (64, 6),
    "tiny": (192, 12),
    "small": (384, 12),
    "large": (1024, 24),
    "huge": (1280, 32),
    "giant": (1536, 40),
}
_SHORT_NAMES = {"vits": "small", "vitl": "large", "vitg": "giant"}
# An optimiser step is bound by memory; it takes as long as about this many operations for each weight.
_FLOPS_PER_UPDATE = 150
# The class token's attention has so few queries that its products run this many times slower than others.
_THIN_PRODUCTS = 2.5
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


@dataclass(frozen=True)
class Shape:
    width: int
    depth: int
    tokens: int

    @classmethod
    def of(cls, run: Run) -> "Shape":
        name = run.backbone.name.lower()
        name += "".join(size for short, size in _SHORT_NAMES.items() if short in name)
        width, depth = next((shape for size, shape in _SIZES.items() if size in name), (768, 12))
        found = re.search(r"(?:patch|vit[sblg])(\d+)", name)
        patch = int(found[1]) if found else 14 if "dinov2" in name else 16
        return cls(width, depth, (run.backbone.image_size // patch) ** 2 + 1)

    @property
    def block_weights(self) -> int:
        return 12 * self.width**2

    @property
    def block_flops(self) -> int:
        return self.tokens * (2 * self.block_weights + 4 * self.tokens * self.width)

    @property
    def class_token_flops(self) -> float:
        return 2 * self.block_weights + _THIN_PRODUCTS * 4 * self.tokens * self.width * (self.width // 64)

    @property
    def token_bytes(self) -> int:
        return 4 * self.tokens * self.width


def cohort_cost(cohort: Cohort, images: int, made: set[object] | None = None) -> Cost:
    """`made` holds the caches that earlier cohorts pay for, and gains this cohort's. Without it caches are free."""
    leader, runs = cohort.leader, [runs[0] for runs in cohort.trainings]
    shape = Shape.of(leader)
    trunk_flops = (shape.depth - max(leader.backbone.trainable_blocks, 1)) * shape.block_flops
    epochs, passes = max(run.epochs for run in runs), {run.method.facts["views_before_epoch"] for run in runs} - {0}
    # For each image: how often it is decoded, and how many of its views go through the shared trunk.
    decodings, views, disk = 0 if leader.banked_views else epochs * (1 + len(passes)), 0, 0.0
    if not leader.method.facts["reads_pixels"]:
        bank = (trunk_key(leader), leader.banked_views, leader.bank_seed)
        for cache, count, share in ((trunk_key(leader), 1, 1.0), (bank, leader.banked_views, 0.5)):
            if count and made is not None and cache not in made:
                made.add(cache)
                decodings, views = decodings + 1, views + count
                disk += images * count * shape.token_bytes * share
        views += 0 if leader.banked_views else epochs * (2 + sum(passes))
    own = [_run_cost(run, shape, images, trunk_flops) for run in runs]
    working = max(_working_bytes(run, shape) for run in runs)
    loading = images * decodings * (_IMAGE_SECONDS + _PIXEL_SECONDS * leader.backbone.image_size**2)
    return Cost(
        images * views * trunk_flops + sum(cost.flops for cost in own),
        _PROCESS_BYTES + 4 * shape.depth * shape.block_weights + working + sum(cost.memory_bytes for cost in own),
        disk + sum(cost.disk_bytes for cost in own),
        sum(cost.host_seconds for cost in own),
        loading,
    )


def _full_blocks(run: Run) -> int:
    """How many of a run's own blocks work on every token."""
    return max(run.backbone.trainable_blocks, 1) - (run.backbone.features == "cls")


def evaluation_count(run: Run) -> int:
    """Those along the way, and the last."""
    return max(math.ceil(run.epochs / run.evaluate.every), 1) if run.evaluate.every else 1


def _run_cost(run: Run, shape: Shape, images: int, trunk_flops: float) -> Cost:
    method, facts = run.section("method"), run.method.facts
    hidden, projection = method.get("hidden_dim", 0), method.get("projection_dim", 0)
    mlp_weights, wide_weights = hidden * (shape.width + hidden + projection), projection * method.get("output_dim", 0)
    weights = max(run.backbone.trainable_blocks, 1) * shape.block_weights + mlp_weights + wide_weights
    forward = _full_blocks(run) * shape.block_flops + shape.class_token_flops + 2 * mlp_weights
    own_trunk = trunk_flops if facts["reads_pixels"] else 0
    evaluations = evaluation_count(run)
    per_image = run.epochs * (2 * (3 * forward + 1.5 * own_trunk) + facts["views_before_epoch"] * forward)
    per_step = _FLOPS_PER_UPDATE * weights + 5 * projection * wide_weights
    steps = run.epochs * (images // run.train.batch_size)
    flops = images * (per_image + evaluations * (forward + own_trunk)) + steps * per_step
    host = _RUN_SECONDS + steps * _STEP_SECONDS + evaluations * _EVALUATION_SECONDS
    features = 4 * images * shape.width * (1 + facts["views_before_epoch"])
    return Cost(flops, 8 * weights + features, 4 * weights, host)


def _working_bytes(run: Run, shape: Shape) -> float:
    """A batch's tokens, and what the backward pass keeps of each block that it goes through."""
    blocks = shape.depth if run.method.facts["reads_pixels"] else _full_blocks(run)
    return 2 * run.train.batch_size * shape.token_bytes * (6 + 18 * blocks)
