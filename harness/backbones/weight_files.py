"""Fetching and reading files of weights."""

import logging
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors.torch import load_file

from harness.errors import InputError, Problem

log = logging.getLogger(__name__)
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
LOCAL_FILE_FIX = "Download the weights on another machine, and name the file with backbone.weights: PATH."


def fetch(model: str, repository: str, names: tuple[str, ...]) -> Path | None:
    """The first of these files that the repository has. A cached copy needs no network."""
    cached = {name: try_to_load_from_cache(repository, name) for name in names}
    if found := next((path for path in cached.values() if isinstance(path, str)), None):
        return Path(found)
    for name in (name for name in names if cached[name] is None):  # any other value means "known not to exist"
        log.info("Fetching %s from huggingface.co/%s", name, repository)
        try:
            return Path(hf_hub_download(repository, name))
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:  # the hub's client raises many kinds, and names no model
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            message = f"cannot fetch {model} from huggingface.co/{repository}: {cause}"
            raise InputError(Problem(message, LOCAL_FILE_FIX, "backbone.name")) from None
    return None


def fetch_weights(model: str, repository: str, names: tuple[str, ...] = WEIGHT_FILES) -> Path:
    if path := fetch(model, repository, names):
        return path
    message = f"cannot fetch {model}: huggingface.co/{repository} has no {' or '.join(names)}"
    raise InputError(Problem(message, LOCAL_FILE_FIX, "backbone.name"))


def local_weights(place: str) -> Path:
    """The file, or the one in that folder."""
    for path in (Path(place), *(Path(place) / name for name in WEIGHT_FILES)):
        if path.is_file():
            return path
    fix = "Give 'pretrained', 'random', or a file; a relative path starts at the recipe's folder."
    raise InputError(Problem(f"there are no weights at {place}", fix, "backbone.weights"))


def read_state(path: Path) -> dict[str, Any]:
    """Never runs code from the file. The format is told by content, since downloads get renamed."""
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
            file.seek(0)
            state = load_file(path) if is_safetensors else torch.load(file, "cpu", weights_only=True)
        for wrapper in ("state_dict", "model"):
            state = state.get(wrapper, state)
        return {key.removeprefix("module."): value for key, value in state.items()}
    except Exception as error:  # a damaged file can raise anything
        fix = "It should be a whole safetensors file, or a state dict of tensors saved with torch.save."
        message = f"cannot read {path} as weights ({type(error).__name__})"
        raise InputError(Problem(message, fix, "backbone.weights")) from None
