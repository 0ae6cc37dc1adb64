"""What `bia discover` is asked for, as recipes."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from harness.errors import InputError, Problem
from harness.recipe import Recipe, Run, load_recipe
from harness.recipe.shipped import FOLDER

DEFAULTS = FOLDER / "_discover.yaml"
Training = Literal["auto", "always", "never"]
_OF_TRAINING = ("method", "train", "regularizer", "backbone.trainable_blocks", "backbone.feature_dim", "backbone.lora")
# A small set gets more epochs than the defaults have, and a tiny one smaller batches.
_LEAST_STEPS, _MOST_EPOCHS, _LEAST_BATCHES = 150, 50, 2


@dataclass(frozen=True)
class Request:
    """`chosen` has the settings that the command has chosen, which the `overrides` beat."""

    labelled: Path
    unlabelled: Path
    classes: int | None
    overrides: list[str]
    train: Training | None = None
    chosen: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def _written(self) -> set[str]:
        return {text.partition("=")[0].strip() for text in self.overrides}

    @property
    def names_method(self) -> bool:
        return bool(self._written & {"method", "method.name"})

    @property
    def training_keys(self) -> list[str]:
        return sorted(key for key in self._written if key.startswith(_OF_TRAINING))

    @property
    def names_backbone(self) -> bool:
        return bool(self._written & {"backbone", "backbone.name", "backbone.weights"})

    def recipe(self) -> Recipe:
        """The run that the overrides describe."""
        recipe = self._load(self.overrides)
        if len(recipe.runs) > len(recipe.runs[-1].stages):
            fix = "For a grid or several seeds, write a recipe with the data set partly_labelled."
            raise InputError(Problem("bia discover trains one run", fix))
        if recipe.runs[-1].settings.get("dataset.unlabelled") != str(self.unlabelled.resolve()):
            raise InputError(Problem("the images to sort are named by --unlabelled alone", key="dataset"))
        if self.train == "never" and self.names_method and recipe.runs[-1].epochs:
            raise InputError(Problem(f"is never, but {recipe.runs[-1].method.title} must train", key="--train"))
        return recipe

    def frozen_recipe(self) -> Recipe:
        """The same, but with the answer that needs no training."""
        return self._load([*(text for text in self.overrides if not text.startswith(_OF_TRAINING)), "method=spectral"])

    def _load(self, overrides: list[str]) -> Recipe:
        dataset: dict[str, Any] = {"name": "partly_labelled", "root": self.labelled, "unlabelled": self.unlabelled}
        dataset |= {"total_classes": self.classes, "k_estimator": "spectral", "movable": True}
        written = {"name": "discover", "extends": DEFAULTS, "dataset": dataset}
        return load_recipe(written | self.chosen, overrides)


def training_sizes(run: Run, data: dict[str, Any]) -> dict[str, int]:
    drawn = data["labelled"] if run.stages[0].batches.sampler == "labelled" else data["images"]
    batch_size = max(min(run.train.batch_size, drawn // _LEAST_BATCHES), 2)
    needed = -(-_LEAST_STEPS // max(data["images"] // batch_size, 1))
    return {"train.batch_size": batch_size, "train.epochs": max(run.train.epochs, min(needed, _MOST_EPOCHS))}
