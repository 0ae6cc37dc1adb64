"""Estimating the number of classes from how well clusterings fit the labelled images."""

import math
from collections.abc import Callable
from functools import cache, partial

from scipy.optimize import minimize_scalar
from torch import Tensor

from harness.clustering.kmeans import kmeans
from harness.clustering.labelled_score import labelled_accuracy
from harness.clustering.ward import WardTree, ward_tree
from harness.runtime.row_blocks import checked_labels
from harness.utils.progress import task


def estimate_k_by_kmeans(x: Tensor, labels: Tensor, known_classes: int, *, k_max: int = 1000) -> int:
    """GCD's estimate: the K at which plain k-means best fits the labelled rows."""
    return best_fitting_k(partial(kmeans, x), checked_labels(labels, x), known_classes, k_max)


def best_fitting_k(clusters_at: Callable[[int], Tensor], labels: Tensor, known_classes: int, k_max: int) -> int:
    """Brent's search, between `known_classes` and the smaller of `k_max` and the number of rows."""
    _require_labels(labels)
    if k_max < known_classes:
        raise ValueError(f"k_max is {k_max} but must be at least the {known_classes} known classes.")
    return brent_search(lambda k: labelled_accuracy(labels, clusters_at(k)), known_classes, min(k_max, len(labels)))


def brent_search(score: Callable[[int], float], k_min: int, k_max: int) -> int:
    """The K at which Brent's bounded method settles. Each K is scored once; the highest can be missed."""
    if k_max <= k_min:
        return k_min
    with task("Estimating K", None) as advance:

        @cache
        def loss(k: int) -> float:
            value = -score(k)
            advance(1)
            return value

        found = minimize_scalar(
            lambda real_k: loss(math.floor(real_k)),
            bounds=(k_min, k_max),
            method="bounded",
            options={"xatol": 1e-5, "maxiter": 500},
        )
    return math.floor(found.x)


def bisection_search(score: Callable[[int], float], k_min: int, k_max: int) -> int:
    """The K at which a score that rises and then falls is highest. Each K is scored once."""
    score = cache(score)
    while k_min < k_max:
        middle = (k_min + k_max) // 2
        k_min, k_max = (middle + 1, k_max) if score(middle) < score(middle + 1) else (k_min, middle)
    return k_min


def estimate_k_by_ward(x: Tensor, labels: Tensor, known_classes: int) -> int:
    """CMS's scan over Ward cuts above `known_classes`, scored on the labelled rows alone."""
    _require_labels(checked_labels(labels, x))
    return scan_ward_cuts(ward_tree(x), partial(labelled_accuracy, labels), known_classes + 1)[0]


def scan_ward_cuts(
    tree: WardTree, score: Callable[[Tensor], float], first_k: int, patience: int = 50
) -> tuple[int, float]:
    """The smallest K with the best score, and that score, among the cuts from `first_k` to N − 1.

    The scan ends when `patience` cuts in a row have not improved. If none scores above 0, the answer is
    `first_k` (at most N) with a score of 0.
    """
    best_k, best_score, cuts_without_gain = min(first_k, tree.points), 0.0, 0
    with task("Estimating K", None) as advance:
        for k in range(first_k, tree.points):
            value = score(tree.cut(k))
            advance(1)
            cuts_without_gain += 1
            if value > best_score:
                best_k, best_score, cuts_without_gain = k, value, 0
            elif cuts_without_gain >= patience:
                break
    return best_k, best_score


def _require_labels(labels: Tensor) -> None:
    if not (labels >= 0).any():
        raise ValueError("Estimating K needs at least one labelled image.")
