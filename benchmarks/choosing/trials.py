"""Training the same random settings in each of the ways that a candidate objective needs."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.choosing.sources import PARTS, class_folders
from harness.execution.launching import enrol, train_missing
from harness.execution.resources import Resources
from harness.recipe import Run, load_recipe
from harness.recipe.schema import HOLD_OUT
from harness.runtime.devices import Machine
from harness.scoring.answers import Answers
from harness.store.history import History
from harness.store.record import Record
from harness.store.store import Store
from harness.training import checkpoints
from harness.training.building import build_method, task_of
from harness.training.passes import features_of

TRIALS = 24
SEED = 1000
# Each way's seed, and the shares of classes and of images whose labels it holds out, with the seed of that.
WAYS = {
    "whole": (SEED, None),
    "other_seed": (0, None),
    "held_out": (SEED, (0.25, 0.25, SEED)),
    "second_fold": (SEED, (0.25, 0.25, SEED + 1)),
    "fewer_held_out": (SEED, (0.1, 0.1, SEED)),
}
_SHAPES = {"cub": (112, 20), "cifar100": (56, 25), "fashion_mnist": (56, 60)}
_METHODS = {
    "simgcd": ({"teacher_warmup_epochs": 3}, "method.entropy_weight", (0.5, 8)),
    "cms": ({"output_dim": 256}, "method.unsup_temperature", (0.1, 1)),
}


@dataclass(frozen=True)
class Draw:
    """One search: `number` decides the known classes and the settings that are tried."""

    source: str
    part: str
    method: str
    number: int
    imbalance: float = 1.0
    epochs: int = 9

    def __str__(self) -> str:
        return f"{self.source}-{self.part}-{self.method}-{self.number}"

    def runs(self, way: str, folder: Path) -> list[Run]:
        root, (side, images) = class_folders(self.source, self.part, folder), _SHAPES[self.source]
        random = np.random.default_rng([PARTS.index(self.part), self.number])
        names = random.permutation(sorted(path.name for path in root.iterdir())).tolist()
        fixed, own_key, own_range = _METHODS[self.method]
        space = {"train.lr": (1e-3, 0.3), "regularizer.weight": (1e-4, 0.1), own_key: own_range}
        points = [
            {key: [float(np.exp(random.uniform(*np.log(ends))))] for key, ends in space.items()} for _ in range(TRIALS)
        ]
        seed, shares = WAYS[way]
        dataset = {"name": "folder", "root": str(root), "known_classes": names[: len(names) // 2]}
        recipe = {
            "dataset": dataset | {"max_per_class": images, "imbalance": self.imbalance},
            "backbone": {"name": "facebook/dinov2-small", "image_size": side},
            "method": {"name": self.method, "hidden_dim": 512} | fixed,
            "regularizer": "bia",
            "train": {"epochs": self.epochs, "batch_size": 64, "view_bank": 2},
            "evaluate": {"every": 0},
            "seeds": [seed],
            "grid": points,
        }
        held = dict(zip(("classes", "images", "seed", "label_noise"), (*shares, 0.0), strict=True)) if shares else {}
        held = {HOLD_OUT + name: value for name, value in held.items()}
        return [replace(run, settings=run.settings | held) for run in load_recipe(recipe).runs]


def outcomes(draw: Draw, way: str, folder: Path) -> dict[str, np.ndarray]:
    """Each trial's `score`, which is NaN if it diverged, and what else a candidate may read. They are kept."""
    if not (path := folder / f"trials-{draw}-{way}.npz").exists():
        runs, store = draw.runs(way, folder), Store(folder / f"store-{draw}-{way}")
        resources = Resources(Machine.choose("auto", loaders=0))
        store.create()
        records = enrol(replace(load_recipe({"dataset": "digits"}), runs=runs), store, resources)
        train_missing(records, resources, TRIALS)
        split, feed = resources.split(runs[0]), resources.feed(runs[0])
        frozen = features_of(feed.trunk.tail(runs[0].backbone).eval(), feed.centre_views(), len(split.truth))
        rows = [_outcome(run, records[run], resources) for run in runs]
        whole = next(row for row in rows if row)
        blank = {name: np.full_like(value, np.nan if name == "score" else 0) for name, value in whole.items()}
        stacked = {name: np.stack([(row or blank)[name] for row in rows]) for name in whole}
        np.savez(path, labels=split.training.labels, frozen=frozen.cpu().numpy(), **stacked)
        shutil.rmtree(store.folder)
    return dict(np.load(path))


@torch.no_grad()
def _outcome(run: Run, record: Record, resources: Resources) -> dict[str, np.ndarray] | None:
    if (history := History.of(record)).status() != "finished":
        return None
    found = {"score": np.array(history.scores["known"]["metrics"][f"{'held_out_' * bool(run.hold_out)}acc_all"])}
    if run.hold_out:
        return found
    data, feed = resources.split(run).training, resources.feed(run)
    labels = torch.from_numpy(data.labels).to(resources.machine.device)
    method = build_method(run, task_of(run, labels, data.known_classes, data.classes), feed.trunk)
    method.load_state_dict(checkpoints.read(record.weights)["model"])
    features = features_of(method.features, feed.centre_views(), len(labels))
    augmented = features_of(method.features, feed.random_views(np.arange(len(labels)), 1, "agreement"), len(labels))
    clusters = [Answers(method).for_training_images(rows).cpu().numpy() for rows in (features, augmented)]
    return found | {"features": features.half().cpu().numpy(), "clusters": clusters[0], "other_view": clusters[1]}
