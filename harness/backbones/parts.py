"""A backbone as a frozen trunk, which a cohort shares, and a tail for each run."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise, repeat
from typing import Any

import torch
from torch import Tensor, nn

from harness.backbones import class_token
from harness.backbones.backbone import Backbone, ConvNet, Transformer
from harness.backbones.inputs import Inputs, joined, slices
from harness.backbones.lora import add_lora
from harness.backbones.pooling import OwnPooling
from harness.recipe.schema import BackboneSettings
from harness.runtime.products import prefers_onednn


def _eps(block: Any) -> float:
    return block.norm1.eps


def _make_up(block: nn.Module) -> list[object]:
    """This changes when a layer is replaced, wrapped or hooked."""
    return [
        (name, type(part).forward, "forward" in vars(part), len(part._forward_hooks), len(part._forward_pre_hooks))
        for name, part in block.named_modules()
    ]


def _through(block: nn.Module, tokens: Tensor, rotary: Tensor | None) -> Tensor:
    return block(tokens) if rotary is None else block(tokens, rope=rotary.to(tokens.device))


@contextmanager
def _fastest_attention(block: Any, tokens: Tensor) -> Iterator[None]:
    """Under oneDNN, plain products beat torch's fused attention. A backward pass would have to keep their scores."""
    is_fused = getattr(block.attn, "fused_attn", False)
    block.attn.fused_attn = is_fused and not (tokens.is_cpu and prefers_onednn() and not tokens.requires_grad)
    try:
        yield
    finally:
        block.attn.fused_attn = is_fused


@dataclass(frozen=True)
class Trunk:
    """Not a module, so that it never enters a run's parameters or checkpoint.

    With no `depth` it is empty, and passes the pixels on. A convolutional network's always is, since each run has
    batch-norm statistics of its own.
    """

    backbone: Any
    depth: int | None

    @classmethod
    def of(cls, backbone: Backbone, settings: BackboneSettings) -> "Trunk":
        if isinstance(backbone, Transformer) and settings.tail_blocks:
            return cls(backbone, backbone.block_count - settings.tail_blocks)
        return cls(backbone, None)

    @property
    def is_empty(self) -> bool:
        return self.depth is None

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (3, self.backbone.image_size, self.backbone.image_size) if self.is_empty else self.backbone.token_shape

    def __call__(self, pixels: Tensor) -> Tensor:
        if self.is_empty:
            return pixels
        return joined(
            [self.at_depths(part, [self.depth or 0])[0] for part in slices(pixels, math.prod(self.output_shape))]
        )

    def at_depths(self, pixels: Tensor, depths: list[int]) -> list[Tensor]:
        """The tokens after each of these numbers of blocks, which are in ascending order."""
        (tokens, rotaries), blocks, outputs = self.backbone.embedded(pixels), self.backbone.model.blocks, []
        for first, end in pairwise([0, *depths]):
            for block, rotary in zip(blocks[first:end], rotaries[first:end], strict=True):
                with _fastest_attention(block, tokens):
                    tokens = _through(block, tokens, rotary)
            outputs.append(tokens)
        return outputs

    def with_prompts(self, tail: Any, pixels: Tensor, prompts: Tensor) -> Tensor:
        """The normalised outputs of the class token and then of the last block's prompts: images × tokens × d.

        `prompts` is blocks × prompts × d. Each block reads its own after the class token, with no positions.
        """
        tokens, count = self.backbone.embedded(pixels)[0], prompts.shape[1]
        first, rest = tokens[:, :1], tokens[:, 1:]
        for block, own in zip([*self.backbone.model.blocks[: self.depth], *tail.blocks], prompts, strict=True):
            tokens = block(torch.cat([first, own.expand(len(tokens), -1, -1), rest], dim=1))
            first, rest = tokens[:, :1], tokens[:, 1 + count :]
        return tail.norm(tokens[:, : 1 + count])

    def tail(self, settings: BackboneSettings) -> "Tail":
        if isinstance(self.backbone, ConvNet):
            return ConvTail(self.backbone, settings)
        return WholeTransformer(self.backbone, settings) if self.is_empty else LastBlocks(self, settings)


class Tail(nn.Module):
    """A run's own copy of what follows the trunk. It gives the feature that methods and regularizers read."""

    # Whether an image's output depends on the rest of its batch.
    has_batch_norm = False

    @property
    def is_light(self) -> bool:
        """Whether all its work is on the class token."""
        return False

    def add_resize(self, backbone: Backbone, settings: BackboneSettings) -> None:
        self.width = backbone.feature_width(settings.features)
        self.resize: nn.Module = nn.Identity()
        if settings.feature_dim:
            self.resize = nn.Linear(self.width, settings.feature_dim, bias=False)
            nn.init.orthogonal_(self.resize.weight)
            self.width = settings.feature_dim

    def maps(self, inputs: Inputs) -> Tensor:
        """The last spatial map: images × channels × rows × columns."""
        raise NotImplementedError

    def pooled(self, maps: Tensor) -> Tensor:
        return self.resize(maps.mean((2, 3)))


class ConvTail(Tail):
    """The whole network. Batch-norm statistics follow the run's batches in the frozen stages too."""

    def __init__(self, backbone: ConvNet, settings: BackboneSettings) -> None:
        super().__init__()
        self.network = copy.deepcopy(backbone.model)
        stages = backbone.block_count if settings.trainable_blocks == "all" else settings.trainable_blocks
        trained = backbone.parameters_of_last(stages)
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name in trained)
        self.is_frozen = not stages
        self.has_batch_norm = any(isinstance(part, nn.BatchNorm2d) for part in self.modules()) and not self.is_frozen
        self.add_resize(backbone, settings)

    def train(self, mode: bool = True) -> "ConvTail":
        return super().train(mode and not self.is_frozen)

    def maps(self, inputs: Inputs) -> Tensor:
        return self.network.forward_features(inputs.current().values.contiguous(memory_format=torch.channels_last))

    def forward(self, inputs: Inputs) -> Tensor:
        return self.pooled(self.maps(inputs))


class _TransformerTail(Tail):
    def __init__(self, backbone: Transformer, settings: BackboneSettings) -> None:
        super().__init__()
        self.first_patch, self.grid = backbone.model.num_prefix_tokens, backbone.map_shape[1:]
        self.joins_patches = settings.features == "cls_patch"
        self.pooling = None if backbone.has_class_token else OwnPooling(backbone.model)

    def tokens(self, inputs: Inputs) -> Tensor:
        """After the final norm."""
        raise NotImplementedError

    def maps(self, inputs: Inputs) -> Tensor:
        return self.tokens(inputs)[:, self.first_patch :].mT.unflatten(2, self.grid)

    def forward(self, inputs: Inputs) -> Tensor:
        tokens = self.tokens(inputs)
        feature = self.pooling(tokens) if self.pooling else tokens[:, 0]
        if self.joins_patches:
            return self.resize(torch.cat([feature, tokens[:, self.first_patch :].mean(1)], dim=1))
        return self.resize(feature)


class WholeTransformer(_TransformerTail):
    def __init__(self, backbone: Transformer, settings: BackboneSettings) -> None:
        super().__init__(backbone, settings)
        self.network = copy.deepcopy(backbone.model).requires_grad_()
        if settings.lora_rank:
            add_lora(self.network.requires_grad_(False).blocks, settings.lora_rank)
        if self.pooling:
            self.pooling.requires_grad_(not settings.lora_rank)
            self.network.attn_pool, self.network.fc_norm = None, nn.Identity()  # the pooling has its own copies
        self.add_resize(backbone, settings)

    def tokens(self, inputs: Inputs) -> Tensor:
        return self.network.fc_norm(self.network.forward_features(inputs.current().values))


class LastBlocks(_TransformerTail):
    def __init__(self, trunk: Trunk, settings: BackboneSettings) -> None:
        backbone, model = trunk.backbone, trunk.backbone.model
        super().__init__(backbone, settings)
        self.blocks = nn.ModuleList(copy.deepcopy(block) for block in model.blocks[trunk.depth :])
        self.blocks.requires_grad_(settings.trainable_blocks != 0)
        takes_head_norm = isinstance(model.norm, nn.Identity) and not self.pooling
        self.norm = copy.deepcopy(model.fc_norm if takes_head_norm else model.norm)
        self._fits = [class_token.fits(block) for block in self.blocks]
        if settings.lora_rank:
            add_lora(self.blocks, settings.lora_rank)
        self._as_built = [_make_up(block) for block in self.blocks]
        blank = next(model.parameters()).new_zeros(1, 3, backbone.image_size, backbone.image_size)
        self.rotaries = backbone.embedded(blank)[1][trunk.depth :]
        self.add_resize(backbone, settings)

    def _may_bypass(self, place: int) -> bool:
        """The shortcuts read a block's weights and call none of its layers, so an altered block gets none."""
        is_unaltered = len(self.blocks) == len(self._as_built) and _make_up(self.blocks[place]) == self._as_built[place]
        return is_unaltered and self._fits[place]

    @property
    def takes_shortcut(self) -> bool:
        return not (self.joins_patches or self.pooling) and self._may_bypass(-1)

    @property
    def is_light(self) -> bool:
        return self.takes_shortcut and len(self.blocks) == 1

    def tokens(self, inputs: Inputs) -> Tensor:
        return self.norm(self._through_first(len(self.blocks), inputs.current()).values)

    def forward(self, inputs: Inputs) -> Tensor:
        if not self.takes_shortcut:
            return super().forward(inputs)
        last, inputs = self.blocks[-1], self._through_first(len(self.blocks) - 1, inputs.current())
        output = class_token.class_token_output(last, inputs.class_tokens, inputs.standardised_slices(_eps(last)))
        return self.resize(self.norm(output))

    def _through_first(self, count: int, inputs: Inputs) -> Inputs:
        """Every token, after this many blocks."""
        if not count:
            return inputs
        tokens, first = inputs.values, self.blocks[0]
        parts = slices(tokens, tokens[0].numel())
        if self._may_bypass(0):
            standardised = inputs.standardised_slices(_eps(first))
            parts = tokens.split([len(part) for part in standardised])
            outputs = [class_token.whole_output(first, *part) for part in zip(parts, standardised, strict=True)]
        else:
            outputs = [_through(first, part, self.rotaries[0]) for part in parts]
        for block, rotary in zip(self.blocks[1:count], chain(self.rotaries[1:], repeat(None)), strict=False):
            outputs = [_through(block, part, rotary) for part in outputs]
        return Inputs(*outputs)
