from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal

import torch
from torch import Tensor

from harness.regularizers.base import Regularizer, in_float64, unit_rows, view_distance

if TYPE_CHECKING:
    from harness.bounds import NonNegative, Positive, ProperFraction


class CorInfoMax(Regularizer):
    """The log-determinant of a running covariance, with a term that ties the views (Ozsoy et al., 2022).

    Works on unit rows in float64. Each view's running mean and covariance are in the state dict, and move
    only in training mode.

    Args:
        similarity: This weights the mean squared difference between the views.
        covariance: This weights −log det(R + eps I) / d.
        forgetting: Each step keeps this share of the running estimates.
        eps: This keeps the determinant above zero.
        rows: It acts on the `unlabelled` images or on `all`. Without a context, every image counts.
    """

    name: ClassVar[str] = "corinfomax"
    title: ClassVar[str] = "CorInfoMax"

    def __init__(
        self,
        *,
        similarity: NonNegative = 500.0,
        covariance: NonNegative = 1.0,
        forgetting: ProperFraction = 0.01,
        eps: Positive = 1e-6,
        rows: Literal["unlabelled", "all"] = "unlabelled",
    ) -> None:
        super().__init__(rows)
        self.similarity, self.covariance, self.forgetting, self.eps = similarity, covariance, forgetting, eps
        # Not buffers: their size comes with the first batch, and .half() or .to("mps") must not touch them.
        self.running: tuple[Tensor, ...] = ()

    def get_extra_state(self) -> Any:
        return self.running

    def set_extra_state(self, state: Any) -> None:
        self.running = tuple(state)

    def loss(self, z: Tensor) -> Tensor:
        z = unit_rows(in_float64(z))
        _, rows, width = z.shape
        identity = torch.eye(width, dtype=z.dtype, device=z.device)
        mean, spread = (state.to(z) for state in self.running or (z.new_zeros(()), identity))
        mean = self.forgetting * mean + (1 - self.forgetting) * z.mean(1, keepdim=True)
        centred = z - mean
        share = (1 - self.forgetting) / rows
        with torch.no_grad():
            spread = torch.baddbmm(spread, centred.mT, centred, beta=self.forgetting, alpha=share)
            factor, _ = torch.linalg.cholesky_ex(spread + self.eps * identity)
            # The gradient needs the inverse on these few rows only; autograd would form all of it.
            halfway = torch.linalg.solve_triangular(factor, centred.mT, upper=False)
            gradient = 2 * share * torch.linalg.solve_triangular(factor.mT, halfway, upper=True).mT
        if self.training:
            self.running = mean.detach(), spread
        log_determinants = 2 * factor.diagonal(dim1=1, dim2=2).log().sum()
        log_determinants = log_determinants + ((centred - centred.detach()) * gradient).sum()
        return self.similarity * view_distance(z) - self.covariance * log_determinants / width
