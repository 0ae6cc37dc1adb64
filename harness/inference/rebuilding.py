"""Rebuilding a finished run from its record: its model, its data, and its answer for new images."""

import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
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
from harness.data.images import ImageFiles
from harness.data.opening import LISTED_READERS, listed_classes
from harness.data.split import UNLABELLED, Split
from harness.data.views import centre_crops
from harness.errors import InputError, Problem
from harness.execution.plugin_copies import PluginCopy
from harness.execution.resources import Resources
from harness.methods.base import Method
from harness.recipe import Run, load_recipe
from harness.recipe.schema import HOLD_OUT, NAMED_WEIGHTS, REGULARIZER_PLACEMENT, START, DatasetSettings
from harness.recipe.values import OPAQUE
from harness.runtime.devices import Machine
from harness.runtime.precision import full_float32
from harness.runtime.random_state import restored_afterwards
from harness.scoring.groups import Groups
from harness.scoring.scorer import groups_of
from harness.store.history import History
from harness.store.record import Record
from harness.store.store import Store
from harness.training import checkpoints
from harness.training.building import build_method, task_of
from harness.training.final_files import first_predictions, read_if_whole, renamed_groups
from harness.training.passes import features_of
from harness.training.restoring import restore
from harness.utils import progress

log = logging.getLogger(__name__)


def text_column(values: Iterable[str | None]) -> pd.Series:
    """Pandas' own strings refuse a file's name that is not UTF-8."""
    return pd.Series(list(values), dtype=object)


class Model(nn.Module):
    """The whole trained network: `model(model.prepare(images))` gives the features of PIL images."""

    def __init__(self, method: Method, reads_pixels: bool, shown: Callable[[Image.Image], Image.Image]) -> None:
        super().__init__()
        self._reads_pixels, self._shown = reads_pixels, shown
        self.frozen, self.trained = method.trunk.backbone.model, method

    def prepare(self, images: Iterable[Image.Image]) -> Tensor:
        """The run's own decoding, and then the evaluation transform."""
        backbone = self.trained.trunk.backbone
        pixels = centre_crops(map(self._shown, images), backbone.image_size)
        return backbone.normalised(pixels.to(next(self.parameters()).device))

    @full_float32()
    def forward(self, pixels: Tensor) -> Tensor:
        return self.trained.features(Inputs(pixels if self._reads_pixels else self.trained.trunk(pixels)))


class OpenedRun:
    """Each part is made when it is first asked for. `FinishedRun` is its public face, and describes them."""

    def __init__(self, record: Record, device: str) -> None:
        self.record, self._resources = record, Resources(Machine.choose(device, loaders=0))
        if record.is_from_first_release:
            self._resources.first_release_weights = record.description["weights"]

    def _read(self, read: Callable[[Path], Any], path: Path) -> Any:
        if (content := read_if_whole(read, path)) is None:
            raise self._lacking(path)
        return content

    def _lacking(self, path: Path, more: str = "") -> InputError:
        fix = f"`bia run --repair` on the recipe '{self.record.description['recipe']}' makes it again."
        if self.record.description["recipe"] == "discover":
            fix = "The same `bia discover` command makes it again."
        if not self.record.journal_size():  # a saved model has none
            fix = "Copy or export the model again."
        return InputError(Problem(f"{path} is {'damaged' if path.exists() else 'missing'}{more}", fix))

    @cached_property
    def predictions(self) -> np.ndarray:
        return self._read(np.load, first_predictions(self.record))

    @cached_property
    def model(self) -> Model:
        run, description, device = self._model_run, self.record.description, self._resources.machine.device
        state, trunk = self._read(checkpoints.read, self.record.weights), self._resources.trunk(run)
        if trunk.backbone.checksum != description["weights"]:
            message = f"the weights of {run.backbone.name} have changed since this run, or their configuration has"
            raise InputError(Problem(message))
        trunk.backbone.model.to(device)
        labels = torch.full((description["data"]["images"],), UNLABELLED, device=device)
        task = task_of(run, labels, description["data"]["known_classes"], state["classes"])
        with restored_afterwards(device):
            method = build_method(run, task, trunk)
        restore(method, state["model"], device)
        return Model(method, run.reads_pixels, self._files([]).shown).eval()

    @cached_property
    @full_float32()
    def features(self) -> np.ndarray:
        order, method = self._split.file_order, self.model.trained
        features = features_of(method.features, self._resources.feed(self._run).centre_views(), len(order))
        return features.cpu().numpy()[order.argsort()]

    @cached_property
    def images(self) -> pd.DataFrame:
        split = self._split
        order = split.file_order.argsort()
        asked = self._run.label_budget and self._read(checkpoints.read, self.record.weights)["asked"]
        return pd.DataFrame(
            {
                "name": text_column(map(split.training.images.name, order)),
                "class": text_column(None if at == UNLABELLED else split.class_names[at] for at in split.truth[order]),
                "labelled": split.training.labels[order] != UNLABELLED,
                "known": np.isin(split.truth[order], range(split.training.known_classes)),
            }
            | ({"asked": np.isin(order, asked)} if asked else {})
        )

    @property
    def contents(self) -> list[str]:
        """The digest of each row's image."""
        digests = self._split.training.images.digests()
        return [digests[at] for at in self._split.file_order.argsort()]

    def _files(self, paths: list[str]) -> ImageFiles:
        """New images, decoded as the run's own were."""
        description = self.record.description
        if not self.record.is_from_first_release:
            return ImageFiles(Path.cwd(), paths, upright=True, given_levels=description["data"]["levels"])
        return ImageFiles(Path.cwd(), paths, upright=True, on_grey=self.is_on_grey, as_first_released=True)

    @property
    def is_on_grey(self) -> bool:
        """The first release showed transparent parts as grey only for this kind of data."""
        return self.record.is_from_first_release and self._reader_name == "partly_labelled"

    @property
    def _reader_name(self) -> str | None:
        return self.record.description["settings"].get("dataset.name")

    def predict(self, images: Iterable[str | Path | Image.Image]) -> pd.DataFrame:
        given = [images] if isinstance(images, str | Path | Image.Image) else list(images)
        paths = [str(Path(one).expanduser()) for one in given if not isinstance(one, Image.Image)]
        files = self._files(paths)
        files.digests()  # names every file that cannot be read, before any work is done
        from_files = map(files.open, range(len(files)))
        opened = (one if isinstance(one, Image.Image) else next(from_files) for one in given)
        parts = [torch.empty(0, self.model.trained.feature_dim)]
        with torch.no_grad(), progress.task("Computing features", len(given)) as advance:
            for image in opened:  # one by one, since matrix products round differently at other shapes
                parts.append(self.model(self.model.prepare([image])).cpu())
                advance(1)
        return self.assignments(torch.cat(parts))

    @torch.no_grad()
    @full_float32()
    def assignments(self, features: Tensor, in_blocks: bool = False) -> pd.DataFrame:
        groups, features = self.groups, features.to(self._resources.machine.device)
        chosen, confidences = groups.choose(self.model.trained, features, in_blocks)
        names, is_new = text_column(groups.names[at] for at in chosen), np.array(groups.is_new)[chosen.numpy()]
        found = pd.DataFrame({"group": names, "is_new": is_new, "confidence": confidences.double().numpy().round(4)})
        return found.assign(fits=groups.fits(self.model.trained, features))

    @cached_property
    @full_float32()
    def groups(self) -> Groups:
        """A run whose file of them is missing or damaged needs its data once."""
        if groups := read_if_whole(Groups.read, self.record.groups):
            return self._with_todays_names(groups)
        try:
            order, device = self._split.file_order, self._resources.machine.device
        except InputError as error:
            cause = f", and the run's images are needed to make it again: {error.problems[0].message}"
            raise self._lacking(self.record.groups, cause) from None
        with torch.no_grad():
            features = torch.from_numpy(self.features[order]).to(device)
            groups = groups_of(self._split, self.model.trained, features, self.predictions[order])
        with suppress(OSError):  # a store that may only be read
            groups.save(self.record.groups)
        return groups

    def _with_todays_names(self, groups: Groups) -> Groups:
        """The images are read only if the listing of the data lacks one of the names."""
        if self._reader_name not in LISTED_READERS or not self.last_seen["root"]:
            return groups
        try:
            listed = listed_classes(self._run)
        except InputError:
            return groups
        known = [name for name, is_new in zip(groups.names, groups.is_new, strict=True) if not is_new]
        if not (gone := [name for name in known if name not in listed]):
            return groups
        with suppress(InputError):
            return renamed_groups(groups, self.record, self._split) or groups
        log.warning(
            "The data has no class '%s' now, and has changed too much to rename it. The run's names stay.", gone[0]
        )
        return groups

    @cached_property
    def _split(self) -> Split:
        split = self._resources.split(self._run)
        if split.summary()["fingerprint"] != self.record.description["data"]["fingerprint"]:
            other_cause = ", or its folders are now read in another way" * self.record.is_from_first_release
            raise InputError(Problem(f"the data at {self._run.dataset.root} has changed since this run{other_cause}"))
        order = read_if_whole(np.load, self.record.file_order)
        return split if order is None else replace(split, file_order=order)

    @cached_property
    def _run(self) -> Run:
        """With the paths that were last used."""
        own = {key: value for key, value in self.record.description["settings"].items() if key.startswith("dataset.")}
        held_out = {key: own.pop(key) for key in [*own] if key.startswith(HOLD_OUT)}
        own |= {f"dataset.{name}": self.last_seen[name] for name in ("images", "unlabelled") if name in self.last_seen}
        run = self._resolved(own | {"dataset.root": self.last_seen["root"]}, ("dataset", "method"))
        return replace(run, settings=run.settings | held_out)

    @cached_property
    def _model_run(self) -> Run:
        """With no more of the data's settings than the model depends on."""
        task = self.record.description["settings"].get("dataset.task", DatasetSettings.task)
        return self._resolved({"dataset.name": "folder", "dataset.task": task}, ("method",))

    def _resolved(self, dataset: dict[str, Any], kinds: tuple[str, ...]) -> Run:
        """Without its regularizer, and with these kinds of plug-in as they were, whatever has become of their files."""
        description, weights = self.record.description, self.last_seen["weights"]
        left_out = ("dataset.", "regularizer.", "tuned", "evaluate.metrics", START, *REGULARIZER_PLACEMENT)
        written = {key: value for key, value in description["settings"].items() if not key.startswith(left_out)}
        # A method's preset must not choose other images to score than the run had.
        written["dataset.scored_on"] = description["settings"].get("dataset.scored_on", DatasetSettings.scored_on)
        settings = {key: value for key, value in (written | dataset).items() if value != OPAQUE}
        # A saved model has its weights beside it, under a relative path.
        settings["backbone.weights"] = weights if weights in NAMED_WEIGHTS else self.store / weights
        copies = [
            PluginCopy.described(one, self.store) for one in description.get("plugins", ()) if one["kind"] in kinds
        ]
        with ExitStack() as stack:
            names = {f"{copy.kind}.name": stack.enter_context(copy.lent()) for copy in copies}
            run = load_recipe(settings | names | {"seeds": [description["seed"]]}).runs[-1]
        for copy in (copy for copy in copies if not copy.holds(run.plugins[copy.kind])):
            log.warning(
                "%s has changed since this run, and the store has no copy of it. Results may differ.", copy.name
            )
        if run.plugins and (changed := Store(self.store).plugin_notes().changed_since(run, self.record)):
            log.warning("%s has changed since this run read it. Results may differ.", changed[0])
        return run

    @property
    def store(self) -> Path:
        return self.record.folder.parents[1]

    @property
    def last_seen(self) -> dict[str, Any]:
        return max(self.record.description["locations"].values(), key=lambda entry: entry["time"])


def open_run(run_id: str, store: str | Path, device: str) -> OpenedRun:
    opened = Store(store)
    opened.require()
    for record in opened.folders():
        if run_id in (record.name, *record.ids) and record.description:
            if (status := History.of(record).status()) != "finished":
                raise InputError(Problem(f"the run {run_id} is {status}, not finished"))
            if "imported" in record.description:
                raise InputError(Problem(f"the run {run_id} was imported, so the store has its scores and no model"))
            return OpenedRun(record, device)
    raise InputError(Problem(f"the store {opened.folder} has no run {run_id}", "Take a run_id from results.csv."))
