"""A finished run as an MLflow model. Saved models name this module and `_load_pyfunc`, so neither may move.

The model's data is a store of one record, with the backbone's files and any plug-in method's source beside it.
"""

import base64
import binascii
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from harness.backbones.weight_files import WEIGHT_FILES
from harness.data.images import decoded
from harness.errors import InputError, Problem
from harness.opened_run import OpenedRun
from harness.store.record import Record
from harness.store.store import Store
from harness.tracking.models import save_pyfunc

_BACKBONE = "backbone"
_OF_TRAINING_ONLY = ("dataset.", "regularizer.")


def save_model(run: OpenedRun, folder: Path) -> None:
    """Whole or not at all, and never over anything."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(Problem(f"{folder} is already there", "Name a new or empty folder."))
    try:
        folder.absolute().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".model-", dir=folder.absolute().parent) as temporary:
            _fill(Store(Path(temporary, "store")), run)
            save_pyfunc(Path(temporary, "model"), __name__, Path(temporary, "store"), run.record.run_id)
            Path(temporary, "model").replace(folder)
    except OSError as error:
        raise InputError(Problem(f"cannot write the model to {folder}: {error.strerror or error}")) from None


def _fill(store: Store, run: OpenedRun) -> None:
    source, files = run.record, run.model.trained.trunk.backbone.files
    plugins = [one for one in source.description.get("plugins", ()) if one["kind"] == "method"]
    store.create()
    record = store.record(source.name)
    record.describe(_for_sharing(source.description, _BACKBONE if files.get(WEIGHT_FILES[0]) else "random", plugins))
    run.groups.save(record.groups)
    shutil.copyfile(source.weights, record.weights)
    (store.folder / _BACKBONE).mkdir()
    for name, path in files.items():
        shutil.copyfile(path, store.folder / _BACKBONE / name)
    for copy in (Path("plugins", one["copy"]) for one in plugins if one["files"]):
        shutil.copytree(run.store / copy, store.folder / copy, ignore=shutil.ignore_patterns("__pycache__"))


def _for_sharing(description: dict[str, Any], weights: str, plugins: list[dict[str, Any]]) -> dict[str, Any]:
    """Without this machine's paths to the data and the weights, or its tracking server."""
    written = description["settings"].items()
    kept = {key: value for key, value in written if key == "dataset.task" or not key.startswith(_OF_TRAINING_ONLY)}
    return description | {
        "settings": kept | {"backbone.weights": weights},
        "locations": {"": {"time": 0, "root": None, "weights": weights}},
        "plugins": plugins,
        "tracker": "",
    }


def is_saved_model(folder: Path) -> bool:
    return (folder / "MLmodel").is_file()


def open_model(folder: Path, device: str) -> OpenedRun:
    return OpenedRun(_only_record(folder / "data" / "store"), device)


def _only_record(data: Path) -> Record:
    if not (records := Store(data).records()):
        raise InputError(Problem(f"{data.parents[1]} is not a whole model that `bia export` has saved"))
    return records[0]


class _Pyfunc:
    def __init__(self, run: OpenedRun) -> None:
        self.run = run

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """From the column `image`, with each file's bytes or their base64; or from `path`, or a list of either."""
        if isinstance(model_input, pd.DataFrame | dict):
            if "image" in model_input:
                return self.run.predict(map(_image, model_input["image"]))
            if "path" not in model_input:
                raise InputError(Problem("the input needs a column 'path' or 'image'"))
            model_input = model_input["path"]
        given = [model_input] if isinstance(model_input, str | Path | bytes | Image.Image) else model_input
        return self.run.predict(_image(one) if isinstance(one, bytes) else one for one in given)


def _image(content: bytes | str) -> Image.Image:
    try:
        return decoded(base64.b64decode(content) if isinstance(content, str) else content, upright=True)
    except (OSError, binascii.Error) as error:
        raise InputError(Problem(f"an input is not an image file's bytes: {type(error).__name__}")) from None


def _load_pyfunc(data_path: str) -> _Pyfunc:
    return _Pyfunc(OpenedRun(_only_record(Path(data_path)), "auto"))
