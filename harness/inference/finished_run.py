"""A finished run, for analysis in a notebook or to sort new images."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from harness.inference.rebuilding import Model, OpenedRun, open_run
from harness.utils.files import DEFAULT_STORE


class FinishedRun:
    """`features`, `predictions` and `images` have a row for every training image, in the reader's order."""

    def __init__(self, opened: OpenedRun) -> None:
        self._opened, description = opened, opened.record.description
        self.run_id: str = opened.record.run_id
        self.settings: dict[str, Any] = description["settings"] | {"seed": description["seed"]}

    @cached_property
    def predictions(self) -> np.ndarray:
        """Each image's cluster, under the run's first scoring with the main protocol."""
        return self._opened.predictions

    @cached_property
    def model(self) -> Model:
        """Needs the backbone's weights, and not the data."""
        return self._opened.model

    @cached_property
    def features(self) -> np.ndarray:
        """The backbone's features under the evaluation transform, computed from the data."""
        return self._opened.features

    @cached_property
    def images(self) -> pd.DataFrame:
        """Each image's `name`, its true `class`, and whether it is `labelled` and its class `known`.

        Without ground truth, as in a search's trial, some images have no class. A run that asked for labels also
        says which images it `asked` about.
        """
        return self._opened.images

    def predict(self, images: Iterable[str | Path | Image.Image]) -> pd.DataFrame:
        """A row for each file or PIL image: its `group`, whether that `is_new`, and a `confidence` from 0 to 1.

        A group is a known class's name, or new_1, new_2 and so on. The confidence ranks the answers; it is not the
        chance that one is right. `fits` is false for an image that lies far from every group.
        """
        return self._opened.predict(images)


def load(run_id: str, *, store: str | Path = DEFAULT_STORE, device: str = "cpu") -> FinishedRun:
    """Open the run with this `run_id`, from results.csv or MLflow."""
    return FinishedRun(open_run(run_id, store, device))
