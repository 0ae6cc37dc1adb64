"""Hugging Face ViT and DINOv2 checkpoints as timm models, which compute the same function."""

import math
import re
from functools import partial
from typing import Any

import torch
from timm.layers import Mlp, SwiGLUPacked
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from harness.backbones.hugging_face_configs import Config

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


def build(config: Config, image_size: int) -> VisionTransformer:
    width, gated = config.hidden_size, config.use_swiglu_ffn
    hidden = config.intermediate_size if config.model_type == "vit" else int(width * config.mlp_ratio)
    if gated:
        hidden = 2 * ((int(hidden * 2 / 3) + 7) // 8 * 8)
    arguments: dict[str, Any] = {
        "img_size": image_size,
        "patch_size": config.patch_size,
        "embed_dim": width,
        "depth": config.num_hidden_layers,
        "num_heads": config.num_attention_heads,
        "mlp_ratio": (hidden + 0.5) / width,  # timm rounds the product down
        "qkv_bias": config.qkv_bias,
        "init_values": config.layerscale_value if config.model_type == "dinov2" else None,
        "norm_layer": partial(nn.LayerNorm, eps=config.layer_norm_eps),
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
