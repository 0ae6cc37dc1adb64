"""Plain, semi-supervised and balanced k-means."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from sklearn.cluster import KMeans

from harness.clustering.anchored import AnchoredPoints, cluster_sums, lowest_inertia
from harness.clustering.balanced_kmeans import Stages, balanced_kmeans
from harness.clustering.kmeans import kmeans, semi_supervised_kmeans
from harness.metrics.accuracy import matched_accuracy
from harness.runtime import row_blocks
from tests.clustering.samples import blobs, recorded_progress, seeds, stacked
from tests.parity import assert_matches, case, tensor

each_variant = pytest.mark.parametrize(
    "cluster",
    [partial(variant, restarts=3) for variant in (semi_supervised_kmeans, balanced_kmeans)],
    ids=["semi_supervised", "balanced"],
)


def points_as_given(c):
    x, labels = stacked(c.inputs["x_labelled"], c.inputs["y_labelled"], c.inputs["x_unlabelled"])
    return AnchoredPoints(x, labels, c.params["k"], order=torch.arange(len(x)))


def plain_run(points, c):
    return partial(points.iterate, max_iterations=c.params["max_iterations"], tolerance=c.params["tolerance"])


def assert_best_matches(best, clusters, expected_clusters, expected):
    assert clusters.tolist() == expected_clusters
    assert_matches(best.centres, expected["centres"])
    assert_matches(best.inertia, expected["inertia"])


@pytest.mark.parametrize("name", ["ss_kmeans", "ss_kmeans_two_iterations", "ss_kmeans_loose_tolerance"])
def test_parity_semi_supervised_kmeans(name):
    c = case("clustering", name)
    points = points_as_given(c)
    iterations = list(plain_run(points, c)(tensor(c.inputs["initial_centres"])))
    best = lowest_inertia(iterations)
    assert len(iterations) == c.expected["iterations"]
    assert_best_matches(best, points.clusters(best.assignment), c.expected["assignment"], c.expected)


def test_parity_kmeanspp_start():
    c = case("clustering", "kmeanspp_start")
    points, draws = points_as_given(c), np.array([c.inputs["draws"]])
    assert points.pick(draws).tolist() == [c.expected["picked"]]
    assert_matches(next(points.starts(draws)), c.expected["centres"])


def test_parity_ss_kmeans_restarts():
    c = case("clustering", "ss_kmeans_restarts")
    points = points_as_given(c)
    best = points.best_of_restarts(np.array(c.inputs["draws"]), plain_run(points, c))
    assert_best_matches(best, points.clusters(best.assignment), c.expected["assignment"], c.expected)


@pytest.mark.parametrize(
    "name",
    [
        "balanced_kmeans",
        "balanced_kmeans_overfull",
        "balanced_kmeans_single_member",
        "kmeans_without_balancing",
    ],
)
def test_parity_balanced_kmeans(name):
    c = case("selex", name)
    x, labels = stacked(c.inputs["anchors"], c.inputs["anchor_labels"], c.inputs["free_points"])
    new_centres = tensor(c.inputs["initial_new_centres"])
    points = AnchoredPoints(x, labels, int(labels.max()) + 1 + len(new_centres))
    stages = Stages(points, c.params["capacity"], c.params["max_iterations"], c.params["tolerance"])
    iterations = list(stages.run(points.start_at(new_centres)))

    def free_clusters(iteration):
        return points.clusters(iteration.assignment)[labels < 0]

    stage_a = c.expected["stage_a_assignments"]
    assert [free_clusters(iteration).tolist() for iteration in iterations[: len(stage_a)]] == stage_a
    inertias = [iteration.inertia for iteration in iterations]
    assert_matches(inertias, c.expected["stage_a_inertia"] + c.expected["stage_b_inertia"])
    best = lowest_inertia(iterations)
    assert_best_matches(best, free_clusters(best), c.expected["assignments"], c.expected)


def test_plain_kmeans_is_scikit_learn_with_ten_restarts():
    x, _, _ = blobs(spread=2)
    clusters = kmeans(x, 8)
    assert clusters.dtype == torch.int64
    assert clusters.tolist() == KMeans(8, n_init=10, random_state=0).fit_predict(x.numpy()).tolist()


@each_variant
@pytest.mark.parametrize("hidden", [[], [1], [0, 1, 2, 3]], ids=["all_labelled", "one_missing", "no_labels"])
def test_finds_separate_classes_and_keeps_labelled_rows_in_their_own_cluster(cluster, hidden):
    x, labels, truth = blobs()
    labels[np.isin(truth, hidden)] = -1
    clusters = cluster(x, labels, 8, seed=0)
    assert matched_accuracy(truth, clusters.numpy()) == 1
    assert torch.equal(clusters[labels >= 0], labels[labels >= 0])


@each_variant
@settings(max_examples=5)
@given(seed=seeds)
def test_row_order_does_not_matter(cluster, seed):
    x, labels, _ = blobs(spread=1.5, seed=seed)
    assert torch.equal(cluster(x.flip(0), labels.flip(0), 8, seed=1), cluster(x, labels, 8, seed=1).flip(0))


@each_variant
def test_only_the_seed_is_random(cluster):
    x, labels, _ = blobs(spread=2)
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()
    first, again, other = (cluster(x, labels, 8, seed=seed) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), torch_state)
    np.testing.assert_equal(np.random.get_state(), numpy_state)


@each_variant
def test_block_size_does_not_matter(cluster, monkeypatch):
    x, labels, _ = blobs(spread=1.5)
    whole = cluster(x.double(), labels, 8, seed=0)
    monkeypatch.setattr(row_blocks, "BLOCK_VALUES", 100)
    assert torch.equal(cluster(x.double(), labels, 8, seed=0), whole)


@each_variant
def test_clusters_may_stay_empty(cluster):
    x = torch.eye(2).repeat(2, 1)
    assert cluster(x, torch.tensor([0, 1, -1, -1]), 5, seed=0).tolist() == [0, 1, 0, 1]
    assert cluster(x, torch.tensor([0, 1, 1, 0]), 3, seed=0).tolist() == [0, 1, 1, 0]


@each_variant
def test_progress_counts_restarts(cluster):
    with recorded_progress() as tasks:
        cluster(*blobs()[:2], 8, seed=0)
    assert tasks == [("k-means, K = 8", 3, [1, 1, 1])]


@each_variant
def test_mistakes_are_refused(cluster):
    x, labels, _ = blobs()
    with pytest.raises(ValueError, match="k is 3 but must be at least 4"):
        cluster(x, labels, 3, seed=0)
    with pytest.raises(ValueError, match="one label for each of 96 rows"):
        cluster(x, labels[1:], 8, seed=0)
    with pytest.raises(ValueError, match="restarts must be at least 1"):
        cluster(x, labels, 8, seed=0, restarts=0)


def test_the_sums_used_on_a_gpu_equal_those_on_a_cpu():
    class OffTheCpu(torch.Tensor):
        is_cpu = False

    x, _, truth = blobs()
    clusters = torch.from_numpy(truth)
    expected = cluster_sums(x.double(), clusters, 9)
    assert_matches(cluster_sums(x.double().as_subclass(OffTheCpu), clusters, 9), expected)
