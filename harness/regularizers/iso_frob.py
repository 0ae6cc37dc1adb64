from typing import ClassVar

from torch import Tensor

from harness.regularizers.spectral import Spectral, trace


class IsoFrob(Spectral):
    """The squared Frobenius distance from the Gram matrix to a multiple of the identity.

    ‖Σ − (tr Σ / n) I‖² for Σ = ZZᵀ; a control from the BIA paper. Its arguments are BIA's, without `form`.
    """

    name: ClassVar[str] = "iso_frob"
    title: ClassVar[str] = "Iso-Frob"

    def gram_loss(self, gram: Tensor, rows: int) -> Tensor:
        return gram.square().sum((-2, -1)) - trace(gram).square() / rows
