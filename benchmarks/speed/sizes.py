"""What is measured: the recipes, at full size and at a size that takes a minute."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Settings = dict[str, Any]
# Each is taken, and written down, by itself.
Measurements = dict[str, Callable[[], Any]]


@dataclass(frozen=True)
class Size:
    # For single steps, on generated photographs of `photo_size`. The batch is a multiple of the trunk's chunk, so
    # that every step has the same share of it.
    step: Settings
    photo_size: tuple[int, int]
    steps_on_a_cpu: int
    # For whole commands, on real images.
    grid: Settings
    parts: tuple[str, ...]


FULL = Size(
    step={
        "backbone": {"name": "vit_base_patch16_224", "weights": "random", "image_size": 224},
        "train": {"batch_size": 128},
    },
    photo_size=(500, 375),
    steps_on_a_cpu=2,
    grid={
        "backbone": {"name": "facebook/dinov2-small", "image_size": 56},
        "method": {"name": "simgcd", "hidden_dim": 512, "entropy_weight": 4},
        "train": {"epochs": 4},
    },
    parts=("steps", "tables", "arithmetic", "methods", "projection", "commands", "grid", "quickstart", "growth"),
)
QUICK = Size(
    step={
        "backbone": {"name": "vit_tiny_patch16_224", "weights": "random", "image_size": 64},
        "method": {"hidden_dim": 256},
        "train": {"batch_size": 64},
    },
    photo_size=(128, 112),
    steps_on_a_cpu=2,
    grid={
        "dataset": {"name": "digits", "max_per_class": 40},
        "backbone": {"name": "test_vit", "weights": "random", "image_size": 32},
        "method": {"name": "simgcd", "hidden_dim": 64},
        "train": {"epochs": 2},
    },
    parts=("steps", "tables", "grid", "commands"),
)


def bia_sweep(runs: int) -> Settings:
    """The first run has BIA's usual weight, and is the one that the plain loop trains."""
    return {"regularizer": ["bia"], "regularizer.weight": [0.004 * (1 + place / 8) for place in range(runs)]}


def real_images(folder: Path | None) -> Settings:
    """A folder with one folder to a class, of which four fifths are known; or scikit-learn's digits."""
    if folder is None:
        return {"name": "digits"}
    classes = sum(path.is_dir() for path in folder.iterdir())
    return {"name": "folder", "root": str(folder.resolve()), "known_classes": classes * 4 // 5}
