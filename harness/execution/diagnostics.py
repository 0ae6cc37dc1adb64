"""Giving runs the files that the report's diagnostics need, without training any again."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from harness.data.split import Split
from harness.execution.resources import Resources
from harness.recipe import Recipe, Run
from harness.scoring.diagnostics import class_pictures, confusion_of
from harness.scoring.protocols import protocol_of
from harness.store.diagnostics import Confusion, DiagnosticFiles
from harness.store.history import History
from harness.store.record import Record
from harness.training.final_files import read_if_whole
from harness.utils.files import replacing, write_json

_FROM_THE_MODEL = frozenset({"map", "classes", "attention"})


def wanted_figures(recipe: Recipe, resources: Resources) -> dict[Run, frozenset[str]]:
    """Of those that may need a run's model again. The figures that show one seed ask only of the first."""
    asked, first_seed = frozenset(recipe.report.figures) & _FROM_THE_MODEL, recipe.runs[0].seed
    return {
        run: asked if run.seed == first_seed else asked & {"classes"}
        for run in recipe.runs
        if asked and _is_scored(run, resources.split(run))
    }


def add_from_the_data(recipe: Recipe, records: dict[Run, Record], resources: Resources) -> None:
    """The classes' names and pictures, and whatever follows from the predictions of a run that finished without it."""
    splits = {run: split for run in records if _is_scored(run, split := resources.split(run))}
    for run in {DiagnosticFiles(records[run]).class_names: run for run in splits}.values():
        files, split = DiagnosticFiles(records[run]), splits[run]
        if files.read_class_names() != split.class_names:
            files.class_names.parent.mkdir(exist_ok=True)
            write_json(files.class_names, split.class_names)
        if "classes" in recipe.report.figures and not read_if_whole(_load_picture, files.class_pictures):
            images, truth = protocol_of(run.dataset.task, split).scored
            with replacing(files.class_pictures) as partial:
                class_pictures(truth, images).save(partial, "JPEG", quality=88)
    for run in (run for run in splits if not run.dataset.is_scored_on_test):  # no test predictions are kept
        for scoring in (name for kind, name in run.scorings().items() if kind in ("known", "estimated")):
            path = DiagnosticFiles(records[run]).confusion(scoring)
            if not Confusion.read(path) and (found := _from_predictions(records[run], scoring, splits[run])):
                found.save(path)


def _is_scored(run: Run, split: Split) -> bool:
    return not split.holds_out and bool((protocol_of(run.dataset.task, split).scored[1] >= 0).any())


def _load_picture(path: Path) -> bool:
    with Image.open(path) as sheet:
        sheet.load()
    return True


def _from_predictions(record: Record, scoring: str, split: Split) -> Confusion | None:
    """Only if they give the recorded accuracy, since renaming the files may have put the images in another order."""
    predictions = read_if_whole(np.load, record.predictions(scoring))
    if predictions is None or predictions.shape != split.truth.shape:
        return None
    metrics = History.of(record).scores.get(scoring, {}).get("metrics", {})
    recorded, truth = metrics.get("acc_all", metrics.get("acc_all_estimated_k")), protocol_of("gcd", split).scored[1]
    for order in (read_if_whole(np.load, record.file_order), split.file_order):
        if recorded is None or order is None or order.shape != predictions.shape:
            continue
        found = confusion_of(truth, predictions[order], split.training.known_classes)
        if found and math.isclose(found.accuracy, recorded):
            return found
    return None
