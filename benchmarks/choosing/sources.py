"""Three sources of images, each cut in two: one part to choose ideas on, and one to report on.

CUB's and CIFAR-100's parts share no class. Fashion-MNIST has only ten, so its parts share no image.
"""

import os
from pathlib import Path

import numpy as np

from harness.data.opening import read_pool
from harness.data.pool import Pool
from harness.execution.resources import Resources
from harness.recipe import load_recipe
from harness.runtime.devices import Machine
from harness.training.passes import features_of

PARTS = ("development", "test")
# The classes of a part, and the images of each.
SIZES = {"cub": (50, 30), "cifar100": (40, 40), "fashion_mnist": (10, 60)}
_DEBIAN_FASHION = "/usr/share/datasets/fashion-mnist"


def class_folders(source: str, part: str, folder: Path) -> Path:
    """Save the part's images under `folder`, once, with a folder for each class."""
    root = folder / "images" / f"{source}-{part}"
    if root.exists():
        return root
    pool, (classes, images), half = _pool(source), SIZES[source], PARTS.index(part)
    order = np.random.default_rng(0).permutation(len(pool.class_names))
    shares_classes = len(order) < 2 * classes
    partial = root.with_suffix(".partial")
    for label in order if shares_classes else order[half * classes :][:classes]:
        (own := partial / f"class{label:03}").mkdir(parents=True, exist_ok=True)
        for index in np.flatnonzero(pool.labels == label)[half * images * shares_classes :][:images]:
            pool.images.open(index).save(own / f"{index:05}.png", compress_level=1)
    return partial.rename(root)


def _pool(source: str) -> Pool:
    data = Path(os.environ["BIA_DATA"])
    dataset = {
        "cub": {"name": "cub"},
        "cifar100": {"name": "folder", "root": str(data / "cifar100-6k")},
        "fashion_mnist": {"name": "fashion_mnist", "root": _DEBIAN_FASHION},
    }[source]
    return read_pool(load_recipe({"dataset": dataset, "method": "kmeans"}).runs[0])


def frozen_features(source: str, part: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """DINOv2-S's features of the part's images at 224 pixels, and their classes."""
    if not (path := folder / f"features-{source}-{part}.npz").exists():
        dataset = {"name": "folder", "root": str(class_folders(source, part, folder))}
        (run,) = load_recipe({"dataset": dataset, "backbone": "facebook/dinov2-small", "method": "kmeans"}).runs
        resources = Resources(Machine.choose("auto", loaders=0))
        truth, tail = resources.split(run).truth, resources.trunk(run).tail(run.backbone).eval()
        with resources.machine.computing():
            features = features_of(tail, resources.feed(run).centre_views(), len(truth))
        np.savez(path, features=features.cpu().numpy(), truth=truth)
    return np.load(path)["features"], np.load(path)["truth"]
