"""The feature of a transformer that has no class token, such as SigLIP."""

import copy
from typing import Any

from timm.models.vision_transformer import global_pool_nlc
from torch import Tensor, nn


class OwnPooling(nn.Module):
    """A copy of the layers with which the model itself pools its normalised tokens."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.attention, self.norm = copy.deepcopy(model.attn_pool), copy.deepcopy(model.fc_norm)
        self.kind = model.global_pool
        # EVA's attention reads the registers too, and has no setting for it.
        reads_registers = getattr(model, "pool_include_prefix", self.attention is not None)
        self.first_token = 0 if reads_registers else model.num_prefix_tokens

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens[:, self.first_token :]
        return self.norm(self.attention(tokens) if self.attention else global_pool_nlc(tokens, self.kind, 0))
