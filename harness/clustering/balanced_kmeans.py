"""The balanced semi-supervised k-means of SelEx (Rastegar et al., ECCV 2024)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.clustering.anchored import TOLERANCE, AnchoredPoints, Iteration

STAGE_ITERATIONS = 10


def balanced_kmeans(
    x: Tensor, labels: Tensor, k: int, *, seed: int, balanced: bool = True, restarts: int = 1
) -> Tensor:
    """The cluster of each row of `x`, with the rows labelled c held in cluster c and −1 for unlabelled.

    Balance only steers the first stage, so the clusters returned need not be of equal size.
    The result does not depend on the order of the rows.
    """
    points = AnchoredPoints(x, labels, k)
    stages = Stages(points, even_capacity(points) if balanced else None)
    best = points.best_of_restarts(points.draws(np.random.default_rng(seed), restarts), stages.run)
    return points.clusters(best.assignment)


def even_capacity(points: AnchoredPoints) -> int:
    return math.ceil(len(points.labels) / points.k)


@dataclass(frozen=True)
class Stages:
    """SelEx's two stages. `capacity` counts anchors and free points; None turns rebalancing off."""

    points: AnchoredPoints
    capacity: int | None
    max_iterations: int = STAGE_ITERATIONS
    tolerance: float = TOLERANCE

    def run(self, centres: Tensor) -> Iterator[Iteration]:
        """Every iteration: first rebalanced and moving only the unanchored centres, then plain."""
        limits = (self.max_iterations, self.tolerance)
        for iteration in self.points.iterate(centres, *limits, hold_anchored=True, reassign=self._rebalance):
            yield iteration
        yield from self.points.iterate(iteration.centres, *limits)

    def _rebalance(self, rounds: int, centres: Tensor, assignment: Tensor, distances: Tensor) -> Tensor:
        if self.capacity is None:
            return assignment
        quotas = self.capacity - self.points.anchor_counts
        assignment, distances = assignment.clone(), distances.clone()
        for _ in range(rounds):
            counts = assignment.bincount(minlength=self.points.k)
            # The rules for one member and for a negative quota are odd, but the published results have them.
            is_open = (counts < quotas) | (counts == 1)
            surplus = torch.where(quotas < 0, torch.minimum(counts, -quotas), counts - quotas)
            leaving = _farthest(assignment, distances, counts, surplus.masked_fill(is_open, 0))
            if len(leaving) == 0:
                break
            open_clusters = is_open.nonzero()[:, 0]
            distances[leaving], chosen = self.points.nearest(centres[open_clusters], among=leaving)
            assignment[leaving] = open_clusters[chosen]
        return assignment


def _farthest(assignment: Tensor, distances: Tensor, counts: Tensor, wanted: Tensor) -> Tensor:
    """The `wanted[c]` farthest of the `counts[c]` points of each cluster c."""
    farthest_first = distances.argsort(descending=True, stable=True)
    clusters, grouping = assignment[farthest_first].sort(stable=True)
    ranks = torch.arange(len(clusters), device=clusters.device) - (counts.cumsum(0) - counts)[clusters]
    return farthest_first[grouping][ranks < wanted[clusters]]
