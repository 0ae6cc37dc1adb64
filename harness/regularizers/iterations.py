"""Functions of a positive semi-definite matrix from matrix products alone.

On a GPU an eigendecomposition makes the host wait, and these do not. Their length is fixed by `ridge`, which is
added to the eigenvalues, as a share of their scale, where a decomposition would cut them off.
"""

import math

import torch
from torch import Tensor

# Scaling for a lower bound than this would bring the largest eigenvalue so near zero that rounding could cross it.
_LOWEST_SCALED_FOR = 0.02
_CHEBYSHEV_TERMS = 12
_TOLERANCE = 1e-10


def inverse_root(matrices: Tensor, ridge: float) -> Tensor:
    """A^(−1/2), and 0 where A's eigenvalues are well under the ridge.

    By the coupled Newton–Schulz iteration, with each step scaled for the range that is left.
    """
    scale = matrices.square().sum((1, 2), keepdim=True).sqrt().clamp_min(1e-30)
    identity = _identity(matrices)
    root, inverse = matrices / scale + ridge * identity, identity.expand_as(matrices)
    lowest = math.sqrt(ridge / 2)  # the eigenvalues of root @ inverse lie between its square and 1
    while lowest < 1 - _TOLERANCE:
        bound = max(lowest, _LOWEST_SCALED_FOR)
        stretch = math.sqrt(3 / (1 + bound + bound**2))
        factor = torch.baddbmm(identity, inverse, root, beta=1.5 * stretch, alpha=-0.5 * stretch**3)
        root, inverse = root @ factor, factor @ inverse
        lowest *= stretch * (3 - (stretch * lowest) ** 2) / 2
    # The features' rounding errors must get no gradient. `kept` has the eigenvalues λ / (λ + ridge); this
    # polynomial in it is flat at 0, and near 1 undoes the ridge.
    kept = torch.baddbmm(identity, inverse, inverse, alpha=-ridge)
    return inverse @ kept @ torch.baddbmm(kept, kept, kept, beta=3.5, alpha=-2.5) / scale.sqrt()


def logarithm(matrices: Tensor, ridge: float) -> Tensor:
    """log A for eigenvalues up to 1. With Y = I − A it is −Σₖ log(I + Y^(2^k)), each term by a Chebyshev series."""
    identity = _identity(matrices)
    powers = [(1 - ridge) * identity - matrices]
    for _ in range(math.ceil(math.log2(-math.log(_TOLERANCE) / ridge))):
        powers.append(powers[-1] @ powers[-1])
    centred = 2 * torch.cat(powers) - identity
    ratio = 3 - math.sqrt(8)
    before, term, total = identity, centred, -math.log(4 * ratio) * identity
    for degree in range(1, _CHEBYSHEV_TERMS + 1):
        total = total.add(term, alpha=-2 * (-ratio) ** degree / degree)
        before, term = term, torch.baddbmm(before, centred, term, beta=-1, alpha=2)
    return -total.unflatten(0, (len(powers), -1)).sum(0)


def _identity(matrices: Tensor) -> Tensor:
    return torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
