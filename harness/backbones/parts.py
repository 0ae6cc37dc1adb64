"""A vision transformer as a frozen trunk, which a cohort shares, and a tail for each run."""

import copy
import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from harness.backbones import class_token
from harness.backbones.inputs import Inputs, joined, slices
from harness.recipe.schema import BackboneSettings


@dataclass(frozen=True, eq=False)
class Backbone:
    """A frozen timm model at a fixed image size, with its weights' checksum and normalisation."""

    model: Any
    checksum: str
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def image_size(self) -> int:
        return self.model.patch_embed.img_size[0]

    @property
    def patch_size(self) -> int:
        return self.model.patch_embed.patch_size[0]

    @property
    def token_shape(self) -> tuple[int, int]:
        return self.model.patch_embed.num_patches + self.model.num_prefix_tokens, self.model.embed_dim

    def feature_width(self, features: str) -> int:
        """Before any `feature_dim` map."""
        return self.model.embed_dim * (2 if features == "cls_patch" else 1)

    def normalised(self, pixels: Tensor) -> Tensor:
        """From uint8 images × height × width × 3 to what the model reads."""
        mean, std = _on_device(self.mean, pixels.device), _on_device(self.std, pixels.device)
        return ((pixels / 255 - mean) / std).permute(0, 3, 1, 2).contiguous()

    def trunk(self, trainable_blocks: int) -> "Trunk":
        """With nothing to train it still ends before the last block, and so shares the usual caches."""
        return Trunk(self, len(self.model.blocks) - max(trainable_blocks, 1))

    def embedded(self, pixels: Tensor) -> tuple[Tensor, list[Tensor | None]]:
        """The tokens that enter the first block, and each block's rotary positions, if it has any."""
        model = self.model
        tokens = model._pos_embed(model.patch_embed(pixels))
        tokens, rotary = tokens if isinstance(tokens, tuple) else (tokens, None)
        per_block = list(rotary) if getattr(model, "rope_mixed", False) else [rotary] * len(model.blocks)
        return model.norm_pre(tokens), per_block


@cache
def _on_device(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Kept, since copying them to a GPU waits for it."""
    return torch.tensor(values, device=device)


def _eps(block: Any) -> float:
    return block.norm1.eps


def _through(block: nn.Module, tokens: Tensor, rotary: Tensor | None) -> Tensor:
    return block(tokens) if rotary is None else block(tokens, rope=rotary.to(tokens.device))


@dataclass(frozen=True)
class Trunk:
    """Not a module, so that it never enters a run's parameters or checkpoint."""

    backbone: Backbone
    depth: int

    def __call__(self, pixels: Tensor) -> Tensor:
        return joined([self._tokens(part) for part in slices(pixels, math.prod(self.backbone.token_shape))])

    def _tokens(self, pixels: Tensor) -> Tensor:
        tokens, rotaries = self.backbone.embedded(pixels)
        for block, rotary in zip(self.backbone.model.blocks[: self.depth], rotaries, strict=False):
            tokens = _through(block, tokens, rotary)
        return tokens


class Tail(nn.Module):
    """A run's own copy of the blocks after the trunk. It gives the feature that methods and regularizers read."""

    def __init__(self, trunk: Trunk, settings: BackboneSettings) -> None:
        super().__init__()
        backbone, model = trunk.backbone, trunk.backbone.model
        self.blocks = nn.ModuleList(copy.deepcopy(block) for block in model.blocks[trunk.depth :])
        self.blocks.requires_grad_(settings.trainable_blocks > 0)
        self.norm = copy.deepcopy(model.fc_norm if isinstance(model.norm, nn.Identity) else model.norm)
        self.first_patch = model.num_prefix_tokens if settings.features == "cls_patch" else None
        self.takes_shortcut = self.first_patch is None and class_token.fits(self.blocks[-1])
        self.reads_standardised = class_token.fits(self.blocks[0])
        blank = next(model.parameters()).new_zeros(1, 3, backbone.image_size, backbone.image_size)
        self.rotaries = backbone.embedded(blank)[1][trunk.depth :]
        self.width = backbone.feature_width(settings.features)
        self.resize: nn.Module = nn.Identity()
        if settings.feature_dim:
            self.resize = nn.Linear(self.width, settings.feature_dim, bias=False)
            nn.init.orthogonal_(self.resize.weight)
            self.width = settings.feature_dim

    def forward(self, inputs: Inputs) -> Tensor:
        whole_blocks = len(self.blocks) - self.takes_shortcut
        if not whole_blocks:
            return self._feature(inputs)
        tokens, first = inputs.values, self.blocks[0]
        parts = slices(tokens, tokens[0].numel())
        if self.reads_standardised:
            standardised = slices(inputs.standardised(_eps(first)), tokens[0].numel())
            outputs = [class_token.whole_output(first, *part) for part in zip(parts, standardised, strict=True)]
        else:
            outputs = [_through(first, part, self.rotaries[0]) for part in parts]
        for block, rotary in zip(self.blocks[1:whole_blocks], self.rotaries[1:], strict=False):
            outputs = [_through(block, part, rotary) for part in outputs]
        return self._feature(Inputs(*outputs))

    def _feature(self, inputs: Inputs) -> Tensor:
        if self.takes_shortcut:
            last = self.blocks[-1]
            output = class_token.class_token_output(last, inputs.class_tokens, inputs.standardised(_eps(last)))
            return self.resize(self.norm(output))
        tokens = self.norm(inputs.values)
        if self.first_patch is None:
            return self.resize(tokens[:, 0])
        return self.resize(torch.cat([tokens[:, 0], tokens[:, self.first_patch :].mean(1)], dim=1))
