from typing import ClassVar, Literal

import torch
from torch import Tensor

from harness.regularizers.base import check_choice
from harness.regularizers.iterations import inverse_root
from harness.regularizers.spectral import RIDGE, Spectral, eigenvalue_sum, trace, with_gradient


class BIA(Spectral):
    """Bures-Isotropy Alignment ("Bures Generalized Category Discovery", ICLR 2026).

    Pulls the Gram matrix Σ = ZZᵀ of n feature rows towards the identity. With singular values s of Z, the
    `nuclear` form is −Σ s, and the `bures` form is the squared Bures distance tr Σ + n − 2 Σ s, which on
    unit rows has twice the gradient.

    Args:
        form: The loss is −Σ s with `nuclear`, and the squared Bures distance with `bures`.
        rows: It acts on the `unlabelled` images or on `all`. Without a context, every image counts.
        views: With `each`, every view is a matrix and their losses are averaged. `stacked` makes them one matrix.
        normalize: Each row is first scaled to length 1, unless this is false.
        reads: It reads the backbone's `features`, or the `projections` of the method's head from the context.

    Example:
        loss = task_loss + 0.004 * BIA()(z)
    """

    name: ClassVar[str] = "bia"
    title: ClassVar[str] = "BIA"

    def __init__(
        self,
        *,
        form: Literal["nuclear", "bures"] = "nuclear",
        rows: Literal["unlabelled", "all"] = "unlabelled",
        views: Literal["each", "stacked"] = "each",
        normalize: bool = True,
        reads: Literal["features", "projections"] = "features",
    ) -> None:
        super().__init__(rows=rows, views=views, normalize=normalize, reads=reads)
        check_choice("form", form, "nuclear", "bures")
        self.form = form

    def gram_loss(self, gram: Tensor, rows: int) -> Tensor:
        if self.iterates:
            inverse = inverse_root(gram.detach(), RIDGE)
            nuclear_norm = with_gradient((gram.detach() * inverse).sum((-2, -1)), gram, inverse / 2)
        else:
            nuclear_norm = eigenvalue_sum(gram, torch.sqrt, lambda values: values.rsqrt() / 2)
        return -nuclear_norm if self.form == "nuclear" else trace(gram) + rows - 2 * nuclear_norm
