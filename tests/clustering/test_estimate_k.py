from functools import partial

import numpy as np
import pytest
import torch

from harness.clustering.estimate_k import (
    brent_search,
    estimate_k_by_kmeans,
    estimate_k_by_ward,
    scan_ward_cuts,
)
from harness.clustering.ward import ward_tree
from harness.methods import Request
from harness.metrics.accuracy import standard_accuracy
from harness.recipe.schema import EvaluateSettings
from tests.clustering.samples import assert_fields_match, blobs, unit
from tests.parity import assert_matches, case

each_estimator = pytest.mark.parametrize("estimate", [estimate_k_by_kmeans, estimate_k_by_ward])


def test_parity_brent_k_search():
    c = case("clustering", "brent_k_search")
    tried = []

    def score(k):
        tried.append(k)
        return c.inputs["scores"][k - c.params["k_min"]]

    assert brent_search(score, c.params["k_min"], c.params["k_max"]) == c.expected["k"]
    assert tried == c.expected["tried"]


def test_parity_agglomerative_k_estimate():
    c = case("clustering", "agglomerative_k_estimate")
    tree, tried = ward_tree(unit(c.inputs["x"])), []

    def accuracy(clusters):
        return standard_accuracy(np.array(c.inputs["y_true"]), clusters.numpy(), c.params["n_old"])

    def score(clusters):
        tried.append(len(clusters.unique()))
        return accuracy(clusters).old

    k, best = scan_ward_cuts(tree, score, c.params["n_old"] + 1, c.params["patience"])
    assert k == c.expected["k"]
    assert_matches(best, c.expected["score"])
    assert tried == list(range(c.expected["first_k_tried"], c.expected["last_k_tried"] + 1))
    assert_fields_match(accuracy(tree.cut(c.params["k_true"])), c.expected["at_true_k"])


@pytest.mark.parametrize("estimate", [partial(estimate_k_by_kmeans, k_max=12), estimate_k_by_ward])
def test_finds_k_when_the_labelled_classes_are_the_last_to_part(estimate):
    x, labels, truth = blobs(classes=6, known=3, per_class=30)
    x[truth == 1] = x[truth == 0] + 0.05
    assert estimate(x, labels, 3) == 6


@each_estimator
@pytest.mark.parametrize("count", [2, 3])
def test_the_estimate_fits_a_tiny_set(estimate, count):
    assert 2 <= estimate(torch.eye(count), torch.tensor([0, 1, -1][:count]), 2) <= count


@each_estimator
def test_labels_are_needed(estimate):
    with pytest.raises(ValueError, match="at least one labelled image"):
        estimate(*blobs(known=0)[:2], 4)


def test_k_max_below_the_known_classes_is_refused():
    x, labels = blobs()[:2]
    with pytest.raises(ValueError, match="k_max is 3"):
        estimate_k_by_kmeans(x, labels, 4, k_max=3)
    with pytest.raises(ValueError, match="k_max is 3"):
        Request(8, labels, 4, options=EvaluateSettings(k_max=3)).best_k(lambda k: labels)


def test_a_scan_that_never_scores_gives_its_first_k():
    assert scan_ward_cuts(ward_tree(blobs()[0]), lambda clusters: float("nan"), 5) == (5, 0)
