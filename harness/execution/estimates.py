"""What a cohort will cost, from counting its arithmetic. These are estimates, made without torch or the weights."""

import re
import shutil
import time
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
_GPU_FLOPS = {"fp32": 15e12, "bf16": 100e12, "fp16": 100e12}
# A CPU runs a transformer at about this share of its speed on one large matrix product.
_CPU_EFFICIENCY = 0.75
# An optimiser step is bound by memory; it takes as long as about this many operations for each weight.
_FLOPS_PER_UPDATE = 250
_PROCESS_BYTES = 1e9


@dataclass(frozen=True)
class Speed:
    flops: dict[str, float]
    description: str

    @classmethod
    def of(cls, device: str) -> "Speed":
        if device.startswith("cuda") or (device == "auto" and _has_nvidia_gpu()):
            return cls(_GPU_FLOPS, "a GPU assumed to sustain 15 TFLOP/s in float32, about an A100")
        flops = _CPU_EFFICIENCY * _matrix_product_speed()
        return cls(dict.fromkeys(_GPU_FLOPS, flops), f"this CPU, at about {flops / 1e9:.0f} GFLOP/s")


def _has_nvidia_gpu() -> bool:
    return shutil.which("nvidia-smi") is not None


def _matrix_product_speed() -> float:
    import numpy as np

    matrix = np.ones((768, 768), dtype=np.float32)
    timings = []
    for _ in range(5):
        started = time.perf_counter()
        matrix @ matrix
        timings.append(time.perf_counter() - started)
    return 2 * 768**3 / min(timings)


@dataclass(frozen=True)
class Cost:
    flops: float
    memory_bytes: float
    disk_bytes: float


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
    def token_bytes(self) -> int:
        return 4 * self.tokens * self.width


def cohort_cost(cohort: Cohort, images: int, made: set[object] | None = None) -> Cost:
    """`made` holds the caches that earlier cohorts pay for, and gains this cohort's. Without it caches are free."""
    leader, runs = cohort.leader, [runs[0] for runs in cohort.trainings]
    shape = Shape.of(leader)
    trunk_flops = (shape.depth - max(leader.backbone.trainable_blocks, 1)) * shape.block_flops
    views, disk = 0, 0.0
    if not leader.method.facts["reads_pixels"]:
        bank = (trunk_key(leader), leader.banked_views, leader.bank_seed)
        for cache, count, share in ((trunk_key(leader), 1, 1.0), (bank, leader.banked_views, 0.5)):
            if made is not None and cache not in made:
                made.add(cache)
                views, disk = views + count, disk + images * count * shape.token_bytes * share
        if not leader.banked_views:
            passes = sum({run.method.facts["views_before_epoch"] for run in runs})
            views += max(run.epochs for run in runs) * (2 + passes)
    own = [_run_cost(run, shape, images, trunk_flops) for run in runs]
    working = max(_working_bytes(run, shape) for run in runs)
    return Cost(
        images * views * trunk_flops + sum(cost.flops for cost in own),
        _PROCESS_BYTES + 4 * shape.depth * shape.block_weights + working + sum(cost.memory_bytes for cost in own),
        disk + sum(cost.disk_bytes for cost in own),
    )


def _full_blocks(run: Run) -> int:
    """How many of a run's own blocks work on every token."""
    return max(run.backbone.trainable_blocks, 1) - (run.backbone.features == "cls")


def _run_cost(run: Run, shape: Shape, images: int, trunk_flops: float) -> Cost:
    method, facts = run.section("method"), run.method.facts
    hidden, projection = method.get("hidden_dim", 0), method.get("projection_dim", 0)
    mlp_weights, wide_weights = hidden * (shape.width + hidden + projection), projection * method.get("output_dim", 0)
    weights = max(run.backbone.trainable_blocks, 1) * shape.block_weights + mlp_weights + wide_weights
    forward = _full_blocks(run) * shape.block_flops + 2 * (shape.block_weights + mlp_weights) + 100 * shape.token_bytes
    own_trunk = trunk_flops if facts["reads_pixels"] else 0
    evaluations = 1 + (run.epochs // run.evaluate.every if run.evaluate.every else 0)
    per_image = run.epochs * (2 * (3 * forward + 1.5 * own_trunk) + facts["views_before_epoch"] * forward)
    per_step = _FLOPS_PER_UPDATE * weights + 6 * projection * wide_weights
    flops = images * (per_image + evaluations * (forward + own_trunk) + run.epochs * per_step / run.train.batch_size)
    features = 4 * images * shape.width * (1 + facts["views_before_epoch"])
    return Cost(flops, 8 * weights + features, 4 * weights)


def _working_bytes(run: Run, shape: Shape) -> float:
    """A batch's tokens, and what the backward pass keeps of each block that it goes through."""
    blocks = shape.depth if run.method.facts["reads_pixels"] else _full_blocks(run)
    return 2 * run.train.batch_size * shape.token_bytes * (6 + 18 * blocks)
