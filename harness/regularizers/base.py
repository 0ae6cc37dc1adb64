"""What the built-in regularizers share: choosing rows, and working in full precision."""

from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from harness.regularizers.context import Context


def check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def unit_rows(x: Tensor) -> Tensor:
    """Rows of length 1. A zero row stays zero and gets no gradient."""
    length = x.norm(dim=-1, keepdim=True)
    return x / length.clamp_min(1e-12) * (length > 1e-12)


def in_float64(x: Tensor) -> Tensor:
    """Apple's GPUs have no float64, so there the work moves to the CPU."""
    return (x.cpu() if x.device.type == "mps" else x).double()


def view_distance(z: Tensor) -> Tensor:
    """The mean squared difference between the first two views; 0 if there is only one."""
    return (z[0] - z[min(1, len(z) - 1)]).square().mean()


class Regularizer(nn.Module):
    revision: ClassVar[int] = 1

    def __init__(self, rows: Literal["unlabelled", "all"] = "unlabelled") -> None:
        super().__init__()
        check_choice("rows", rows, "unlabelled", "all")
        self.rows = rows

    def forward(self, features: Tensor, context: Context | None = None) -> Tensor:
        """The unweighted loss of views × images × d, or of images × d. With no context every row counts."""
        if features.ndim not in (2, 3):
            raise ValueError(f"features must be n × d or views × n × d, not of shape {tuple(features.shape)}")
        z = features if features.ndim == 3 else features[None]
        z = z.to(torch.promote_types(z.dtype, torch.float32))
        if context is not None and self.rows == "unlabelled":
            z = z[:, ~context.labelled] if context._unlabelled is None else z.index_select(1, context._unlabelled)
        z = self.arrange(z)
        if z.shape[1] < 2:
            return z.sum() * 0
        with torch.autocast(z.device.type, enabled=False):
            return self.loss(z).to(z.dtype).to(z.device)

    def arrange(self, z: Tensor) -> Tensor:
        return z

    def loss(self, z: Tensor) -> Tensor:
        raise NotImplementedError
