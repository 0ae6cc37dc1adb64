"""Fetching and reading files of weights."""

import logging
import pickle
import warnings
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)
from safetensors.torch import load_file

from harness.backbones.inert_pickles import read_inertly
from harness.errors import InputError, Problem

log = logging.getLogger(__name__)
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
LOCAL_FILE_FIX = "Download the weights on another machine, and name the file with backbone.weights: PATH."


def fetch(model: str, repository: str, names: tuple[str, ...]) -> Path | None:
    """The first of these files that the repository has. A cached copy needs no network."""
    try:
        cached = {name: try_to_load_from_cache(repository, name) for name in names}
        if found := next((path for path in cached.values() if isinstance(path, str)), None):
            return Path(found)
        for name in (name for name in names if cached[name] is None):  # any other value means "known not to exist"
            log.info("Fetching %s from huggingface.co/%s", name, repository)
            with suppress(RemoteEntryNotFoundError):
                return Path(hf_hub_download(repository, name))
    except Exception as error:  # the hub's client raises many kinds, and names no model
        cause, fix = _explained(error)
        message = f"cannot fetch {model} from huggingface.co/{repository}: {cause}"
        raise InputError(Problem(message, fix, "backbone.name")) from None
    return None


def _explained(error: Exception) -> tuple[str, str]:
    """The cause and its fix. The hub answers 401 both to a gated repository and to one that does not exist."""
    sign_in = "set HF_TOKEN or run `hf auth login`"
    if isinstance(error, GatedRepoError):
        return "the repository is gated", f"Accept its terms on that page, and then {sign_in}."
    if isinstance(error, RepositoryNotFoundError):
        return "there is no such repository, or it is private", f"Check the spelling. If it is private, {sign_in}."
    if isinstance(error, HFValidationError):
        return "that cannot be a repository's name", "Write owner/name. A path belongs in backbone.weights."
    cause = str(error.__cause__ or error).strip().partition("\n")[0]
    if isinstance(error, HfHubHTTPError) and error.response.status_code == HTTPStatus.UNAUTHORIZED:
        return error.server_message or cause, f"The token was not accepted: {sign_in} with a valid one."
    return cause, LOCAL_FILE_FIX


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


def read_checkpoint(path: Path) -> Any:
    """No code from the file is ever run. The format is told by content, since downloads get renamed."""
    try:
        with path.open("rb") as file:
            if file.read(9)[8:] == b"{":
                return load_file(path)
            try:
                file.seek(0)
                with warnings.catch_warnings(action="ignore"):  # they announce the refusals below
                    return torch.load(file, "cpu", weights_only=True)
            except (pickle.UnpicklingError, RuntimeError):  # it holds more than tensors, or is TorchScript
                file.seek(0)
                return read_inertly(file)
    except Exception as error:  # a damaged file can raise anything
        fix = "It should be a whole file, in the safetensors format or saved with torch.save."
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {str(error)[:80]}"
        raise InputError(Problem(f"cannot read {path} as weights ({cause})", fix, "backbone.weights")) from None
