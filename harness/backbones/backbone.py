"""A frozen timm model at a fixed image size: a vision transformer or a convolutional network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

PATCH_MEAN = "the mean of its patch tokens"


@dataclass(frozen=True, eq=False)
class Backbone(ABC):
    """`checksum` is of its weights, and of whatever else decides its function but for its name and image size.

    Where an older run's `checksum` leaves some of that out, `cache_checksum` has it all.
    `mean` and `std` are the normalisation that the weights expect.
    `files` are those that it was made from, under the names that a folder of local weights has them by.
    """

    model: Any
    image_size: int
    checksum: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    cache_checksum: str = field(default="", kw_only=True)
    files: dict[str, Path] = field(default_factory=dict, kw_only=True)
    # What it was trained to give, if that is neither its class token nor the mean of its last map.
    trained_feature: str = field(default="", kw_only=True)
    file_warnings: list[str] = field(default_factory=list, kw_only=True)

    @property
    @abstractmethod
    def map_shape(self) -> tuple[int, ...]:
        """Channels, rows and columns of its last spatial map."""

    @property
    @abstractmethod
    def block_count(self) -> int:
        """What `backbone.trainable_blocks` counts."""

    def feature_width(self, features: str) -> int:
        """Before any `feature_dim` map."""
        return self.map_shape[0] * (2 if features == "cls_patch" else 1)

    def normalised(self, pixels: Tensor) -> Tensor:
        """From uint8 images × height × width × 3 to what the model reads."""
        mean, std = _on_device(self.mean, pixels.device), _on_device(self.std, pixels.device)
        return ((pixels / 255 - mean) / std).permute(0, 3, 1, 2).contiguous()


@cache
def _on_device(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Kept, since copying them to a GPU waits for it."""
    return torch.tensor(values, device=device)


class Transformer(Backbone):
    @property
    def map_shape(self) -> tuple[int, ...]:
        return self.model.embed_dim, *self.model.patch_embed.grid_size

    @property
    def block_count(self) -> int:
        return len(self.model.blocks)

    @property
    def has_class_token(self) -> bool:
        return self.model.cls_token is not None

    @property
    def patch_size(self) -> int:
        return self.model.patch_embed.patch_size[0]

    @property
    def token_shape(self) -> tuple[int, int]:
        return self.model.patch_embed.num_patches + self.model.num_prefix_tokens, self.model.embed_dim

    def embedded(self, pixels: Tensor) -> tuple[Tensor, list[Tensor | None]]:
        """The tokens that enter the first block, and each block's rotary positions, if it has any."""
        model = self.model
        tokens = model._pos_embed(model.patch_embed(pixels))
        tokens, rotary = tokens if isinstance(tokens, tuple) else (tokens, None)
        per_block = list(rotary) if getattr(model, "rope_mixed", False) else [rotary] * len(model.blocks)
        return model.norm_pre(tokens), per_block


@dataclass(frozen=True, eq=False)
class ConvNet(Backbone):
    """Its blocks are the stages that timm lists, each of which ends at one resolution."""

    last_map: tuple[int, ...]

    @property
    def map_shape(self) -> tuple[int, ...]:
        return self.last_map

    @property
    def block_count(self) -> int:
        return len(self._stage_ends)

    @property
    def _stage_ends(self) -> list[str]:
        return [stage["module"] for stage in self.model.feature_info]

    def parameters_of_last(self, stages: int) -> set[str]:
        """The names of those after the end of the stage before."""
        names = [name for name, _ in self.model.named_parameters()]
        if stages >= self.block_count:
            return set(names)
        modules = [name for name, _ in self.model.named_modules()]
        boundary = self._stage_ends[-stages - 1]
        last_frozen = max(place for place, name in enumerate(modules) if f"{name}.".startswith(f"{boundary}."))
        trained = set(modules[last_frozen + 1 :] if stages else ())
        return {name for name in names if name.rpartition(".")[0] in trained}
