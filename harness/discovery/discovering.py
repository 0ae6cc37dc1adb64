"""Training on a few labelled classes and a folder of other images, and sorting those."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch

from harness.data.listing import image_files
from harness.discovery.assignments import assignments_csv
from harness.discovery.gallery import gallery
from harness.errors import InputError, Problem
from harness.execution.launching import launching
from harness.execution.options import Options
from harness.opened_run import OpenedRun
from harness.recipe import Recipe, load_recipe
from harness.recipe.shipped import FOLDER
from harness.reporting.folder import write_files
from harness.store.history import History
from harness.store.store import Store
from harness.text import count

DEFAULTS = FOLDER / "_discover.yaml"
# A small set gets more epochs than the defaults have, and a tiny one smaller batches.
_LEAST_STEPS, _MOST_EPOCHS, _LEAST_BATCHES = 150, 50, 2


class DiscoveryError(Exception):
    """The run has failed or diverged."""


@dataclass(frozen=True)
class Request:
    labelled: Path
    unlabelled: Path
    classes: int | None
    overrides: list[str]

    def recipe(self, sizes: dict[str, int] | None = None) -> Recipe:
        dataset = {"name": "partly_labelled", "root": self.labelled, "unlabelled": self.unlabelled}
        written = {"name": "discover", "extends": DEFAULTS, "dataset": dataset | {"total_classes": self.classes}}
        recipe = load_recipe(written | (sizes or {}), self.overrides)
        if len(recipe.runs) > len(recipe.runs[-1].stages):
            fix = "For a grid or several seeds, write a recipe with the data set partly_labelled."
            raise InputError(Problem("bia discover trains one run", fix))
        return recipe


@dataclass(frozen=True)
class Discovery:
    """`assignments` has a row for each image of the unlabelled folder."""

    run_id: str
    assignments: pd.DataFrame
    summary: str
    warnings: list[str]


def discover(request: Request, store: Store, options: Options, out: Path) -> Discovery:
    """Train, unless the store has the run, and write assignments.csv and index.html into `out`."""
    with launching(store, options) as launcher:
        run = request.recipe().runs[-1]
        recipe = request.recipe(
            _sizes(len(launcher.resources.split(run).truth), run.train.batch_size, run.train.epochs)
        )
        record = launcher.train(recipe)[recipe.runs[-1]]
        if (history := History.of(record)).status() != "finished":
            raise DiscoveryError(f"training has {history.status()}: {history.message}")
        finished = OpenedRun(record, options.device)
        images = finished.images.join(finished.assignments(torch.from_numpy(finished.features)))
    # A label that the user gave stands, whatever the model makes of the image.
    images.loc[images.labelled, ["is_new", "confidence"]] = False, 1.0
    images["group"] = images["group"].mask(images.labelled, images["class"])
    rows = {Path(name).resolve(): row for row, name in enumerate(images.name)}
    files = image_files(request.unlabelled)
    listed = images.iloc[[rows[file.resolve()] for file in files]].assign(path=[*map(str, files)])
    summary = _summary(listed, finished, request)
    page = gallery(listed[~listed.labelled], images[images.labelled], summary, record.run_id)
    warnings = write_files(out, {"assignments.csv": assignments_csv(listed), "index.html": page})
    return Discovery(record.run_id, listed, summary, warnings)


def _sizes(images: int, batch_size: int, epochs: int) -> dict[str, int]:
    batch_size = max(min(batch_size, images // _LEAST_BATCHES), 2)
    needed = -(-_LEAST_STEPS // max(images // batch_size, 1))
    return {"train.batch_size": batch_size, "train.epochs": max(epochs, min(needed, _MOST_EPOCHS))}


def _summary(listed: pd.DataFrame, finished: OpenedRun, request: Request) -> str:
    task, sorted_here = finished.model.trained.task, listed[~listed.labelled]
    new = sorted_here[sorted_here.is_new]
    text = (
        f"Of {len(sorted_here):,} unlabelled images, {len(sorted_here) - len(new):,} went to the {task.known_classes} "
        f"known classes and {len(new):,} to {count(new.group.nunique(), 'new group')}."
    )
    if not request.classes:
        text += f" The number of classes, {task.classes}, is an estimate and can be far off: --classes sets it."
    return f"{text} There is no ground truth, so no accuracy can be given."
