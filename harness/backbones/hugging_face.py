"""Hugging Face ViT, DINOv2 and SigLIP checkpoints as timm models, which compute the same function."""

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
_SIGLIP_RENAMES = [
    (r"^vision_model\.", ""),
    (r"^embeddings\.position_embedding\.weight", "pos_embed"),
    (r"^embeddings\.patch_embedding", "patch_embed.proj"),
    (r"^post_layernorm", "norm"),
    (r"^encoder\.layers\.", "blocks."),
    (r"layer_norm(\d)", r"norm\1"),
    (r"self_attn\.q_proj", "attn.query"),
    (r"self_attn\.k_proj", "attn.key"),
    (r"self_attn\.v_proj", "attn.value"),
    (r"self_attn\.out_proj", "attn.proj"),
    (r"^head\.probe", "attn_pool.latent"),
    (r"^head\.layernorm", "attn_pool.norm"),
    (r"^head\.attention\.out_proj", "attn_pool.proj"),
    (r"^head\.", "attn_pool."),
]


def build(config: Config, image_size: int) -> VisionTransformer:
    width, gated = config.hidden_size, config.use_swiglu_ffn
    hidden = int(width * config.mlp_ratio) if config.model_type == "dinov2" else config.intermediate_size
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
    if config.model_type == "siglip":
        arguments |= {"class_token": False, "global_pool": "map", "act_layer": partial(nn.GELU, approximate="tanh")}
    return VisionTransformer(num_classes=0, **arguments)


def is_transformers_state(state: dict[str, Any]) -> bool:
    return _is_siglip(state) or any(key.endswith("embeddings.cls_token") for key in state)


def _is_siglip(state: dict[str, Any]) -> bool:
    return any(key.endswith("head.probe") for key in state)


def converted(state: dict[str, Tensor], model: Any) -> dict[str, Tensor]:
    renamed, is_siglip = {}, _is_siglip(state)
    for key, value in state.items():
        for pattern, replacement in _SIGLIP_RENAMES if is_siglip else _RENAMES:
            key = re.sub(pattern, replacement, key)
        renamed[key] = value.float()
    for key in [key for key in renamed if ".attn.query." in key]:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(parts)
    if is_siglip:
        renamed["pos_embed"] = renamed["pos_embed"][None]
        for kind in ("weight", "bias"):
            query, *others = renamed.pop(f"attn_pool.attention.in_proj_{kind}").chunk(3)
            renamed |= {f"attn_pool.q.{kind}": query, f"attn_pool.kv.{kind}": torch.cat(others)}
    renamed["pos_embed"] = _resampled(renamed["pos_embed"], 0 if is_siglip else 1, model.patch_embed.grid_size)
    return renamed


def _resampled(positions: Tensor, class_tokens: int, grid: tuple[int, int]) -> Tensor:
    """Bicubic with no antialiasing, as in transformers; timm's own resampling gives other features."""
    side = math.isqrt(positions.shape[1] - class_tokens)
    if (side, side) == tuple(grid):
        return positions
    patches = positions[:, class_tokens:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    patches = functional.interpolate(patches, size=grid, mode="bicubic", align_corners=False)
    return torch.cat([positions[:, :class_tokens], patches.flatten(2).mT], dim=1)
