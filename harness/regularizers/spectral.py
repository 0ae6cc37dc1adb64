"""The base of the terms that depend only on singular values."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from harness.regularizers.base import Regularizer, check_choice, in_float64, unit_rows
from harness.regularizers.context import Context

# Singular values below this share of the largest count as zero, and give no gradient.
RANK_CUTOFF = 1e-6
RIDGE = RANK_CUTOFF**2


class Spectral(Regularizer):
    """A function of the eigenvalues of the rows' Gram matrix.

    Args:
        rows: It acts on the `unlabelled` images or on `all`. Without a context, every image counts.
        views: With `each`, every view is a matrix and their losses are averaged. `stacked` makes them one matrix.
        normalize: Each row is first scaled to length 1, unless this is false.
        reads: It reads the backbone's `features`, or the `projections` of the method's head from the context.
    """

    # Whether a matrix iteration takes the place of the eigendecomposition.
    iterates = False
    reads = "features"

    def __init__(
        self,
        *,
        rows: Literal["unlabelled", "all"] = "unlabelled",
        views: Literal["each", "stacked"] = "each",
        normalize: bool = True,
        reads: Literal["features", "projections"] = "features",
    ) -> None:
        super().__init__(rows)
        check_choice("views", views, "each", "stacked")
        check_choice("reads", reads, "features", "projections")
        self.views, self.normalize, self.reads = views, normalize, reads

    def forward(self, features: Tensor, context: Context | None = None) -> Tensor:
        if self.reads == "features":
            return super().forward(features, context)
        if context is None or context.projections is None:
            raise ValueError(
                f"{type(self).__name__} is set to read projections, and the method gives none. "
                "Set reads: features, or put 'projections' among the step's outputs."
            )
        return super().forward(context.projections, context)

    def arrange(self, z: Tensor) -> Tensor:
        return z.flatten(0, 1)[None] if self.views == "stacked" else z

    def loss(self, z: Tensor) -> Tensor:
        # In float32 a Gram matrix turns zero singular values into 2e-4 of the largest.
        z = in_float64(z)
        z = unit_rows(z) if self.normalize else z
        rows, columns = z.shape[1:]
        return self.gram_loss(z @ z.mT if rows <= columns else z.mT @ z, rows).mean()

    def gram_loss(self, gram: Tensor, rows: int) -> Tensor:
        """One loss for each matrix, from the smaller of its two Gram matrices."""
        raise NotImplementedError


def trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).sum(-1)


def eigenvalue_sum(gram: Tensor, function: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor]) -> Tensor:
    """Σ f(λ) over the non-zero eigenvalues, with the gradient U f′(λ) Uᵀ.

    Autograd through the decomposition would give NaN on repeated rows. A matrix that is not finite gives NaN
    and no exception, so that a diverging run shows as one.
    """
    with torch.no_grad():
        values, vectors = torch.linalg.eigh(gram.nan_to_num(0, 0, 0))
        kept = values > RIDGE * values[..., -1:].clamp_min(0)
        values = values.where(kept, 1)
        gradient = (vectors * (slope(values) * kept)[..., None, :]) @ vectors.mT
    return with_gradient((function(values) * kept).sum(-1), gram, gradient)


def with_gradient(value: Tensor, gram: Tensor, gradient: Tensor) -> Tensor:
    """`value`, as a function of `gram` with that gradient."""
    return value + ((gram - gram.detach()) * gradient).sum((-2, -1))
