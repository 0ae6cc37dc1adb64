"""SelEx's pseudo-labels: one clustering of the training set at each level of coarseness."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.clustering.anchored import TOLERANCE, AnchoredPoints, lowest_inertia
from harness.clustering.balanced_kmeans import STAGE_ITERATIONS, Stages, even_capacity
from harness.clustering.kmeans import kmeans
from harness.runtime.row_blocks import checked_features, checked_labels, labelled_first, order_by_value


@dataclass(frozen=True)
class Hierarchy:
    """The levels, finest first.

    Attributes:
        labels: Each image's cluster, levels × N.
        centres: For each level, k × d.
        gaps: For each level, the distance from each of its k centres to the nearest other.
    """

    labels: Tensor
    centres: list[Tensor]
    gaps: list[Tensor]


class RandomChoices:
    """Everything that is random in a hierarchy, so that a recorded one can be replayed."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def start(self, points: AnchoredPoints) -> Tensor:
        """The next level's first centres."""
        return next(points.starts(points.draws(self._random, restarts=1)))

    def groups(self, known_centres: Tensor, count: int) -> Tensor:
        """Which of the next level's `count` known clusters each known class joins."""
        # The authors seed this k-means with 0 in every epoch and run.
        return kmeans(known_centres, count)


def build_hierarchy(
    x: Tensor,
    labels: Tensor,
    known_classes: int,
    classes: int,
    *,
    seed: int,
    balanced: bool = True,
    aligned: bool = True,
    max_iterations: int = STAGE_ITERATIONS,
    tolerance: float = TOLERANCE,
    choices: RandomChoices | None = None,
) -> Hierarchy:
    """Cluster the unit-length rows of `x` into `classes` clusters, then half as many, and so on.

    Args:
        labels: The visible class of each row, or −1.
        balanced: Steer each level towards clusters of equal size.
        aligned: Give each image its own cluster, whatever the order of the rows. False reproduces the
            published code, which hands most coarse labels to other images and so leaks file order.
        choices: Stands in for the choices that `seed` would make.
    """
    x = checked_features(x)
    labels = checked_labels(labels, x)
    if not int(labels.max()) < known_classes <= classes:
        raise ValueError(
            f"Expected largest label < known_classes ≤ classes, got {int(labels.max())}, {known_classes} and {classes}."
        )
    chooser = choices or RandomChoices(seed)
    order = order_by_value(x)

    def cluster(anchors: Tensor, k: int) -> tuple[Tensor, Tensor]:
        points = AnchoredPoints(x, anchors, k, order)
        stages = Stages(points, even_capacity(points) if balanced else None, max_iterations, tolerance)
        best = lowest_inertia(stages.run(chooser.start(points)))
        return points.clusters(best.assignment), best.centres

    finest, finest_centres = cluster(labels, classes)
    levels, centres = [finest], [finest_centres]
    for known, new in _coarse_counts(known_classes, classes - known_classes):
        group_of_cluster = finest.new_full((classes,), -1)
        group_of_cluster[:known_classes] = chooser.groups(finest_centres[:known_classes], known)
        anchors = group_of_cluster[finest]
        clusters, level_centres = cluster(anchors, known + new)
        levels.append(clusters if aligned else _as_published(clusters, anchors, labels))
        centres.append(level_centres)
    return Hierarchy(torch.stack(levels), centres, [cluster_gaps(level) for level in centres])


def cluster_gaps(centres: Tensor) -> Tensor:
    """The Euclidean distance from each of k × d `centres` to the nearest other; infinite for a lone one."""
    distances = torch.cdist(centres, centres, compute_mode="donot_use_mm_for_euclid_dist")
    return distances.fill_diagonal_(torch.inf).amin(1)


def _coarse_counts(known: int, new: int) -> Iterator[tuple[int, int]]:
    while known > 1:
        # With no new classes no image is free, so a new cluster could only stay empty.
        known, new = known // 2, max(new // 2, min(new, 1))
        yield known, new


def _as_published(clusters: Tensor, anchors: Tensor, labels: Tensor) -> Tensor:
    """List the anchors' clusters and then the free points', and give entry n to the data set's image n."""
    images = labelled_first(labels)
    listed = clusters[images][labelled_first(anchors[images])]
    return listed[images.argsort()]
