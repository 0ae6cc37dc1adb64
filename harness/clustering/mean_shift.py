"""CMS inference (Choi, Kang and Cho, CVPR 2024): shift the embeddings while Ward clustering improves."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch import Tensor
from torch.nn.functional import normalize

from harness.clustering.labelled_score import labelled_accuracy
from harness.clustering.ward import ward_tree
from harness.runtime.row_blocks import (
    blocks,
    check_cluster_count,
    checked_features,
    checked_labels,
    labelled_first,
)
from harness.utils.progress import task

PATIENCE = 2


@dataclass(frozen=True)
class MeanShift:
    """Moves each unit-length row the fraction `alpha` of the way to the mean of its nearest `neighbours`.

    With `in_place`, as in the published code, every step after the first overwrites `block_size` rows at a
    time. Later blocks see those new values, so the result depends on the order of the rows.
    """

    neighbours: int = 8
    alpha: float = 0.5
    in_place: bool = True
    block_size: int = 128

    def __post_init__(self) -> None:
        if self.neighbours < 1 or self.block_size < 1:
            raise ValueError(f"neighbours and block_size must be at least 1, got {self}.")

    def embeddings(self, x: Tensor) -> Iterator[Tensor]:
        """`x`, then its value after each step, without end."""
        yield x
        x = self.synchronous_step(x)
        while True:
            yield x
            x = self.in_place_step(x) if self.in_place else self.synchronous_step(x)

    def synchronous_step(self, x: Tensor) -> Tensor:
        """Shift every row using the values from before the step."""
        return normalize(torch.cat([self._shifted(x, block) for block in blocks(len(x), len(x))]), dim=1)

    def in_place_step(self, x: Tensor) -> Tensor:
        """Shift block by block in a copy of `x`, and return to unit length only at the end."""
        table = x.clone()
        for start in range(0, len(x), self.block_size):
            block = slice(start, start + self.block_size)
            table[block] = self._shifted(table, block)
        return normalize(table, dim=1)

    def _shifted(self, table: Tensor, block: slice) -> Tensor:
        if len(table) == 1:
            return table
        ranked = (table[block] @ table.T).topk(min(self.neighbours + 1, len(table))).indices
        # The best match is the row itself.
        return torch.lerp(table[block], table[ranked[:, 1:]].mean(1), self.alpha)


@dataclass
class Search:
    """The rounds so far, and the clusters of the latest round with the highest accuracy."""

    clusters: Tensor = field(init=False)
    accuracies: list[float] = field(default_factory=list)
    _best: float = 0.0
    _rounds_without_gain: int = 0

    @property
    def stopped(self) -> bool:
        return self._rounds_without_gain >= PATIENCE

    def record(self, clusters: Tensor, accuracy: float) -> None:
        self._rounds_without_gain = 0 if accuracy > self._best else self._rounds_without_gain + 1
        if accuracy >= self._best:
            self._best, self.clusters = accuracy, clusters
        self.accuracies.append(accuracy)


def mean_shift_clusters(
    x: Tensor,
    labels: Tensor,
    k: int,
    *,
    neighbours: int = 8,
    alpha: float = 0.5,
    in_place: bool = True,
) -> Tensor:
    """The cluster of each unit-length row of `x`.

    `labels` (−1 for unlabelled) only decide when to stop. With none to go by, nothing is shifted.
    """
    return search_rounds(x, labels, k, MeanShift(neighbours, alpha, in_place)).clusters


def search_rounds(x: Tensor, labels: Tensor, k: int, shift: MeanShift, max_rounds: int = 20) -> Search:
    """Shift and cluster until the labelled rows' accuracy has stopped improving."""
    x = checked_features(x)
    labels = checked_labels(labels, x)
    check_cluster_count(k, len(x))
    has_labels = bool((labels >= 0).any())
    order, search = labelled_first(labels), Search()
    given_order = order.argsort()
    with task("Mean shift", None) as advance:
        for embeddings in islice(shift.embeddings(x[order]), max_rounds if has_labels else 1):
            clusters = ward_tree(embeddings).cut(k)[given_order]
            search.record(clusters, labelled_accuracy(labels, clusters) if has_labels else 0.0)
            advance(1)
            if search.stopped:
                break
    return search
