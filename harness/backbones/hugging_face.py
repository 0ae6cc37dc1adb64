"""Hugging Face ViT and DINOv2 checkpoints as timm models, which compute the same function."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import torch
from timm.layers import Mlp, SwiGLUPacked
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from harness.backbones.weight_files import fetch
from harness.errors import InputError, Problem
from harness.files import read_json

_RENAMES = [
    (r"^(vit|dinov2)\.", ""),
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^layernorm\.", "norm."),
    (r"^encoder\.layer\.", "blocks."),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"attention\.attention\.", "attn."),
    (r"attention\.output\.dense", "attn.proj"),
    (r"intermediate\.dense|mlp\.weights_in", "mlp.fc1"),
    (r"output\.dense|mlp\.weights_out", "mlp.fc2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
]


def description_files(repository: str, weights: Path | None) -> dict[str, Path]:
    """Those of its JSON files that the repository has. A folder with config.json stands in for the hub."""
    names = ("config.json", "preprocessor_config.json")
    if weights and (weights.parent / "config.json").is_file():
        return {name: path for name in names if (path := weights.parent / name).is_file()}
    return {name: found for name in names if (found := fetch(repository, repository, (name,)))}


def read_description(path: Path | None) -> dict[str, Any]:
    try:
        return read_json(path) if path else {}
    except ValueError as error:
        raise InputError(Problem(f"{path} is not valid JSON: {error}", key="backbone.weights")) from None


def build(repository: str, config: dict[str, Any], image_size: int) -> VisionTransformer:
    kind, activation = config.get("model_type"), config.get("hidden_act", "gelu")
    if kind not in ("vit", "dinov2") or activation != "gelu":
        message = f"{repository} is not a transformers ViT or DINOv2 (model_type {kind}, activation {activation})"
        raise InputError(Problem(message, "Use one of those, or the model's name in timm.", "backbone.name"))
    width, gated = config["hidden_size"], config.get("use_swiglu_ffn", False)
    hidden = config["intermediate_size"] if kind == "vit" else int(width * config["mlp_ratio"])
    if gated:
        hidden = 2 * ((int(hidden * 2 / 3) + 7) // 8 * 8)
    arguments: dict[str, Any] = {
        "img_size": image_size,
        "patch_size": config["patch_size"],
        "embed_dim": width,
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "mlp_ratio": (hidden + 0.5) / width,  # timm rounds the product down
        "qkv_bias": config.get("qkv_bias", True),
        "init_values": config.get("layerscale_value", 1.0) if kind == "dinov2" else None,
        "norm_layer": partial(nn.LayerNorm, eps=config["layer_norm_eps"]),
        "mlp_layer": SwiGLUPacked if gated else Mlp,
        "act_layer": nn.SiLU if gated else nn.GELU,
    }
    return VisionTransformer(num_classes=0, **arguments)


def is_transformers_state(state: dict[str, Any]) -> bool:
    return any(key.endswith("embeddings.cls_token") for key in state)


def converted(state: dict[str, Tensor], model: Any) -> dict[str, Tensor]:
    renamed = {}
    for key, value in state.items():
        for pattern, replacement in _RENAMES:
            key = re.sub(pattern, replacement, key)
        renamed[key] = value.float()
    for key in [key for key in renamed if ".attn.query." in key]:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(parts)
    renamed["pos_embed"] = _resampled(renamed["pos_embed"], model.patch_embed.grid_size)
    return renamed


def _resampled(positions: Tensor, grid: tuple[int, int]) -> Tensor:
    """Bicubic with no antialiasing, as in transformers; timm's own resampling gives other features."""
    side = math.isqrt(positions.shape[1] - 1)
    if (side, side) == tuple(grid):
        return positions
    patches = positions[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    patches = functional.interpolate(patches, size=grid, mode="bicubic", align_corners=False)
    return torch.cat([positions[:, :1], patches.flatten(2).mT], dim=1)
