"""A finished run, opened for analysis."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor, nn

from harness.backbones.inputs import Inputs
from harness.data.split import UNLABELLED, Split
from harness.data.views import centre_crops
from harness.devices import Machine
from harness.errors import InputError, Problem
from harness.execution.resources import Resources
from harness.methods.base import Method
from harness.recipe import Run, load_recipe
from harness.recipe.schema import HOLD_OUT, REGULARIZER_PLACEMENT, START
from harness.store.history import History
from harness.store.record import Record
from harness.store.store import Store
from harness.training import checkpoints
from harness.training.learner import build_method, task_of
from harness.training.passes import features_of
from harness.training.random_state import restored_afterwards


class Model(nn.Module):
    """The whole trained network: `model(model.prepare(images))` gives the features of PIL images."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.frozen, self.trained = method.trunk.backbone.model, method

    def prepare(self, images: list[Image.Image]) -> Tensor:
        """The evaluation transform."""
        backbone = self.trained.trunk.backbone
        pixels = centre_crops((image.convert("RGB") for image in images), backbone.image_size)
        return backbone.normalised(pixels.to(next(self.parameters()).device))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.trained.features(Inputs(pixels if self.trained.reads_pixels else self.trained.trunk(pixels)))


class FinishedRun:
    """`features`, `predictions` and `images` have a row for every training image, in the reader's order."""

    def __init__(self, record: Record, device: str) -> None:
        self._record, self._resources = record, Resources(Machine.choose(device, loaders=0))
        self.run_id: str = record.run_id
        self.settings: dict[str, Any] = record.description["settings"] | {"seed": record.description["seed"]}

    @cached_property
    def predictions(self) -> np.ndarray:
        """Each image's cluster, under the run's first scoring with the main protocol."""
        return np.load(self._record.predictions(History.of(self._record).all("scored")[0]["scoring"]))

    @cached_property
    def model(self) -> Model:
        """Needs the backbone's weights, and not the data."""
        description, device = self._record.description, self._resources.machine.device
        trunk, state = self._resources.trunk(self._run), checkpoints.read(self._record.weights)
        if trunk.backbone.checksum != description["weights"]:
            raise InputError(Problem(f"the weights of {self._run.backbone.name} have changed since this run"))
        trunk.backbone.model.to(device)
        labels = torch.full((description["data"]["images"],), UNLABELLED, device=device)
        task = task_of(self._run, labels, description["data"]["known_classes"], state["classes"])
        with restored_afterwards(device):
            method = build_method(self._run, task, trunk)
        method.load_state_dict(state["model"])
        return Model(method).eval()

    @cached_property
    def features(self) -> np.ndarray:
        """The backbone's features under the evaluation transform, computed from the data."""
        order, method = self._split.file_order, self.model.trained
        features = features_of(method.features, self._resources.feed(self._run).centre_views(), len(order))
        return features.cpu().numpy()[order.argsort()]

    @cached_property
    def images(self) -> pd.DataFrame:
        """Each image's `name`, its true `class`, and whether it is `labelled` and its class `known`.

        For a search's trial, only the labelled and the held-out images have a class.
        """
        split = self._split
        order = split.file_order.argsort()
        return pd.DataFrame(
            {
                "name": [split.training.images.name(index) for index in order],
                "class": [None if label == UNLABELLED else split.class_names[label] for label in split.truth[order]],
                "labelled": split.training.labels[order] != UNLABELLED,
                "known": np.isin(split.truth[order], range(split.training.known_classes)),
            }
        )

    @cached_property
    def _split(self) -> Split:
        split = self._resources.split(self._run)
        if split.summary()["fingerprint"] != self._record.description["data"]["fingerprint"]:
            raise InputError(Problem(f"the data at {self._run.dataset.root} has changed since this run"))
        return split

    @cached_property
    def _run(self) -> Run:
        """Without its regularizer, whose file may be gone, and with the paths that were last used."""
        description = self._record.description
        left_out = ("regularizer.", "tuned", HOLD_OUT, START, *REGULARIZER_PLACEMENT)
        settings = {key: value for key, value in description["settings"].items() if not key.startswith(left_out)}
        seen = max(description["locations"].values(), key=lambda entry: entry["time"])
        paths = {"dataset.root": seen["root"], "backbone.weights": seen["weights"]}
        run = load_recipe(settings | paths | {"seeds": [description["seed"]]}).runs[-1]
        held_out = {key: value for key, value in description["settings"].items() if key.startswith(HOLD_OUT)}
        return replace(run, settings=run.settings | held_out)


def load(run_id: str, *, store: str | Path = "runs", device: str = "cpu") -> FinishedRun:
    """Open the run with this `run_id`, from results.csv or MLflow."""
    opened = Store(store)
    opened.require()
    for record in opened.records():
        if run_id in (record.name, *(delivery["run_id"] for delivery in record.deliveries().values())):
            if (status := History.of(record).status()) != "finished":
                raise InputError(Problem(f"the run {run_id} is {status}, not finished"))
            return FinishedRun(record, device)
    raise InputError(Problem(f"the store {opened.folder} has no run {run_id}", "Take a run_id from results.csv."))
