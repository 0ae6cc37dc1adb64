"""Sorting a folder of images from a few labelled classes: first without training, then with it if it helps."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from harness.clustering.spectral import LEAST_MEAN_SIZE
from harness.discovery import trial
from harness.discovery.assignments_csv import assignments_csv, write_results
from harness.discovery.backbone_choice import BACKBONES, affordable
from harness.discovery.gallery import gallery
from harness.discovery.request import Request, training_sizes
from harness.errors import InputError
from harness.execution.launching import Launcher, launching
from harness.execution.options import Options
from harness.inference.rebuilding import OpenedRun
from harness.recipe import Recipe, Run
from harness.reporting.wording import listed
from harness.store.history import History
from harness.store.record import Record
from harness.store.store import Store
from harness.training.final_files import first_predictions
from harness.utils.text import count

log = logging.getLogger(__name__)


class DiscoveryError(Exception):
    """The run has failed or diverged."""


@dataclass(frozen=True)
class Discovery:
    """`assignments` has a row for each image of the unlabelled folder."""

    run_id: str
    assignments: pd.DataFrame
    summary: str
    warnings: list[str]


def discover(request: Request, store: Store, options: Options, out: Path) -> Discovery:
    """Do what the store lacks, and write assignments.csv and index.html into `out`."""
    with launching(store, options) as launcher:
        request = _fitted(request, launcher)
        launcher.check(request.recipe().runs)
        if request.train == "never" and not request.names_method and (unused := request.training_keys):
            log.warning("--train never leaves %s unused.", listed(unused))
        if request.names_method or request.train == "always" or (not request.train and request.training_keys):
            return _publish(request, request.recipe(), launcher, out)
        first = _publish(request, request.frozen_recipe(), launcher, out)
        if request.train == "never":
            return first
        for warning in first.warnings:
            log.warning("%s", warning)
        log.info("A first answer is in %s. Now checking whether training would improve it.", out / "index.html")
        gains, why = _training_gains(request, launcher)
        best = _publish(request, request.recipe(), launcher, out) if gains else replace(first, warnings=[])
        return replace(best, summary=f"{best.summary} {why}")


def _fitted(request: Request, launcher: Launcher) -> Request:
    """With the backbone and the length of training that suit these images and this machine."""
    resources, run = launcher.resources, request.recipe().runs[-1]
    chosen = training_sizes(run, resources.data_summary(run))
    if request.names_backbone:
        return replace(request, chosen=chosen)
    requests = {name: replace(request, chosen=chosen | {"backbone.name": name}) for name in BACKBONES}
    runs = {name: one.frozen_recipe().runs[-1] for name, one in requests.items()}
    return requests[affordable(runs, resources.split(run).training.images, resources.machine.device)]


def _finished(recipe: Recipe, launcher: Launcher) -> Record:
    record = launcher.train(recipe, repair=True)[recipe.runs[-1]]
    if (history := History.of(record)).status() != "finished":
        raise DiscoveryError(f"training has {history.status()}: {history.message}")
    return record


def _training_gains(request: Request, launcher: Launcher) -> tuple[bool, str]:
    def right_answers(whole: Recipe) -> np.ndarray:
        recipe = trial.holding_out(whole)
        predictions = np.load(first_predictions(_finished(recipe, launcher)))
        return trial.right_answers(launcher.resources.split(recipe.runs[-1]), predictions)

    try:
        return trial.judge(right_answers(request.frozen_recipe()), lambda: right_answers(request.recipe()))
    except (DiscoveryError, InputError) as error:
        return False, f"The answer is that of the frozen features, because a trial of training failed: {error}"


def _publish(request: Request, recipe: Recipe, launcher: Launcher, out: Path) -> Discovery:
    run, record = recipe.runs[-1], _finished(recipe, launcher)
    finished, levels = OpenedRun(record, launcher.options.device), launcher.resources.data_summary(run)["levels"]
    images = finished.images.join(finished.assignments(torch.from_numpy(finished.features), in_blocks=True))
    # A label that the user gave stands, whatever the model makes of the image.
    images.loc[images.labelled, ["is_new", "confidence", "fits"]] = False, 1.0, True
    images.loc[images.labelled, "group"] = images["class"]
    to_sort = run.reader.build(run.arguments("dataset")).images_to_sort(levels)
    rows = {content: at for at, content in enumerate(finished.contents)}
    assigned_images = images.iloc[[rows[content] for content in to_sort.digests()]].reset_index(drop=True)
    files = [request.unlabelled / Path(path).relative_to(to_sort.root) for path in to_sort.paths]
    assigned = images[~images.labelled]
    summary = _summary(assigned, finished, run)
    page = gallery(assigned, images[images.labelled], summary, record.run_id, levels)
    warnings = write_results(out, {"assignments.csv": assignments_csv(files, assigned_images), "index.html": page})
    if lost := [name for name in images["class"][images.labelled] if name not in finished.groups.names]:
        warnings.append(
            f"No cluster was matched to {listed(lost)}, so no image can be given to it. Try more --classes."
        )
    return Discovery(record.run_id, assigned_images, summary, warnings)


def _summary(assigned: pd.DataFrame, finished: OpenedRun, run: Run) -> str:
    task, new = finished.model.trained.task, assigned.group[assigned.is_new]
    text = (
        f"Of {len(assigned):,} unlabelled images, {len(assigned) - len(new):,} went to the {task.known_classes} "
        f"known classes and {len(new):,} to {count(len(set(new)), 'new group')}, by {run.backbone.name}."
    )
    if strays := int(assigned.fits.eq(False).sum()):
        text += f" No group is a good fit for {strays:,} of them."
    if not run.settings["dataset.total_classes"]:
        text += (
            f" The number of classes, {task.classes}, is an estimate{_plausible(finished.record)}: --classes sets it."
        )
    return f"{text} There is no ground truth, so no accuracy can be given."


def _plausible(record: Record) -> str:
    """A later stage has the K of an earlier one."""
    if not (found := History.of(record).notes.get("plausible_k")):
        return _plausible(record.start) if record.start else ""
    if found["is_capped"]:
        return f". There may well be more, since it allows one new class for every {LEAST_MEAN_SIZE} unlabelled images"
    return f", and {found['least']} to {found['most']} are plausible" * (found["least"] < found["most"])
