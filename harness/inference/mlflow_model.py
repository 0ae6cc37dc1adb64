"""A finished run as an MLflow model. Saved models name this module and `_load_pyfunc`, so neither may move.

The model's data is a store of one record, with the backbone's files and any plug-in method's source beside it.
"""

import base64
import binascii
import io
import shutil
import tempfile
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from harness.backbones.weight_files import WEIGHT_FILES
from harness.errors import InputError, Problem
from harness.inference.rebuilding import OpenedRun
from harness.store.record import Record
from harness.store.store import Store
from harness.tracking.models import save_pyfunc

_BACKBONE = "backbone"
_OF_TRAINING_ONLY = ("dataset.", "regularizer.", "evaluate.metrics", "method.start.")


def save_model(run: OpenedRun, folder: Path) -> None:
    """Whole or not at all, and never over anything."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(Problem(f"{folder} is already there", "Name a new or empty folder."))
    packages = _packages(run)
    try:
        folder.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".model-", dir=folder.absolute().parent) as temporary:
            _fill(Store(Path(temporary, "store")), run)
            save_pyfunc(
                Path(temporary, "model"), "harness.saved_model", Path(temporary, "store"), packages, run.record.run_id
            )
            Path(temporary, "model").replace(folder)
    except OSError as error:
        raise InputError(Problem(f"cannot write the model to {folder}: {error.strerror or error}")) from None


def _fill(store: Store, run: OpenedRun) -> None:
    source, files = run.record, run.model.trained.trunk.backbone.files
    store.create()
    record = store.record(source.name)
    record.describe(_for_sharing(run, _BACKBONE if files.get(WEIGHT_FILES[0]) else "random"))
    run.groups.save(record.groups)
    shutil.copyfile(source.weights, record.weights)
    (store.folder / _BACKBONE).mkdir()
    for name, path in files.items():
        shutil.copyfile(path, store.folder / _BACKBONE / name)
    for copy in (Path("plugins", one["copy"]) for one in record.description["plugins"] if one["files"]):
        shutil.copytree(run.store / copy, store.folder / copy, ignore=shutil.ignore_patterns("__pycache__"))
    try:
        OpenedRun(record, "cpu").model  # noqa: B018
    except Exception as error:
        fix = "Only a plug-in's Python source goes into a model. It must need no other file to be built."
        raise InputError(Problem(f"the saved model would not load: {error}", fix)) from None


def _own_methods(run: OpenedRun) -> list[dict[str, Any]]:
    return [one for one in run.record.description.get("plugins", ()) if one["kind"] == "method"]


def _for_sharing(run: OpenedRun, weights: str) -> dict[str, Any]:
    """Without this machine's paths, or its tracking server."""
    description = run.record.description
    kept = ("dataset.task", *["dataset.name"] * run.is_on_grey)
    written = description["settings"].items()
    settings = {key: value for key, value in written if key in kept or not key.startswith(_OF_TRAINING_ONLY)}
    plugins = [
        one | {"root": None, "elsewhere": one.get("elsewhere") and {}, "name": Path(one["name"]).name}
        for one in _own_methods(run)
    ]
    return description | {
        "settings": settings | {"backbone.weights": weights, "method.name": Path(settings["method.name"]).name},
        "locations": {"": {"time": 0, "root": None, "weights": weights}},
        "plugins": plugins,
        "title": description["title"].partition(" with ")[0],  # its variant may name a path
        "tracker": "",
        "changed_files": {},
    }


def _packages(run: OpenedRun) -> list[str]:
    """Besides ours, any installed one that the method comes from."""
    modules = [one["name"].partition(":")[0].partition(".")[0] for one in _own_methods(run) if not one["files"]]
    if "__main__" in modules:
        fix = "Put the class in a file, and train it as file.py:Class."
        raise InputError(Problem("the method was defined in a script or notebook, so a model could not load it", fix))
    return [
        "bia-harness",
        "torch",
        "timm",
        *(name for one in modules for name in packages_distributions().get(one, ())),
    ]


def is_saved_model(folder: Path) -> bool:
    return (folder / "MLmodel").is_file()


def open_model(folder: Path, device: str) -> OpenedRun:
    return OpenedRun(_only_record(folder / "data" / "store"), device)


def _only_record(data: Path) -> Record:
    if not (records := Store(data).folders()):
        raise InputError(Problem(f"{data.parents[1]} is not a whole model that `bia export` has saved"))
    return records[0]


class _Pyfunc:
    def __init__(self, run: OpenedRun) -> None:
        self.run = run

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """From the column `image`, with each file's bytes or their base64; or from `path`, or a list of either."""
        given, is_encoded = model_input, False
        if isinstance(given, pd.DataFrame | dict):
            if not {"image", "path"} & {*given}:
                raise InputError(Problem("the input needs a column 'path' or 'image'"))
            given, is_encoded = (given["image"], True) if "image" in given else (given["path"], False)
        given = [given] if isinstance(given, str | Path | bytes | Image.Image) else given
        found = self.run.predict(_image(one, is_encoded) for one in given)
        return found.set_axis(given.index) if isinstance(given, pd.Series) else found


def _image(given: Any, is_encoded: bool) -> Any:
    try:
        content = base64.b64decode(given) if is_encoded and isinstance(given, str) else given
        return Image.open(io.BytesIO(content)) if isinstance(content, bytes) else content
    except (OSError, binascii.Error) as error:
        raise InputError(Problem(f"an input is not an image file's bytes: {type(error).__name__}")) from None


def _load_pyfunc(data_path: str) -> _Pyfunc:
    return _Pyfunc(OpenedRun(_only_record(Path(data_path)), "auto"))
