from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal

from torch import Tensor

from harness.regularizers.base import Regularizer, view_distance

if TYPE_CHECKING:
    from harness.bounds import NonNegative


class VICReg(Regularizer):
    """Variance, invariance and covariance terms on raw features (Bardes, Ponce and LeCun, 2022).

    Args:
        invariance: This weights the mean squared difference between the views.
        variance: This weights the hinge that keeps each dimension's deviation at 1 or more.
        covariance: This weights the squared covariances between dimensions.
        rows: It acts on the `unlabelled` images or on `all`. Without a context, every image counts.
    """

    name: ClassVar[str] = "vicreg"
    title: ClassVar[str] = "VICReg"

    def __init__(
        self,
        *,
        invariance: NonNegative = 0.0,
        variance: NonNegative = 25.0,
        covariance: NonNegative = 1.0,
        rows: Literal["unlabelled", "all"] = "unlabelled",
    ) -> None:
        super().__init__(rows)
        self.invariance, self.variance, self.covariance = invariance, variance, covariance

    def loss(self, z: Tensor) -> Tensor:
        _, rows, width = z.shape
        centred = z - z.mean(1, keepdim=True)
        covariances = centred.mT @ centred / (rows - 1)
        variances = covariances.diagonal(dim1=1, dim2=2)
        shortfall = (1 - (variances + 1e-4).sqrt()).relu().mean()
        redundancy = (covariances - variances.diag_embed()).square().sum() / width
        return self.invariance * view_distance(z) + self.variance * shortfall + self.covariance * redundancy
