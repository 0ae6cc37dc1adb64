"""The authors' rules for choosing an epoch. Each reads hidden or test labels, so each is opt-in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from harness.clustering.estimate_k import scan_ward_cuts
from harness.clustering.kmeans import kmeans
from harness.clustering.ward import ward_tree
from harness.methods.base import Method
from harness.metrics.accuracy import separate_accuracy, standard_accuracy
from harness.scoring.answers import Answers

# An epoch's score, and the K that comes with it, if any.
Merit = tuple[float, int | None]


@dataclass(frozen=True)
class Rule:
    description: str
    reads_test_split: bool
    judge: Callable[[Method, Tensor, np.ndarray], Merit]


def _old_accuracy_of_kmeans(method: Method, features: Tensor, truth: np.ndarray, init: str, restarts: int) -> Merit:
    clusters = kmeans(method.embed(features), min(Answers(method).classes, len(truth)), init=init, restarts=restarts)
    return separate_accuracy(truth, clusters.cpu().numpy(), method.task.known_classes).old, None


def _old_accuracy_of_best_ward_cut(method: Method, features: Tensor, truth: np.ndarray) -> Merit:
    known = method.task.known_classes
    k, score = scan_ward_cuts(
        ward_tree(method.embed(features)), lambda cut: standard_accuracy(truth, cut.cpu().numpy(), known).old, known + 1
    )
    return score, k


def _accuracy_on_unlabelled(method: Method, features: Tensor, truth: np.ndarray) -> Merit:
    hidden = (method.task.labels < 0).cpu().numpy()
    clusters = Answers(method).for_training_images(features).cpu().numpy()
    return standard_accuracy(truth[hidden], clusters[hidden], method.task.known_classes).all, None


_BY_TEST_OLD = "epoch chosen by Old accuracy on the test split"
RULES = {
    "test_kmeans": Rule(_BY_TEST_OLD, True, partial(_old_accuracy_of_kmeans, init="k-means++", restarts=10)),
    "test_kmeans_one_start": Rule(_BY_TEST_OLD, True, partial(_old_accuracy_of_kmeans, init="random", restarts=1)),
    "test_ward_scan": Rule(_BY_TEST_OLD, True, _old_accuracy_of_best_ward_cut),
    "unlabelled_accuracy": Rule("epoch chosen by accuracy on the scored images", False, _accuracy_on_unlabelled),
}
