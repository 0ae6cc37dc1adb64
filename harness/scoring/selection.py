"""The authors' rules for choosing an epoch. Each reads hidden or test labels, so each is opt-in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.metrics import silhouette_score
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
    # It looks at every so many epochs, and at the last.
    every: int = 1


def _old_accuracy_of_kmeans(method: Method, features: Tensor, truth: np.ndarray, init: str, restarts: int) -> Merit:
    clusters = kmeans(method.embed(features), min(Answers(method).classes, len(truth)), init=init, restarts=restarts)
    return separate_accuracy(truth, clusters.cpu().numpy(), method.task.known_classes).old, None


def _old_accuracy_of_best_ward_cut(method: Method, features: Tensor, truth: np.ndarray) -> Merit:
    known = method.task.known_classes
    k, score = scan_ward_cuts(
        ward_tree(method.embed(features)), lambda cut: standard_accuracy(truth, cut.cpu().numpy(), known).old, known + 1
    )
    return score, k


def _accuracy_on_unlabelled(method: Method, features: Tensor, truth: np.ndarray, part: str = "all") -> Merit:
    hidden = (method.task.labels < 0).cpu().numpy()
    clusters = Answers(method).for_training_images(features).cpu().numpy()
    return getattr(standard_accuracy(truth[hidden], clusters[hidden], method.task.known_classes), part), None


def _clusters_of_test(method: Method, features: Tensor) -> np.ndarray:
    answers = Answers(method)
    return answers.for_other_images(features, "all", min(answers.classes, len(features))).cpu().numpy()


def _accuracy_on_test(method: Method, features: Tensor, truth: np.ndarray, part: str) -> Merit:
    return getattr(standard_accuracy(truth, _clusters_of_test(method, features), method.task.known_classes), part), None


def _top_1_on_test(method: Method, features: Tensor, truth: np.ndarray) -> Merit:
    return float((_clusters_of_test(method, features) == truth).mean()), None


def _old_accuracy_and_new_silhouette(method: Method, features: Tensor, truth: np.ndarray) -> Merit:
    clusters, known = _clusters_of_test(method, features), method.task.known_classes
    rows, of_new = method.embed(features).cpu().numpy()[truth >= known], clusters[truth >= known]
    silhouette = silhouette_score(rows, of_new) if 1 < len(set(of_new)) < len(of_new) else 0.0
    return (separate_accuracy(truth, clusters, known).old + float(silhouette)) / 2, None


_BY_TEST_OLD = "epoch chosen by Old accuracy on the test split"
RULES = {
    "test_kmeans": Rule(_BY_TEST_OLD, True, partial(_old_accuracy_of_kmeans, init="k-means++", restarts=10)),
    "test_kmeans_one_start": Rule(_BY_TEST_OLD, True, partial(_old_accuracy_of_kmeans, init="random", restarts=1)),
    "test_ward_scan": Rule(_BY_TEST_OLD, True, _old_accuracy_of_best_ward_cut),
    "unlabelled_accuracy": Rule("epoch chosen by accuracy on the scored images", False, _accuracy_on_unlabelled),
    "unlabelled_new": Rule(
        "epoch chosen by New accuracy on the scored images", False, partial(_accuracy_on_unlabelled, part="new"), 30
    ),
    "test_all": Rule("epoch chosen by accuracy on the test split", True, partial(_accuracy_on_test, part="all")),
    "test_old": Rule(_BY_TEST_OLD, True, partial(_accuracy_on_test, part="old")),
    "test_new": Rule("epoch chosen by New accuracy on the test split", True, partial(_accuracy_on_test, part="new")),
    "test_top_1": Rule("epoch chosen by accuracy on the test split", True, _top_1_on_test, 20),
    "test_silhouette": Rule(f"{_BY_TEST_OLD} and the silhouette of New", True, _old_accuracy_and_new_silhouette),
}
