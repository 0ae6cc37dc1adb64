"""The layers that the methods put on the backbone's feature."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

# When a head is given every image, so that its hidden layers stay small.
ROWS_AT_ONCE = 4096
# On a CPU, so that they stay in the processor's cache.
_DIRECTIONS_AT_ONCE = 2048


def projector(feature_dim: int, hidden_dim: int, projection_dim: int, hidden_layers: int = 2) -> nn.Sequential:
    widths = pairwise([feature_dim, *[hidden_dim] * hidden_layers, projection_dim])
    layers = [nn.Linear(inputs, outputs) for inputs, outputs in widths]
    for layer in layers:
        nn.init.normal_(layer.weight, std=0.02)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(*[part for layer in layers for part in (layer, nn.GELU())][:-1])


class Directions(nn.Module):
    """Trained directions. The output is each row's cosine with each of them."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(count, width).uniform_(-(width**-0.5), width**-0.5))

    def forward(self, x: Tensor) -> Tensor:
        return normalize(x, dim=1) @ normalize(self.weight, dim=1).T

    def similarities(self, x: Tensor, prefixes: Sequence[int] = ()) -> list[Tensor]:
        """zzᵀ for z = unit(self(x)), then the same for the first `prefix` columns of z, widest first.

        The losses need only these products. They come from the directions' small Gram matrix, so the
        65,536-wide output is never formed. Only that matrix follows autocast, as the wide layer would.
        """
        count, ends = len(self.weight), [len(self.weight), *prefixes]
        at_once = _DIRECTIONS_AT_ONCE if x.device.type == "cpu" else count
        edges = sorted({*ends, *range(at_once, count, at_once)})
        parts = self.weight.split([end - start for start, end in pairwise([0, *edges])])
        grams = dict(zip(edges, accumulate(map(_gram_of_units, parts)), strict=True))
        with torch.autocast(x.device.type, enabled=False):
            x = normalize(x, dim=1)
            products = [x @ grams[end] @ x.T for end in ends]
            scale = products[0].diagonal().clamp_min(1e-24).rsqrt()
        return [product * scale[:, None] * scale for product in products]


def _gram_of_units(rows: Tensor) -> Tensor:
    """UᵀU for the rows at unit length. By symmetry its backward pass needs one product, and not two."""
    units = rows * (rows * rows).sum(1, keepdim=True).clamp_min(1e-24).rsqrt()
    half = (units.detach().T @ units).to(rows.dtype)
    return half + (half - half.detach()).T
