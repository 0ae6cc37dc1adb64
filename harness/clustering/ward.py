"""Ward's agglomerative clustering, in memory that grows linearly with the number of points.

Merging two clusters that are each other's nearest never brings them closer to a third. So all such pairs
can merge at once, and a cluster's nearest stays its nearest until one of the two is merged.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.clustering.ward_search import WardClusters
from harness.runtime.row_blocks import check_cluster_count, checked_features, order_by_value
from harness.utils.progress import task

# A search reads every cluster's mean, so looking for this many costs little more than looking for one.
SPARE_SEARCHES = 16


@dataclass(frozen=True)
class WardTree:
    """The N − 1 merges, lowest first.

    Attributes:
        merges: (N − 1) × 2. Each names its two clusters by their first rows, the earlier row first.
        heights: As in SciPy, √(2 × the rise in the sum of squares).
        device: Where cuts are returned.
    """

    merges: np.ndarray
    heights: np.ndarray
    device: torch.device

    @property
    def points(self) -> int:
        return len(self.merges) + 1

    def cut(self, k: int) -> Tensor:
        """Each row's cluster when exactly `k` are left, numbered in order of first appearance."""
        check_cluster_count(k, self.points)
        kept, absorbed = self.merges[: self.points - k].T
        first_rows = np.arange(self.points)
        first_rows[absorbed] = kept
        while not np.array_equal(earlier := first_rows[first_rows], first_rows):
            first_rows = earlier
        return torch.from_numpy(np.unique(first_rows, return_inverse=True)[1]).to(self.device)


def ward_tree(x: Tensor) -> WardTree:
    """The Ward tree of the rows of `x`. Its cuts are SciPy's, except where equal costs leave a choice."""
    x = checked_features(x)
    rows, sizes, duplicate_merges = _distinct_rows(x.cpu())
    merges, costs = [duplicate_merges], [np.zeros(len(duplicate_merges))]
    clusters = WardClusters(x.cpu()[rows].double().numpy(), sizes, x.device)
    with task("Ward clustering", len(rows) - 1) as advance:
        for pairs, pair_costs in _merge_rounds(clusters, rows):
            merges.append(rows[pairs])
            costs.append(pair_costs)
            advance(len(pairs))
    heights = np.sqrt(2 * np.concatenate(costs))
    lowest_first = heights.argsort(kind="stable")
    return WardTree(np.concatenate(merges)[lowest_first], heights[lowest_first], x.device)


def _distinct_rows(x: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first row with each value, how many rows have it, and the merges that join them.

    Left to the search, all copies would choose the same partner and merge one pair in each round.
    """
    order = order_by_value(x).numpy()
    values = x.numpy()[order]
    is_first = np.append(True, (values[1:] != values[:-1]).any(1))
    starts = np.flatnonzero(is_first)
    rows, sizes = np.minimum.reduceat(order, starts), np.diff(starts, append=len(x))
    pairs = np.column_stack([rows.repeat(sizes), order])
    return rows, sizes, pairs[pairs[:, 0] != pairs[:, 1]]


def _merge_rounds(clusters: WardClusters, first_rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Merge until one cluster is left, and yield each round's (kept, absorbed) pairs with their costs."""
    count = len(first_rows)
    nearest, costs, formed_at = np.zeros(count, dtype=np.int64), np.zeros(count), np.zeros(count)
    is_current = np.zeros(count, dtype=bool)
    wanted = np.arange(count)
    while count > 1:
        nearest[wanted], costs[wanted] = clusters.nearest(wanted)
        is_current[wanted] = True
        choosers = _mutual_choosers(nearest, costs, is_current)
        pairs = np.column_stack([choosers, nearest[choosers]])
        pairs = np.take_along_axis(pairs, first_rows[pairs].argsort(1), axis=1)
        kept, absorbed = pairs.T
        # Rounding must not put a merge below the ones that formed its clusters.
        formed_at[kept] = np.maximum(costs[choosers], formed_at[pairs].max(1))
        yield pairs, formed_at[kept]

        clusters.merge(kept, absorbed)
        count -= len(pairs)
        is_merged = np.zeros_like(is_current)
        is_merged[pairs] = True
        is_current &= ~(is_merged | is_merged[nearest])
        wanted = _next_searches(clusters.alive & ~is_current, nearest[is_current], costs, len(pairs))


def _mutual_choosers(nearest: np.ndarray, costs: np.ndarray, is_current: np.ndarray) -> np.ndarray:
    """One cluster from each of some disjoint pairs in which neither has a cheaper partner.

    Comparing costs, not partners, means that ties cannot form a cycle in which no pair is mutual.
    """
    mutual = np.flatnonzero(is_current & is_current[nearest] & (costs <= costs[nearest]))
    choosers, taken = [], set[int]()
    for pair in zip(mutual.tolist(), nearest[mutual].tolist(), strict=True):
        if taken.isdisjoint(pair):
            taken.update(pair)
            choosers.append(pair[0])
    return np.array(choosers, dtype=np.int64)


def _next_searches(is_stale: np.ndarray, chosen: np.ndarray, costs: np.ndarray, merged: int) -> np.ndarray:
    """The stale clusters that another is waiting for, and some that were cheapest when last searched.

    In many dimensions thousands of points can share a nearest neighbour, round after round.
    Searching again for all of them each time would take cubic time.
    """
    is_wanted = np.zeros_like(is_stale)
    is_wanted[chosen] = True
    others = np.flatnonzero(is_stale & ~is_wanted)
    is_wanted[others[costs[others].argsort(kind="stable")[: SPARE_SEARCHES + 2 * merged]]] = True
    return np.flatnonzero(is_wanted & is_stale)
