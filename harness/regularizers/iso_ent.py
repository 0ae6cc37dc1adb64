from typing import ClassVar

from torch import Tensor

from harness.regularizers.iterations import logarithm
from harness.regularizers.spectral import RIDGE, Spectral, eigenvalue_sum, trace


class IsoEnt(Spectral):
    """Minus the entropy of the Gram matrix's eigenvalues.

    Σ p log p for the eigenvalues p of Σ / tr Σ; a control from the BIA paper. Its arguments are BIA's,
    without `form`.
    """

    name: ClassVar[str] = "iso_ent"
    title: ClassVar[str] = "Iso-Ent"

    def gram_loss(self, gram: Tensor, rows: int) -> Tensor:
        density = gram / trace(gram).clamp_min(1e-30)[:, None, None]
        if self.iterates:  # the gradient lacks the identity, which is lost on a matrix whose trace is fixed
            return (density * logarithm(density.detach(), RIDGE)).sum((-2, -1))
        return eigenvalue_sum(density, lambda shares: shares * shares.log(), lambda shares: shares.log() + 1)
