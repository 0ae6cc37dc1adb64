"""Where a transformer's class token looks in its last block."""

from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from harness.backbones.backbone import Transformer
from harness.backbones.inputs import Inputs
from harness.data.images import Images
from harness.data.views import centre_crops
from harness.methods.base import Method
from harness.scoring.diagnostics import spread_classes
from harness.store.arrays import Arrays

_IMAGES, _PICTURE_SIDE = 8, 128


def attention_examples(method: Method, reads_pixels: bool, truth: np.ndarray, images: Images) -> Arrays:
    """One scored image from each of a few classes. There are no arrays for a model that has no class token."""
    backbone, classes = method.trunk.backbone, spread_classes(truth, method.task.known_classes, _IMAGES)
    if not (isinstance(backbone, Transformer) and backbone.has_class_token):
        return {}
    crops = centre_crops((images.open(int(np.argmax(truth == label))) for label in classes), backbone.image_size)
    pixels = backbone.normalised(crops.to(method.task.labels.device))
    weights = _last_attention(method, Inputs(pixels if reads_pixels else method.trunk(pixels)))
    first_patch, grid = backbone.model.num_prefix_tokens, backbone.map_shape[1:]
    # A user's method may have added tokens, or dropped some.
    if weights is None or (len(weights), weights.shape[-1]) != (len(classes), backbone.token_shape[0]):
        return {}
    return {
        "pictures": np.array([Image.fromarray(crop).resize((_PICTURE_SIDE,) * 2) for crop in crops.numpy()]),
        "maps": weights[:, :, first_patch:].mean(1).unflatten(1, grid).float().cpu().numpy(),
        "is_new": np.array(classes) >= method.task.known_classes,
    }


def _last_attention(method: Method, inputs: Inputs) -> Tensor | None:
    """Images × heads × tokens. The hook also makes the tail take the ordinary block, which forms these weights."""
    layers: list[Any] = [
        part for part in method.tail.modules() if hasattr(part, "attn_drop") and hasattr(part, "fused_attn")
    ]
    if not layers:
        return None
    layer, was_fused, seen = layers[-1], layers[-1].fused_attn, []
    layer.fused_attn = False
    try:
        with layer.attn_drop.register_forward_hook(lambda _, __, weights: seen.append(weights[:, :, 0])):
            method.features(inputs)
    finally:
        layer.fused_attn = was_fused
    return seen[-1] if seen else None
