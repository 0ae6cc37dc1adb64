"""Finding a model's tensors in a checkpoint, under whatever key or prefix they were saved."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from timm.models.eva import Eva
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor

from harness.backbones import hugging_face
from harness.backbones.weight_files import read_checkpoint
from harness.errors import InputError, Problem
from harness.recipe.schema import BackboneSettings

State = dict[str, Any]
_KEY = "backbone.checkpoint_key"
# What torch.compile, activation checkpointing and FSDP put into the names within a part that they wrap.
_WRAPPERS = re.compile(r"(?<=\.)(_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.")
# DINOv2 trains its blocks in chunks, and numbers each block after its chunk.
_CHUNK = re.compile(r"^blocks\.\d+\.(?=\d+\.)")


class _MisfitError(Exception):
    """`absent` counts the model's tensors whose names were not found."""

    def __init__(self, detail: str, absent: int) -> None:
        super().__init__(detail)
        self.absent = absent


@dataclass(frozen=True)
class TensorSet:
    """Tensors that fit the model. `name` is what precedes them in the file: its keys and prefixes, joined by dots."""

    name: str
    state: State
    # Whether they were trained to give the mean of the patch tokens, though the model gives its class token.
    pools_by_mean: bool
    # The patch size that they were trained with, if the model has another.
    other_patch_size: int | None


def load_checkpoint(model: Any, path: Path, settings: BackboneSettings) -> tuple[TensorSet, list[str]]:
    """Put the chosen set into the model. Also return the names of the sets that fit too, if none was asked for."""
    content, key = read_checkpoint(path), settings.checkpoint_key
    usual, sets = None if key else _usual_set(content, model), []
    if settings.weights_file or not usual:
        sets = _fitting_sets(content, model, path, settings.name, must_find=not usual)
    if key:
        named = [one for one in sets if one.name == key] or [one for one in sets if f".{key}." in f".{one.name}."]
        if not named:
            message = f"no weights for {settings.name} are under '{key}' in {path}. They are under {_names(sets)}"
            raise InputError(Problem(message, "Name one of those, or remove this key.", _KEY))
        sets = named
    chosen, *others = _distinct([usual, *sets] if usual else sets, model)
    if usual:  # it takes the name that the search gave it
        chosen = replace(usual, name=next((one.name for one in sets if _are_same(one, usual, model)), ""))
    if others and not usual:
        message = f"{path} has several sets of weights for {settings.name}: {_names([chosen, *others])}"
        fix = f"Choose one with {_KEY}: NAME. A part of its name that the others lack is enough."
        raise InputError(Problem(message, fix, _KEY))
    model.load_state_dict(chosen.state, strict=False)
    return chosen, [one.name for one in others]


def _names(sets: list[TensorSet]) -> str:
    return ", ".join(f"'{one.name}'" if one.name else "no key" for one in sets)


def _usual_set(content: Any, model: Any) -> TensorSet | None:
    """The one at the top of the file, or under `state_dict` or `model`, is taken without being asked for."""
    with suppress(_MisfitError, AttributeError):  # the file may hold anything in place of a dictionary
        for wrapper in ("state_dict", "model"):
            content = content[wrapper] if isinstance(content.get(wrapper), Mapping) else content
        return _fitted("", {key.removeprefix("module."): value for key, value in content.items()}, model)
    return None


def _fitting_sets(content: Any, model: Any, path: Path, name: str, must_find: bool) -> list[TensorSet]:
    """Every prefix with enough tensors is tried. If none fits, the nearest miss is the one to tell of."""
    by_prefix: dict[str, State] = defaultdict(dict)
    for parts, tensor in _tensors(content, (), set()):
        for cut in range(len(parts)):
            by_prefix[".".join(parts[:cut])][".".join(parts[cut:])] = tensor
    if not by_prefix and must_find:
        raise InputError(Problem(f"{path} holds no tensors", "Name a file of weights.", "backbone.weights"))
    enough = min(len([*model.parameters()]), len(by_prefix[""])) / 8
    found, misfits = [], {}
    for prefix in (prefix for prefix, state in by_prefix.items() if len(state) >= enough):
        try:
            found.append(_fitted(prefix, by_prefix[prefix], model))
        except _MisfitError as misfit:
            misfits[prefix] = misfit
    if found or not must_find:
        return found
    prefix = min(misfits, key=lambda prefix: misfits[prefix].absent)
    message = f"the weights in {path} do not fit {name}: {f'under {prefix!r}, ' if prefix else ''}{misfits[prefix]}"
    fix = "Set backbone.name to the model that they come from."
    if misfits[prefix].absent > len(model.state_dict()) / 2:
        fix += f" Its tensors have names such as {next(iter(by_prefix['']))!r}, and must have timm's."
    raise InputError(Problem(message, fix, "backbone.weights"))


def _tensors(content: Any, place: tuple[str, ...], seen: set[int]) -> Iterator[tuple[tuple[str, ...], Tensor]]:
    """Each tensor comes with the parts of its dotted name. Objects in a file may refer to each other in a circle."""
    if isinstance(content, Tensor):
        yield place, content
    elif isinstance(content, Mapping | list | tuple):
        items = [*(content.items() if isinstance(content, Mapping) else enumerate(content))]
        if id(content) not in seen or all(isinstance(value, Tensor) for _, value in items):
            seen.add(id(content))
            for key, value in items:
                yield from _tensors(value, (*place, *str(key).split(".")), seen)


def _fitted(name: str, saved: State, model: Any) -> TensorSet:
    """This leaves the model with whichever of the tensors it could take."""
    wanted, is_transformer = model.state_dict().keys(), isinstance(model, VisionTransformer | Eva)
    saved = {_WRAPPERS.sub("", key): value for key, value in saved.items()}
    absent = len(wanted) + 1
    try:
        state = _in_timms_names(saved, model) if is_transformer else saved
        pools_by_mean = "norm.weight" in wanted and "norm.weight" not in state and "fc_norm.weight" in state
        if pools_by_mean:  # a fine-tuned MAE has its last norm after the pooling
            state = {re.sub(r"^fc_norm\.", "norm.", key): value for key, value in state.items()}
        absent = len(wanted - state.keys())
        missing, unused = model.load_state_dict(state, strict=False)
    except (RuntimeError, KeyError, ValueError, AttributeError, AssertionError, TypeError, IndexError) as error:
        raise _MisfitError(str(error).strip().split("\n")[:2][-1].strip(), absent) from None
    # A classifier, projector or decoder may be left over; a part of the network may not.
    if is_transformer:
        unused = [key for key in unused if key.startswith(("blocks.", "reg_token", "norm_pre"))]
    else:
        parts, classifiers = {key.partition(".")[0] for key in wanted}, model.pretrained_cfg.get("classifier") or ()
        unused = [key for key in unused if key.partition(".")[0] in parts and not key.startswith(classifiers)]
    if missing or unused:
        raise _MisfitError(f"{missing[0]} is missing" if missing else f"{unused[0]} has no place", absent)
    kernel = saved.get("patch_embed.proj.weight") if is_transformer else None
    is_resized = kernel is not None and kernel.ndim == 4 and kernel.shape != state["patch_embed.proj.weight"].shape
    return TensorSet(name, state, pools_by_mean, kernel.shape[-1] if kernel is not None and is_resized else None)


def _in_timms_names(saved: State, model: Any) -> State:
    if hugging_face.is_transformers_state(saved):
        return hugging_face.converted(saved, model)
    # timm knows the names in CLIP's image tower only within the whole of CLIP.
    tower = "visual." if "class_embedding" in saved else ""
    state = {tower + _CHUNK.sub("blocks.", key): value for key, value in saved.items()}
    family = Eva if isinstance(model, Eva) else VisionTransformer
    return sys.modules[family.__module__].checkpoint_filter_fn(state, model)


def _distinct(sets: list[TensorSet], model: Any) -> list[TensorSet]:
    """Of those with the same values, the first stands for all."""
    return [one for place, one in enumerate(sets) if not any(_are_same(one, other, model) for other in sets[:place])]


def _are_same(first: TensorSet, second: TensorSet, model: Any) -> bool:
    names = model.state_dict().keys() & first.state.keys() & second.state.keys()
    return all(torch.equal(first.state[name], second.state[name]) for name in names)
