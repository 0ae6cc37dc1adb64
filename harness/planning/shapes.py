"""The size of a run's backbone, told by its name: neither torch nor the weights are needed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from harness.planning.cohorts import is_convolutional
from harness.recipe import Run

# Width, depth, and a block's weights over the width squared, by the longest of these that is in a model's name.
# An unknown model is taken for a base one.
_SIZES = {
    "test_vit": (64, 6, 12),
    "tiny": (192, 12, 12),
    "xsmall": (256, 10, 12),
    "small": (384, 12, 12),
    "small_plus": (384, 12, 16),
    "medium": (512, 12, 12),
    "betwixt": (640, 12, 12),
    "base": (768, 12, 12),
    "large": (1024, 24, 12),
    "intern300m": (1024, 24, 12),
    "so400m": (1152, 27, 12),
    "huge": (1280, 32, 12),
    "huge_plus": (1280, 32, 16),
    "giant": (1536, 40, 12),
    "gigantic": (1664, 48, 14),
    "enormous": (1792, 64, 21),
    "vit_5b": (2432, 56, 16),
    "vit_7b": (4096, 40, 10),
}
_SHORT_NAMES = {"vits": "small", "vitl": "large", "vitg": "giant"}
# The feature's width, weights, and at 224 pixels a pass's operations and the bytes that it keeps for the backward
# pass. Any other convolutional network is taken for a ResNet-50.
_CONVOLUTIONAL = {
    "test_resnet": (96, 4e5, 2e8, 8e6),
    "resnet18": (512, 11e6, 3.6e9, 22e6),
    "resnet34": (512, 21e6, 7.3e9, 32e6),
    "resnet50": (2048, 24e6, 8.2e9, 86e6),
    "resnet101": (2048, 43e6, 15.6e9, 127e6),
    "resnet152": (2048, 58e6, 23.1e9, 178e6),
    "resnet200": (2048, 63e6, 30e9, 256e6),
    "wide_resnet50": (2048, 67e6, 23e9, 113e6),
    "wide_resnet101": (2048, 125e6, 46e9, 168e6),
    "resnext101": (2048, 87e6, 33e9, 248e6),
    "resnext101_32x16d": (2048, 192e6, 72e9, 409e6),
    "resnext101_32x32d": (2048, 466e6, 174e9, 731e6),
    "convnext_tiny": (768, 28e6, 9e9, 109e6),
    "convnext_small": (768, 49e6, 17e9, 174e6),
    "convnext_base": (1024, 88e6, 31e9, 232e6),
    "convnext_large": (1536, 196e6, 69e9, 348e6),
    "convnext_xlarge": (2048, 348e6, 122e9, 463e6),
    "convnext_xxlarge": (3072, 843e6, 303e9, 767e6),
    "convnext_huge": (2816, 657e6, 230e9, 998e6),
    "regnety_160": (3024, 81e6, 32e9, 203e6),
    "regnety_320": (3712, 141e6, 65e9, 268e6),
    "regnety_640": (4920, 276e6, 128e9, 376e6),
    "regnety_1280": (7392, 637e6, 255e9, 639e6),
    "efficientnet_b7": (2560, 64e6, 10e9, 534e6),
    "efficientnet_l2": (5504, 475e6, 75e9, 1793e6),
    "efficientnetv2_l": (1280, 117e6, 24e9, 444e6),
    "efficientnetv2_xl": (1280, 207e6, 36e9, 618e6),
    "vgg": (512, 134e6, 31e9, 73e6),
}
_STAGES = 4
# The class token's attention has so few queries that its products run this many times slower than others.
_THIN_PRODUCTS = 2.5


def _longest_in(name: str, parts: Iterable[str], default: str) -> str:
    return max((part for part in parts if part in name), key=len, default=default)


@dataclass(frozen=True)
class Shape:
    """Costs are for one view. `input_bytes` is what enters a block, and `kept_bytes` what its backward pass needs."""

    width: int
    depth: int
    block_weights: float
    block_flops: float
    class_token_flops: float
    input_bytes: float
    kept_bytes: float

    @classmethod
    def of(cls, run: Run) -> "Shape":
        name, side = run.backbone.name.lower(), run.backbone.image_size
        return cls._convolutional(name, side) if is_convolutional(run) else cls._transformer(name, side)

    @classmethod
    def _transformer(cls, name: str, side: int) -> "Shape":
        name += "".join(size for short, size in _SHORT_NAMES.items() if short in name)
        width, depth, density = _SIZES[_longest_in(name, _SIZES, "base")]
        found = re.search(r"(?:patch|vit[sblg])(\d+)", name)
        patch = int(found[1]) if found else 14 if "dinov2" in name else 16
        tokens, weights = (side // patch) ** 2 + 1, density * width**2
        whole = tokens * (2 * weights + 4 * tokens * width)
        class_token = 2 * weights + _THIN_PRODUCTS * 4 * tokens * width * (width // 64)
        return cls(width, depth, weights, whole, class_token, 4 * tokens * width, 18 * 4 * tokens * width)

    @classmethod
    def _convolutional(cls, name: str, side: int) -> "Shape":
        name = name.replace("convnextv2", "convnext")
        width, weights, flops, kept = _CONVOLUTIONAL[_longest_in(name, _CONVOLUTIONAL, "resnet50")]
        share = (side / 224) ** 2 / _STAGES
        return cls(width, _STAGES, weights / _STAGES, flops * share, 0, 4 * 3 * side**2, kept * share)
