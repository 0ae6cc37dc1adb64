"""The size of a run's backbone, told by its name: neither torch nor the weights are needed."""

import re
from dataclasses import dataclass

from harness.execution.cohorts import is_convolutional
from harness.recipe import Run

# Width and depth by the size in a model's name. An unknown model is taken for a base one.
_SIZES = {
    "test_vit": (64, 6),
    "tiny": (192, 12),
    "small": (384, 12),
    "large": (1024, 24),
    "huge": (1280, 32),
    "giant": (1536, 40),
}
_SHORT_NAMES = {"vits": "small", "vitl": "large", "vitg": "giant"}
# The feature's width, weights, and at 224 pixels a pass's operations and the bytes that it keeps for the backward
# pass. Any other convolutional network is taken for a ResNet-50.
_RESNETS = {
    "test_resnet": (96, 4e5, 2e8, 8e6),
    "resnet18": (512, 11e6, 3.6e9, 22e6),
    "resnet34": (512, 21e6, 7.3e9, 32e6),
    "resnet50": (2048, 24e6, 8.2e9, 86e6),
    "resnet101": (2048, 43e6, 15.6e9, 127e6),
    "resnet152": (2048, 58e6, 23.1e9, 178e6),
}
_STAGES = 4
# The class token's attention has so few queries that its products run this many times slower than others.
_THIN_PRODUCTS = 2.5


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
        width, depth = next((shape for size, shape in _SIZES.items() if size in name), (768, 12))
        found = re.search(r"(?:patch|vit[sblg])(\d+)", name)
        patch = int(found[1]) if found else 14 if "dinov2" in name else 16
        tokens, weights = (side // patch) ** 2 + 1, 12 * width**2
        whole = tokens * (2 * weights + 4 * tokens * width)
        class_token = 2 * weights + _THIN_PRODUCTS * 4 * tokens * width * (width // 64)
        return cls(width, depth, weights, whole, class_token, 4 * tokens * width, 18 * 4 * tokens * width)

    @classmethod
    def _convolutional(cls, name: str, side: int) -> "Shape":
        width, weights, flops, kept = next((one for key, one in _RESNETS.items() if key in name), _RESNETS["resnet50"])
        share = (side / 224) ** 2 / _STAGES
        return cls(width, _STAGES, weights / _STAGES, flops * share, 0, 4 * 3 * side**2, kept * share)
