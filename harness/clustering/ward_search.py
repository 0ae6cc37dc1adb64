"""Finding each cluster's cheapest Ward merge, without a table of all pairs.

Merging clusters of sizes a and b costs ‖difference of their means‖² / (1/a + 1/b).

Matrix products in float32, on the features' device, give a lower bound on every cost. That usually leaves one
candidate. Where rounding leaves several, as among points that nearly coincide, float64 on the CPU decides.
The bounds assume true float32 products, torch's default: with TF32, close calls may go the other way.
"""

import numpy as np
import torch
from torch import Tensor

from harness.runtime.row_blocks import BLOCK_VALUES, blocks

FLOAT32_ROUNDING = 2.0**-24


class WardClusters:
    """The clusters' means and sizes, which it takes over. A cluster's id is its row in `means`."""

    def __init__(self, means: np.ndarray, sizes: np.ndarray, device: torch.device) -> None:
        self.alive = np.ones(len(means), dtype=bool)
        self._means, self._sizes, self._device = means, sizes, device
        # Rounding grows with the distance from the origin, so the device's copy is centred.
        self._origin = means.mean(0)
        # Allocating these anew for each block would cost as much as filling them.
        self._scratch = self._empty(2, min(len(means) ** 2, max(BLOCK_VALUES, len(means))))
        self._position = np.empty(len(means), dtype=np.int64)
        self._list_living()

    def nearest(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each cluster in `ids`, the cheapest other to merge with, and the cost."""
        partners, costs = np.empty_like(ids), np.empty(len(ids))
        for block in blocks(len(ids), len(self._listed)):
            partners[block], costs[block] = self._search(ids[block])
        return partners, costs

    def merge(self, kept: np.ndarray, absorbed: np.ndarray) -> None:
        """Merge disjoint pairs."""
        self._sizes[kept] += self._sizes[absorbed]
        shares = self._sizes[absorbed] / self._sizes[kept]
        self._means[kept] += shares[:, None] * (self._means[absorbed] - self._means[kept])
        self.alive[absorbed] = False
        if self.alive.sum() < 0.9 * len(self._listed):
            self._list_living()
        else:
            self._upload(kept)
            self._norms[self._positions(absorbed)] = torch.inf

    def _search(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bounds = self._lower_bounds(ids)
        lowest = bounds.argmin(1, keepdim=True)
        partners = self._listed[lowest[:, 0].cpu().numpy()]
        costs = self._costs(ids, partners)
        ceilings = self._on_device(costs)
        unsure = (bounds.scatter_(1, lowest, torch.inf).amin(1) < ceilings).nonzero()[:, 0]
        if len(unsure):
            rivals = (bounds[unsure] < ceilings[unsure, None]).scatter_(1, lowest[unsure], True)
            rows = unsure.cpu().numpy()
            partners[rows] = self._decide(ids[rows], rivals.cpu().numpy())
            costs[rows] = self._costs(ids[rows], partners[rows])
        return partners, costs

    def _lower_bounds(self, ids: np.ndarray) -> Tensor:
        own = self._positions(ids)
        shape = (len(ids), len(self._listed))
        bounds, divisors = (buffer[: shape[0] * shape[1]].view(shape) for buffer in self._scratch)
        torch.add(self._norms[own, None], self._norms, out=bounds)
        bounds.addmm_(self._table[own], self._table.T, alpha=-2)
        bounds.div_(torch.add(self._inverse_sizes[own, None], self._inverse_sizes, out=divisors))
        return bounds.scatter_(1, own[:, None], torch.inf)

    def _decide(self, ids: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """The cheapest partner of each cluster, among the listed ones that its row of `rivals` marks."""
        partners = np.empty_like(ids)
        # Clusters that share a rival are close to it. Measured from there, their distances do not cancel.
        first_rivals = rivals.argmax(1)
        for first in np.unique(first_rivals):
            group = np.flatnonzero(first_rivals == first)
            members, candidates = ids[group], self._listed[rivals[group].any(0)]
            origin = self._means[self._listed[first]]
            left, right = self._means[members] - origin, self._means[candidates]
            right -= origin
            distances = _squared_norms(left)[:, None] + _squared_norms(right) - 2 * left @ right.T
            distances[members[:, None] == candidates] = np.inf
            costs = distances / self._divisors(members[:, None], candidates)
            partners[group] = candidates[costs.argmin(1)]
        return partners

    def _costs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return _squared_norms(self._means[first] - self._means[second]) / self._divisors(first, second)

    def _divisors(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return 1 / self._sizes[first] + 1 / self._sizes[second]

    def _list_living(self) -> None:
        """Rebuild the device's table without the clusters that have been absorbed."""
        self._listed = np.flatnonzero(self.alive)
        count, width = len(self._listed), self._means.shape[1]
        self._position[self._listed] = np.arange(count)
        self._table = self._empty(count, width)
        self._norms, self._inverse_sizes = self._empty(2, count)
        for block in blocks(count, width):
            self._upload(self._listed[block])

    def _upload(self, ids: np.ndarray) -> None:
        centred, positions = self._means[ids] - self._origin, self._positions(ids)
        # Shrinking the norms by the most that rounding can add turns each estimate into a lower bound.
        shrink = 1 - (2 * centred.shape[1] + 16) * FLOAT32_ROUNDING
        self._table[positions] = self._on_device(centred)
        self._norms[positions] = self._on_device(shrink * _squared_norms(centred))
        self._inverse_sizes[positions] = self._on_device(1 / self._sizes[ids])

    def _positions(self, ids: np.ndarray) -> Tensor:
        return torch.from_numpy(self._position[ids]).to(self._device)

    def _on_device(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).float().to(self._device)

    def _empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float32, device=self._device)


def _squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)
