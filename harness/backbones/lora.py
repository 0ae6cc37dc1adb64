"""Low-rank adaptation (Hu et al., ICLR 2022): a weight stays frozen, and a product of two thin matrices trains."""

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization


class _LowRankUpdate(nn.Module):
    """It starts at zero, so that the model starts as it was pretrained."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        bound = layer.in_features**-0.5
        self.down = nn.Parameter(torch.empty(rank, layer.in_features).uniform_(-bound, bound).to(layer.weight))
        self.up = nn.Parameter(layer.weight.new_zeros(layer.out_features, rank))

    def forward(self, weight: Tensor) -> Tensor:
        with torch.autocast(weight.device.type, enabled=False):  # half precision would round a small update away
            return torch.addmm(weight, self.up, self.down)


def add_lora(blocks: nn.Module, rank: int) -> None:
    """Freeze the blocks and adapt each linear layer. The update is in its `weight`, for whoever reads that."""
    blocks.requires_grad_(False)
    for layer in [part for part in blocks.modules() if isinstance(part, nn.Linear)]:
        register_parametrization(layer, "weight", _LowRankUpdate(layer, rank))
