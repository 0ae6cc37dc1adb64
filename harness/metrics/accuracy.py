"""Clustering accuracy under the best one-to-one matching of clusters to classes.

`truth` and `clusters` hold one non-negative id per image. Classes below `known_classes` are Old.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment


@dataclass(frozen=True)
class Accuracy:
    """Correct fractions of all, Old and New images; NaN where there is no such image."""

    all: float
    old: float
    new: float


def matched_accuracy(truth: np.ndarray, clusters: np.ndarray) -> float:
    """The fraction of images whose cluster is matched to their class; NaN if there are none."""
    return _mean(_correct(truth, clusters))


def standard_accuracy(truth: np.ndarray, clusters: np.ndarray, known_classes: int) -> Accuracy:
    """One matching on all images: the "v2" protocol that GCD papers report."""
    return _summary(_correct(truth, clusters), truth < known_classes)


def balanced_accuracy(truth: np.ndarray, clusters: np.ndarray, known_classes: int) -> Accuracy:
    """The standard matching, averaged over the classes present instead of over images."""
    correct = _correct(truth, clusters)
    classes, positions, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    return _summary(np.bincount(positions, weights=correct) / sizes, classes < known_classes)


def separate_accuracy(truth: np.ndarray, clusters: np.ndarray, known_classes: int) -> Accuracy:
    """The obsolete "v1" protocol: Old and New are matched apart, so one cluster can count twice."""
    _check(truth, clusters)
    old = truth < known_classes
    correct = np.empty(len(truth), dtype=bool)
    for part in (old, ~old):
        correct[part] = _correct(truth[part], clusters[part])
    return _summary(correct, old)


def matched_classes(truth: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The class that each image's cluster is matched to. Clusters that are left over get numbers that no image has."""
    _check(truth, clusters)
    if len(truth) == 0:
        return np.zeros(0, dtype=np.int64)
    # Equally good matchings can differ in Old and New. This square and this cost pick the published one.
    side = int(max(truth.max(), clusters.max())) + 1
    counts = np.zeros((side, side), dtype=np.int64)
    np.add.at(counts, (clusters, truth), 1)
    _, class_of_cluster = linear_sum_assignment(counts.max() - counts)
    return class_of_cluster[clusters]


def _correct(truth: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    return matched_classes(truth, clusters) == truth


def _check(truth: np.ndarray, clusters: np.ndarray) -> None:
    if truth.ndim != 1 or truth.shape != clusters.shape:
        raise ValueError(
            f"Expected one class and one cluster per image, got shapes {truth.shape} and {clusters.shape}."
        )
    if (truth < 0).any() or (clusters < 0).any():
        raise ValueError("Class and cluster ids cannot be negative. Leave out the images with no label.")


def _summary(scores: np.ndarray, old: np.ndarray) -> Accuracy:
    return Accuracy(all=_mean(scores), old=_mean(scores[old]), new=_mean(scores[~old]))


def _mean(scores: np.ndarray) -> float:
    return float(scores.mean()) if len(scores) else math.nan
