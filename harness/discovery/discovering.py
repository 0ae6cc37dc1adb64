"""Training on a few labelled classes and a folder of other images, and sorting those."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from harness.discovery.assignments_csv import assignments_csv, write_results
from harness.discovery.gallery import gallery
from harness.errors import InputError, Problem
from harness.execution.launching import launching
from harness.execution.options import Options
from harness.inference.rebuilding import OpenedRun
from harness.recipe import Recipe, Run, load_recipe
from harness.recipe.shipped import FOLDER
from harness.reporting.wording import listed
from harness.store.history import History
from harness.store.store import Store
from harness.training.source import LEAST_MEAN_SIZE
from harness.utils.text import count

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
        if recipe.runs[-1].settings.get("dataset.unlabelled") != str(self.unlabelled.resolve()):
            raise InputError(Problem("the images to sort are named by --unlabelled alone", key="dataset"))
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
        recipe = request.recipe(_sizes(run, launcher.resources.data_summary(run)))
        record = launcher.train(recipe, repair=True)[recipe.runs[-1]]
        if (history := History.of(record)).status() != "finished":
            raise DiscoveryError(f"training has {history.status()}: {history.message}")
        finished = OpenedRun(record, options.device)
        levels = launcher.resources.data_summary(run)["levels"]
        images = finished.images.join(finished.assignments(torch.from_numpy(finished.features)))
    # A label that the user gave stands, whatever the model makes of the image.
    images.loc[images.labelled, ["is_new", "confidence"]] = False, 1.0
    images.loc[images.labelled, "group"] = images["class"]
    to_sort = run.reader.build(run.arguments("dataset")).images_to_sort(levels)
    rows = {content: at for at, content in enumerate(finished.contents)}
    assigned_images = images.iloc[[rows[content] for content in to_sort.digests()]].reset_index(drop=True)
    files = [request.unlabelled / Path(path).relative_to(to_sort.root) for path in to_sort.paths]
    assigned = images[~images.labelled]
    summary = _summary(assigned, finished, is_estimated=not run.settings["dataset.total_classes"])
    page = gallery(assigned, images[images.labelled], summary, record.run_id, levels)
    warnings = write_results(out, {"assignments.csv": assignments_csv(files, assigned_images), "index.html": page})
    if lost := [name for name in images["class"][images.labelled] if name not in finished.groups.names]:
        warnings.append(
            f"No cluster was matched to {listed(lost)}, so no image can be given to it. Try more --classes."
        )
    return Discovery(record.run_id, assigned_images, summary, warnings)


def _sizes(run: Run, data: dict[str, Any]) -> dict[str, int]:
    drawn = data["labelled"] if run.stages[0].batches.sampler == "labelled" else data["images"]
    batch_size = max(min(run.train.batch_size, drawn // _LEAST_BATCHES), 2)
    needed = -(-_LEAST_STEPS // max(data["images"] // batch_size, 1))
    return {"train.batch_size": batch_size, "train.epochs": max(run.train.epochs, min(needed, _MOST_EPOCHS))}


def _summary(assigned: pd.DataFrame, finished: OpenedRun, is_estimated: bool) -> str:
    task, new = finished.model.trained.task, assigned.group[assigned.is_new]
    text = (
        f"Of {len(assigned):,} unlabelled images, {len(assigned) - len(new):,} went to the {task.known_classes} "
        f"known classes and {len(new):,} to {count(len(set(new)), 'new group')}."
    )
    if is_estimated:
        text += (
            f" The number of classes, {task.classes}, is an estimate that allows one new class for every "
            f"{LEAST_MEAN_SIZE} unlabelled images at most. It can be far off: --classes sets it."
        )
    return f"{text} There is no ground truth, so no accuracy can be given."
