"""Building the backbone that a run's settings name, with exactly the weights that they name."""

import hashlib
import sys
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.eva import Eva
from timm.models.vision_transformer import VisionTransformer

from harness.backbones import hugging_face
from harness.backbones.backbone import Backbone, ConvNet, Transformer
from harness.backbones.weight_files import (
    LOCAL_FILE_FIX,
    WEIGHT_FILES,
    fetch_weights,
    local_weights,
    read_state,
)
from harness.errors import InputError, Problem, suggest
from harness.files import file_digest
from harness.recipe.schema import BackboneSettings

_KEY = "backbone.name"


def load_backbone(settings: BackboneSettings) -> Backbone:
    """On the CPU, and frozen. Random weights are the same for every seed, as pretrained ones are."""
    name = settings.name
    path = local_weights(settings.weights_file) if settings.weights_file else None
    files = hugging_face.description_files(name, path) if "/" in name else {}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model, mean, std = _from_hub(settings, files) if "/" in name else _from_timm(settings)
    is_transformer = isinstance(model, VisionTransformer | Eva)
    model.eval().requires_grad_(False)
    if is_transformer:
        _check_image_size(model, settings)
    last_map = () if is_transformer else _last_map(model, settings)
    if settings.weights == "pretrained":
        path = fetch_weights(name, name) if "/" in name else _timm_weights(name, model.pretrained_cfg)
    if path:
        _load_weights(model, path, name)
        files[WEIGHT_FILES[0]] = path
    checksum = (file_digest(path) if path else _state_digest(model))[:16]
    facts = (model, settings.image_size, checksum, tuple(mean), tuple(std))
    return Transformer(*facts, files=files) if is_transformer else ConvNet(*facts, last_map, files=files)


def _from_hub(settings: BackboneSettings, files: dict[str, Path]) -> tuple[Any, Any, Any]:
    config = hugging_face.read_description(files.get("config.json"))
    model = hugging_face.build(settings.name, config, settings.image_size)
    processor = hugging_face.read_description(files.get("preprocessor_config.json"))
    return (
        model,
        processor.get("image_mean", IMAGENET_DEFAULT_MEAN),
        processor.get("image_std", IMAGENET_DEFAULT_STD),
    )


def _from_timm(settings: BackboneSettings) -> tuple[Any, Any, Any]:
    name = settings.name
    if not timm.is_model(name) or ("." in name and name not in timm.list_pretrained(name)):
        choices = timm.list_pretrained(f"{name.partition('.')[0]}.*") or timm.list_models(["vit_*", "resnet*"])
        fix = suggest(name, choices)
        fix = fix if len(fix) < 400 else "Use a name from timm.list_models(), or a Hugging Face owner/name."
        raise InputError(Problem(f"timm has no model '{name}'", fix, _KEY))
    is_plain = timm.models.is_model_in_modules(name, ["vision_transformer", "deit", "eva"])
    options: dict[str, Any] = {"img_size": settings.image_size} if is_plain else {}
    model = timm.create_model(name, num_classes=0, **options)
    if isinstance(model, VisionTransformer | Eva):
        is_usable = is_plain and model.cls_token is not None
    else:
        is_usable = hasattr(model, "feature_info") and getattr(model, "output_fmt", "NCHW") == "NCHW"
    if not is_usable:
        raise _unusable(name)
    description = timm.models.get_pretrained_cfg(name)
    assert description is not None
    return model, description.mean, description.std


def _unusable(name: str) -> InputError:
    message = f"{name} is neither a plain vision transformer with a class token nor a convolutional network"
    return InputError(Problem(message, "Use one such as vit_base_patch16_224.dino or resnet50.tv_in1k.", _KEY))


def _last_map(model: Any, settings: BackboneSettings) -> tuple[int, ...]:
    try:
        shape = model.forward_features(torch.zeros(1, 3, settings.image_size, settings.image_size)).shape[1:]
    except (RuntimeError, AssertionError) as error:
        message = f"{settings.name} cannot read images of {settings.image_size} pixels: {error}"
        raise InputError(Problem(message, "Use the size that it was made for.", "backbone.image_size")) from None
    except AttributeError:  # it gives several maps
        raise _unusable(settings.name) from None
    if len(shape) != 3 or shape[0] != model.num_features:
        raise _unusable(settings.name)
    return tuple(shape)


def _check_image_size(model: Any, settings: BackboneSettings) -> None:
    size, patch = settings.image_size, model.patch_embed.patch_size[0]
    if size % patch:
        below = max(size // patch, 1) * patch
        message = f"{size} is not a multiple of {patch}, the patch size of {settings.name}"
        raise InputError(Problem(message, f"Use {below} or {below + patch}.", "backbone.image_size"))


def _timm_weights(name: str, description: dict[str, Any]) -> Path:
    if not description.get("hf_hub_id"):
        raise InputError(Problem(f"timm lists no pretrained weights for {name} on its hub", LOCAL_FILE_FIX, _KEY))
    own_name = description.get("hf_hub_filename")
    return fetch_weights(name, description["hf_hub_id"].rstrip("/"), (own_name,) if own_name else WEIGHT_FILES)


def _load_weights(model: Any, path: Path, name: str) -> None:
    state = read_state(path)
    mismatch = f"the weights in {path} do not fit {name}"
    fix = "Set backbone.name to the model that they come from."
    try:
        if hugging_face.is_transformers_state(state):
            state = hugging_face.converted(state, model)
        elif isinstance(model, VisionTransformer | Eva):
            family = Eva if isinstance(model, Eva) else VisionTransformer
            state = sys.modules[family.__module__].checkpoint_filter_fn(state, model)
        missing, unused = model.load_state_dict(state, strict=False)
    except (RuntimeError, KeyError, ValueError, AttributeError, AssertionError) as error:
        detail = str(error).strip().split("\n")[:2][-1].strip()
        raise InputError(Problem(f"{mismatch}: {detail}", fix, "backbone.weights")) from None
    # A classifier or pooler may be left over; a part of the network may not.
    if isinstance(model, VisionTransformer | Eva):
        unused = [key for key in unused if key.startswith(("blocks.", "reg_token", "norm_pre"))]
    else:
        classifiers = model.pretrained_cfg.get("classifier") or ()
        unused = [key for key in unused if not key.startswith(classifiers)]
    if missing or unused:
        detail = f"{missing[0]} is missing" if missing else f"{unused[0]} has no place"
        raise InputError(Problem(f"{mismatch}: {detail}", fix, "backbone.weights"))


def _state_digest(model: Any) -> str:
    hasher = hashlib.sha256()
    for value in model.state_dict().values():
        hasher.update(value.numpy().tobytes())
    return hasher.hexdigest()
