"""Building the backbone that a run's settings name, with exactly the weights that they name."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers import create_act_layer
from timm.models.eva import Eva
from timm.models.vision_transformer import VisionTransformer

from harness.backbones import hugging_face
from harness.backbones.backbone import PATCH_MEAN, Backbone, ConvNet, Transformer
from harness.backbones.hugging_face_configs import departures, description_files, read_description
from harness.backbones.tensor_sets import TensorSet, load_checkpoint
from harness.backbones.weight_files import LOCAL_FILE_FIX, WEIGHT_FILES, fetch_weights, local_weights
from harness.errors import InputError, Problem, suggest
from harness.recipe.schema import BackboneSettings
from harness.utils.files import digest, file_digest

log = logging.getLogger(__name__)
_KEY = "backbone.name"
# Each channel's mean, and each one's deviation.
Normalisation = tuple[tuple[float, ...], tuple[float, ...]]


def load_backbone(settings: BackboneSettings, recorded_checksum: str = "") -> Backbone:
    """On the CPU, and frozen. Random weights are the same for every seed, as pretrained ones are.

    Only a run of the first release gives its `recorded_checksum`, which covers the weights alone.
    """
    name = settings.name
    path = _local_file(settings)
    files = description_files(name, path) if "/" in name else {}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model, normalisation, unusual = _from_hub(settings, files) if "/" in name else _from_timm(settings)
    is_transformer = isinstance(model, VisionTransformer | Eva)
    model.eval().requires_grad_(False)
    if is_transformer:
        _check_image_size(model, settings)
    last_map = () if is_transformer else _last_map(model, settings)
    if settings.weights == "pretrained":
        path = fetch_weights(name, name) if "/" in name else _timm_weights(name, model.pretrained_cfg)
    trained_feature, warnings = "", []
    if path:
        chosen, others = load_checkpoint(model, path, settings)
        files[WEIGHT_FILES[0]] = path
        unusual |= {"tensors": chosen.name} if settings.checkpoint_key else {}
        unusual |= {"patch_size": model.patch_embed.patch_size} if chosen.other_patch_size and "/" in name else {}
        trained_feature = _trained_feature(name, model, last_map)
        if chosen.pools_by_mean and getattr(model, "cls_token", None) is not None:
            trained_feature = PATCH_MEAN
        warnings = _of_the_file(path, name, chosen, others)
    checksum, cache_checksum = (file_digest(path) if path else _state_digest(model))[:16], ""
    if unusual and checksum == recorded_checksum:
        normalisation = _as_recorded(name, files) if "/" in name else normalisation
        cache_checksum = digest([checksum, unusual, "as recorded"])[:16]
    elif unusual:
        checksum = digest([checksum, unusual])[:16]
        for block in model.blocks if "activation" in unusual else ():
            block.mlp.act = create_act_layer(unusual["activation"])
    facts = (model, settings.image_size, checksum, *normalisation)
    about: dict[str, Any] = {"files": files, "trained_feature": trained_feature, "file_warnings": warnings}
    about["cache_checksum"] = cache_checksum
    return Transformer(*facts, **about) if is_transformer else ConvNet(*facts, last_map, **about)


def _local_file(settings: BackboneSettings) -> Path | None:
    if settings.checkpoint_key and not settings.weights_file:
        message = f"chooses among the weights in a local file, and backbone.weights is '{settings.weights}'"
        raise InputError(Problem(message, "Name the file, or remove this key.", "backbone.checkpoint_key"))
    return local_weights(settings.weights_file) if settings.weights_file else None


def _of_the_file(path: Path, name: str, chosen: TensorSet, others: list[str]) -> list[str]:
    found = []
    if others:
        used = f"under '{chosen.name}'" if chosen.name else "at its top"
        found.append(
            f"{path} has weights under {', '.join(map(repr, others))} too. Those {used} are used; "
            "backbone.checkpoint_key chooses."
        )
    if chosen.other_patch_size:
        found.append(
            f"{path} is for patches of {chosen.other_patch_size} pixels, and has been resampled to fit {name}. "
            "Check backbone.name."
        )
    return found


def _trained_feature(name: str, model: Any, last_map: tuple[int, ...]) -> str:
    """What the model was trained to give, if that is not the feature that is taken from it here."""
    if not last_map:
        if model.cls_token is None:
            return ""
        pooling = {"token": "", "avg": PATCH_MEAN}.get(model.global_pool, "a pooling of its patch tokens")
        return "" if "dinov3" in name else pooling  # timm averages its tokens, but its class token is trained
    maps = torch.rand(1, *last_map, generator=torch.Generator().manual_seed(0))
    with suppress(RuntimeError, AssertionError):  # a head with layers of its own may need maps of another size
        ours, theirs = maps.mean((2, 3)), model.forward_head(maps)
        if ours.shape == theirs.shape and torch.allclose(ours, theirs):
            return ""
    return "the output of layers after its last map"


def _as_recorded(name: str, files: dict[str, Path]) -> Normalisation:
    """A run whose checksum is of the weights alone read no other keys of the preprocessor's than these."""
    log.warning("This run did not record the configuration of %s. If that has been edited since, results differ.", name)
    preprocessor = read_description(name, files)[1]
    return preprocessor.image_mean, preprocessor.image_std


def _from_hub(settings: BackboneSettings, files: dict[str, Path]) -> tuple[Any, Normalisation, dict[str, Any]]:
    config, preprocessor = read_description(settings.name, files)
    model = hugging_face.build(config, settings.image_size)
    return model, preprocessor.normalisation, departures(settings.name, config, preprocessor)


def _from_timm(settings: BackboneSettings) -> tuple[Any, Normalisation, dict[str, Any]]:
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
        is_usable = is_plain
    else:
        is_usable = hasattr(model, "feature_info") and getattr(model, "output_fmt", "NCHW") == "NCHW"
    if not is_usable:
        raise _unusable(name)
    description = timm.models.get_pretrained_cfg(name)
    assert description is not None
    # timm builds these weights' model with GELU, and only notes what they were trained with.
    needs_quick_gelu = "quickgelu" not in name and "natively QuickGELU" in str(description.notes)
    unusual = {"activation": "quick_gelu"} if needs_quick_gelu else {}
    return model, (tuple(description.mean), tuple(description.std)), unusual


def _unusable(name: str) -> InputError:
    message = f"{name} is neither a plain vision transformer nor a convolutional network"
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


def _state_digest(model: Any) -> str:
    hasher = hashlib.sha256()
    for value in model.state_dict().values():
        hasher.update(value.numpy().tobytes())
    return hasher.hexdigest()
