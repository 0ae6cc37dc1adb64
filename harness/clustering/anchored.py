"""The steps that every semi-supervised k-means shares.

Anchors are points with a fixed cluster; the other points are free. Distances are squared Euclidean.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.runtime.row_blocks import blocks, checked_features, checked_labels, order_by_value
from harness.utils.progress import task

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Iteration:
    """The free points' clusters, the centres after their move, and the inertia before it."""

    assignment: Tensor
    centres: Tensor
    inertia: float


class AnchoredPoints:
    """The rows of `x`, to be put in `k` clusters. Label c anchors a row to cluster c, and −1 leaves it free.

    Rows are visited in `order`. The default is by value, so that file order cannot sway a draw or a sum.
    """

    def __init__(self, x: Tensor, labels: Tensor, k: int, order: Tensor | None = None) -> None:
        x = checked_features(x)
        self.labels = checked_labels(labels, x)
        needed = max(int(labels.max()) + 1, 1)
        if k < needed:
            raise ValueError(f"k is {k} but must be at least {needed}, because each labelled class c owns cluster c.")
        self.k = k
        order = order_by_value(x) if order is None else order
        is_free = self.labels[order] < 0
        self.free_rows, anchor_rows = order[is_free], order[~is_free]
        self.free = x[self.free_rows]
        self._free_norms = self.free.square().sum(1)

        # Anchors never change cluster, so their counts, sums and scatter stand in for them.
        anchors, owners = x[anchor_rows], self.labels[anchor_rows]
        self.anchor_counts = owners.bincount(minlength=k)
        self.unanchored = self.anchor_counts == 0
        self._anchor_sums = cluster_sums(anchors, owners, k)
        self._anchor_means = self._anchor_sums / self.anchor_counts.clamp(min=1)[:, None]
        self._anchor_scatter = _total((anchors - self._anchor_means[owners]).square_().sum(1))

    def clusters(self, assignment: Tensor) -> Tensor:
        """The cluster of every row of `x`, given those of the free points."""
        return self.labels.index_put((self.free_rows,), assignment)

    def start_at(self, new_centres: Tensor) -> Tensor:
        """All k centres: the anchors' means, and `new_centres` for the clusters that have no anchor."""
        centres = self._anchor_means.clone()
        centres[self.unanchored] = new_centres
        return centres

    def draws(self, random: np.random.Generator, restarts: int) -> np.ndarray:
        """The uniform numbers that `starts` needs: restarts × clusters with no anchor."""
        if restarts < 1:
            raise ValueError(f"restarts must be at least 1, got {restarts}.")
        return random.random((restarts, int(self.unanchored.sum())))

    def starts(self, draws: np.ndarray) -> Iterator[Tensor]:
        """The k-means++ centres for each row of `draws`."""
        if len(self.free) == 0 or draws.size == 0:
            return (self._anchor_means for _ in draws)
        return (self.start_at(self.free[picks]) for picks in self.pick(draws))

    def pick(self, draws: np.ndarray) -> Tensor:
        """The free point that k-means++ picks for each draw. All restarts share each matrix product."""
        closest = None
        if not self.unanchored.all():
            closest = self.nearest(self._anchor_means[~self.unanchored])[0].expand(len(draws), -1)
        picks = []
        for uniform in torch.from_numpy(draws).T:
            # On the CPU because a GPU's running sum is not reproducible.
            weights = torch.ones(len(draws), len(self.free)) if closest is None else closest.cpu()
            cumulative = weights.cumsum(1, dtype=torch.float64)
            picked = torch.searchsorted(cumulative, uniform[:, None] * cumulative[:, -1:])[:, 0]
            picks.append(picked.to(self.free.device))
            distances = self._distances(self.free[picks[-1]], slice(None)).T
            closest = distances if closest is None else torch.minimum(closest, distances)
        return torch.stack(picks, dim=1)

    def nearest(self, centres: Tensor, among: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The distance to the nearest centre, and its index, for each free point or for those `among`."""
        count = len(self.free if among is None else among)
        distances, indices = self.free.new_empty(count), self.labels.new_empty(count)
        for block in blocks(count, len(centres)):
            rows = block if among is None else among[block]
            distances[block], indices[block] = self._distances(centres, rows).min(1)
        return distances, indices

    def iterate(
        self,
        centres: Tensor,
        max_iterations: int,
        tolerance: float,
        *,
        hold_anchored: bool = False,
        reassign: Callable[[int, Tensor, Tensor, Tensor], Tensor] | None = None,
    ) -> Iterator[Iteration]:
        """Lloyd's iterations, until the square of the centres' total movement is below `tolerance`.

        Args:
            hold_anchored: Keep the centres that have anchors where they are. Empty clusters always stay.
            reassign: Changes the assignment before the centres move. It is given the iteration's number,
                the centres, the assignment and each free point's distance to its centre.
        """
        for number in range(max_iterations):
            distances, assignment = self.nearest(centres)
            anchor_offsets = self.anchor_counts * (self._anchor_means - centres).square().sum(1)
            inertia = _total(distances) + _total(anchor_offsets) + self._anchor_scatter
            if reassign is not None:
                assignment = reassign(number, centres, assignment, distances)
            counts = self.anchor_counts + assignment.bincount(minlength=self.k)
            means = (self._anchor_sums + cluster_sums(self.free, assignment, self.k)) / counts[:, None]
            moving = (counts > 0) & self.unanchored if hold_anchored else counts > 0
            previous, centres = centres, torch.where(moving[:, None], means, centres)
            yield Iteration(assignment, centres, inertia)
            if _total((centres - previous).norm(dim=1)) ** 2 < tolerance:
                return

    def best_of_restarts(self, draws: np.ndarray, run: Callable[[Tensor], Iterable[Iteration]]) -> Iteration:
        """The lowest inertia that `run` reaches from the k-means++ start of any row of `draws`."""

        def iterations() -> Iterator[Iteration]:
            with task(f"k-means, K = {self.k}", len(draws)) as advance:
                for centres in self.starts(draws):
                    yield from run(centres)
                    advance(1)

        return lowest_inertia(iterations())

    def _distances(self, centres: Tensor, rows: slice | Tensor) -> Tensor:
        distances = torch.addmm(centres.square().sum(1), self.free[rows], centres.T, alpha=-2)
        return distances.add_(self._free_norms[rows, None]).clamp_(min=0)


def lowest_inertia(iterations: Iterable[Iteration]) -> Iteration:
    """The earliest of the iterations with the lowest inertia."""
    return min(iterations, key=lambda iteration: iteration.inertia)


def cluster_sums(points: Tensor, clusters: Tensor, k: int) -> Tensor:
    """The sum of each cluster's points, k × d."""
    sums = points.new_zeros(k, points.shape[1])
    if points.is_cpu:
        return sums.index_add_(0, clusters, points)
    # On a GPU index_add_ adds in a different order each time, and a matrix product does not.
    ids = torch.arange(k, device=points.device)[:, None]
    for block in blocks(len(points), k):
        sums.addmm_((clusters[block] == ids).to(points.dtype), points[block])
    return sums


def _total(values: Tensor) -> float:
    return float(values.cpu().sum(dtype=torch.float64))
