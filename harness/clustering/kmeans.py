"""Plain k-means, and the semi-supervised k-means of GCD (Vaze et al., CVPR 2022)."""

import logging
import warnings
from functools import cache

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from torch import Tensor

from harness.clustering.anchored import TOLERANCE, AnchoredPoints
from harness.runtime.row_blocks import check_cluster_count, checked_features

log = logging.getLogger(__name__)
MAX_ITERATIONS = 200


def kmeans(x: Tensor, k: int, *, seed: int = 0, restarts: int = 10, init: str = "k-means++") -> Tensor:
    """The cluster of each row of `x` under scikit-learn's k-means, which runs on the CPU."""
    return kmeans_with_centres(x, k, seed=seed, restarts=restarts, init=init)[0]


def kmeans_with_centres(
    x: Tensor, k: int, *, seed: int, restarts: int, init: str = "k-means++"
) -> tuple[Tensor, Tensor]:
    x = checked_features(x)
    check_cluster_count(k, len(x))
    model = KMeans(k, init=init, n_init=restarts, max_iter=300, tol=TOLERANCE, random_state=seed)
    # scikit-learn adds its threads' sums in the order they finish, which only two can do reproducibly.
    with (
        threadpool_limits(min(2, torch.get_num_threads()), user_api="openmp"),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        clusters = model.fit_predict(x.cpu().numpy())
    if len(np.unique(clusters)) < k:
        _warn_once_of_repeated_rows()
    return torch.from_numpy(clusters).to(x.device, torch.int64), torch.from_numpy(model.cluster_centers_).to(x.device)


@cache
def _warn_once_of_repeated_rows() -> None:
    log.warning(
        "k-means left some clusters empty, because many images have the same feature. "
        "They are duplicates, or training has collapsed."
    )


def semi_supervised_kmeans(
    x: Tensor,
    labels: Tensor,
    k: int,
    *,
    seed: int,
    restarts: int = 100,
) -> Tensor:
    """The cluster of each row of `x`, with the rows labelled c held in cluster c and −1 for unlabelled.

    A class with no labelled row starts like a new one, so its cluster may end up holding another class.
    The result does not depend on the order of the rows.
    """
    points = AnchoredPoints(x, labels, k)
    draws = points.draws(np.random.default_rng(seed), restarts)
    best = points.best_of_restarts(draws, lambda centres: points.iterate(centres, MAX_ITERATIONS, TOLERANCE))
    return points.clusters(best.assignment)
