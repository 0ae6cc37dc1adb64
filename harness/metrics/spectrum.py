"""How evenly the features fill their space."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor
from torch.nn.functional import normalize

from harness.runtime.row_blocks import blocks, checked_features


@dataclass(frozen=True)
class Spectrum:
    """Diagnostics of A = mean(z zᵀ) over unit-length features z, not centred.

    Attributes:
        eigenvalues: All d of them, largest first. They sum to 1.
        vne: The von Neumann entropy, −Σ λ log λ.
        effective_rank: exp(vne).
        rank99: The fewest eigenvalues whose sum reaches 0.99.
        frobenius: ‖A − I/d‖², squared Frobenius norm.
    """

    eigenvalues: np.ndarray
    vne: float
    effective_rank: float
    rank99: int
    frobenius: float


def spectrum(features: Tensor | np.ndarray) -> Spectrum:
    """The spectrum of N × d `features`, after scaling each row to unit length."""
    x = checked_features(torch.as_tensor(features))
    rows, width = x.shape
    moment = torch.zeros(width, width, dtype=torch.float64)
    for block in blocks(rows, width):
        # The small eigenvalues need float64, which not every device has.
        unit = normalize(x[block].cpu().double(), dim=1)
        moment += unit.T @ unit
    eigenvalues = torch.linalg.eigvalsh(moment / rows).flip(0).clamp(min=0).numpy()
    vne = float(entr(eigenvalues).sum())
    # The slack lets 99 of 100 equal eigenvalues reach 0.99 however they are rounded.
    short_of_99 = int((eigenvalues.cumsum() < 0.99 - 1e-12).sum())
    return Spectrum(
        eigenvalues=eigenvalues,
        vne=vne,
        effective_rank=math.exp(vne),
        rank99=min(short_of_99 + 1, width),
        frobenius=float(np.square(eigenvalues - 1 / width).sum()),
    )
