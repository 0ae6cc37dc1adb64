"""What a Hugging Face repository's config.json and preprocessor_config.json say of its model."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from annotated_types import Len
from pydantic import BaseModel, BeforeValidator, ValidationError
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from harness.backbones.weight_files import fetch
from harness.bounds import Count, NonNegative, Positive
from harness.errors import InputError, Problem
from harness.utils.files import read_json

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
Channels = tuple[float, ...]
_Described = TypeVar("_Described", bound=BaseModel)
_FAMILY_DEFAULTS = {
    "vit": {"patch_size": 16, "layer_norm_eps": 1e-12},
    "dinov2": {"patch_size": 14, "layer_norm_eps": 1e-6},
    "siglip": {"patch_size": 16, "layer_norm_eps": 1e-6},
}


def _for_each_channel(value: Any) -> Any:
    values = value if isinstance(value, list) else [value]
    return values * 3 if len(values) == 1 else values


class Config(BaseModel):
    """A key that the file leaves out has the value that transformers gives it."""

    model_type: Literal["vit", "dinov2", "siglip"]
    patch_size: Count | tuple[Count, Count]
    layer_norm_eps: NonNegative
    hidden_size: Count = 768
    num_hidden_layers: Count = 12
    num_attention_heads: Count = 12
    intermediate_size: Count = 3072
    mlp_ratio: Positive = 4
    qkv_bias: bool = True
    use_swiglu_ffn: bool = False
    layerscale_value: float = 1.0


class Preprocessor(BaseModel):
    image_mean: Annotated[Channels, Len(3, 3), BeforeValidator(_for_each_channel)] = IMAGENET_DEFAULT_MEAN
    image_std: Annotated[tuple[Positive, ...], Len(3, 3), BeforeValidator(_for_each_channel)] = IMAGENET_DEFAULT_STD
    do_normalize: bool = True
    do_rescale: bool = True
    rescale_factor: Positive = 1 / 255

    @property
    def normalisation(self) -> tuple[Channels, Channels]:
        """The mean and deviation that have the same effect on pixels from 0 to 1."""
        mean, std = (self.image_mean, self.image_std) if self.do_normalize else ((0.0,) * 3, (1.0,) * 3)
        scale = 255 * (self.rescale_factor if self.do_rescale else 1)
        scale = 1 if math.isclose(scale, 1, rel_tol=1e-6) else scale
        return tuple(one / scale for one in mean), tuple(one / scale for one in std)


def description_files(repository: str, weights: Path | None) -> dict[str, Path]:
    """Those of its JSON files that the repository has. A folder with config.json stands in for the hub."""
    if weights and (weights.parent / CONFIG).is_file():
        return {name: path for name in (CONFIG, PREPROCESSOR) if (path := weights.parent / name).is_file()}
    return {name: found for name in (CONFIG, PREPROCESSOR) if (found := fetch(repository, repository, (name,)))}


def read_description(repository: str, files: dict[str, Path]) -> tuple[Config, Preprocessor]:
    written = _image_tower(_read(files.get(CONFIG)))
    kind = str(written.get("model_type"))
    usual_activation = "gelu_pytorch_tanh" if kind == "siglip" else "gelu"
    activation = written.get("hidden_act", usual_activation)
    if kind not in _FAMILY_DEFAULTS or activation != usual_activation:
        message = (
            f"{repository} is not a transformers ViT, DINOv2 or SigLIP (model_type {kind}, activation {activation})"
        )
        raise InputError(Problem(message, "Use one of those, or the model's name in timm.", "backbone.name"))
    config = _checked(Config, _FAMILY_DEFAULTS[kind] | written, files[CONFIG])
    if config.hidden_size % config.num_attention_heads:
        message = f"{files[CONFIG]}: hidden_size is not a multiple of num_attention_heads"
        raise InputError(Problem(message, key="backbone.weights"))
    halves = {"image_mean": 0.5, "image_std": 0.5} if kind == "siglip" else {}
    return config, _checked(Preprocessor, halves | _read(files.get(PREPROCESSOR)), files.get(PREPROCESSOR))


def _image_tower(written: dict[str, Any]) -> dict[str, Any]:
    """SigLIP is saved alone or with its text tower."""
    if written.get("model_type") not in ("siglip", "siglip_vision_model"):
        return written
    tower = written.get("vision_config")
    return (tower if isinstance(tower, dict) else written) | {"model_type": "siglip"}


def departures(repository: str, config: Config, preprocessor: Preprocessor) -> dict[str, Any]:
    """What changes the model's function, cannot be told from its weights, and is not as is usual for such a model.

    Stored checksums leave out the usual values, so those must never change.
    """
    takes_halves = config.model_type != "dinov2" and not repository.startswith("facebook/")
    usual = {
        "num_attention_heads": 16 if config.hidden_size == 1280 else config.hidden_size // 64,
        "layer_norm_eps": _FAMILY_DEFAULTS[config.model_type]["layer_norm_eps"],
        "normalisation": ((0.5,) * 3,) * 2 if takes_halves else (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
    }
    actual = config.model_dump() | {"normalisation": preprocessor.normalisation}
    return {name: actual[name] for name, value in usual.items() if actual[name] != value}


def _read(path: Path | None) -> dict[str, Any]:
    """A null counts as a key that is left out."""
    try:
        return {key: value for key, value in read_json(path).items() if value is not None} if path else {}
    except (ValueError, AttributeError) as error:
        detail = f": {error}" if isinstance(error, ValueError) else ""
        raise InputError(Problem(f"{path} is not a valid JSON object{detail}", key="backbone.weights")) from None


def _checked(kind: type[_Described], values: dict[str, Any], path: Path | None) -> _Described:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        found = (f"{path}: {entry['loc'][0]}: {entry['msg']}" for entry in error.errors())
        raise InputError(*(Problem(message, key="backbone.weights") for message in found)) from None
