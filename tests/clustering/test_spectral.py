"""The graph of neighbours, and what is decided from it: clusters, their number and their cohesion."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from torch.nn.functional import normalize

from harness.clustering.kmeans import kmeans
from harness.clustering.neighbours import Whitening, cohesion, neighbour_graph
from harness.clustering.spectral import Spectrum
from harness.metrics.accuracy import matched_accuracy
from harness.scoring.nearness import Members
from tests.tiny import method, train


def blobs(classes, seed=0, each=20):
    """Half of the first half's images are labelled."""
    random, truth = torch.Generator().manual_seed(seed), torch.arange(classes).repeat(each)
    x = torch.randn(classes, 32, generator=random)[truth] + 0.3 * torch.randn(len(truth), 32, generator=random)
    return normalize(x, dim=1), truth.where((truth < classes // 2) & (torch.arange(len(x)) < len(x) // 2), -1), truth


@given(st.integers(0, 100), st.lists(st.integers(-1, 3), min_size=2, max_size=40))
def test_the_graph_is_symmetric_and_follows_the_labels(seed, labels):
    labels, x = torch.tensor(labels), torch.randn(len(labels), 4, generator=torch.Generator().manual_seed(seed))
    graph = neighbour_graph(Whitening.of(x, labels)(x), labels).toarray()
    both, same = ((labels[:, None] >= 0) & (labels >= 0)).numpy(), (labels[:, None] == labels).numpy()
    np.testing.assert_allclose(graph, graph.T)
    assert (graph.diagonal().any(), graph[both & ~same].any()) == (False, False)
    assert graph[both & same & ~np.eye(len(x), dtype=bool)].all()


@given(st.integers(0, 100), st.lists(st.integers(-1, 1), min_size=2, max_size=12), st.booleans())
def test_tiny_and_repeated_inputs_keep_their_labels_and_get_a_k(seed, labels, are_equal):
    labels, x = torch.tensor(labels), torch.randn(len(labels), 3, generator=torch.Generator().manual_seed(seed))
    spectrum = Spectrum(torch.ones_like(x) if are_equal else x, labels)
    assert torch.equal(spectrum.clusters(2, restarts=1)[labels >= 0], labels[labels >= 0])
    found = spectrum.estimate_k(2)
    assert 2 <= found.least <= found.best <= found.most <= 4


def test_cohesion_counts_an_empty_cluster_as_nothing():
    chain = csr_array(np.eye(4, k=1) + np.eye(4, k=-1))
    values = [cohesion(chain, np.array(clusters), 2) for clusters in ([0, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 1])]
    assert values == pytest.approx([2 / 3, 1 / 2, 0])


@pytest.mark.parametrize("classes", [4, 12, 30])
def test_separate_classes_are_found_and_counted(classes):
    x, labels, truth = blobs(classes)
    spectrum = Spectrum(x, labels)
    assert matched_accuracy(truth.numpy(), spectrum.clusters(classes, restarts=10).numpy()) == 1
    found = spectrum.estimate_k(classes // 2)
    assert (found.least <= classes <= found.most, found.best) == (True, pytest.approx(classes, rel=0.1))
    assert spectrum.estimate_k(classes // 2, k_max=classes - 1).most < classes


def test_copies_of_images_make_no_classes():
    x, labels, truth = blobs(10)
    rows = torch.cat([torch.arange(200), torch.arange(170, 200).repeat(10)])
    spectrum = Spectrum(x[rows], labels[rows])
    assert matched_accuracy(truth[rows].numpy(), spectrum.clusters(10, restarts=10).numpy()) == 1
    assert spectrum.estimate_k(5).best == Spectrum(x, labels).estimate_k(5).best


def test_it_beats_k_means_on_real_digits_and_new_ones_follow_their_neighbours():
    pixels, truth = map(torch.from_numpy, load_digits(return_X_y=True))
    (x, later), hidden = (
        normalize(pixels.float(), dim=1)[:1000].split(800),
        (truth[:800] > 4) | (torch.arange(800) > 99),
    )
    labels = truth[:800].where(~hidden, -1)
    clusters = Spectrum(x, labels).clusters(10, restarts=10)
    plain, ours = (
        matched_accuracy(truth[:800][hidden].numpy(), one[hidden].numpy()) for one in (kmeans(x, 10), clusters)
    )
    members = Members.of(x, clusters, labels)
    assert torch.equal(members.choose(x)[0], clusters)
    of_later = matched_accuracy(truth[800:1000].numpy(), members.choose(later)[0].numpy())
    assert min(ours, of_later) > plain + 0.03


def test_recipes_can_have_the_estimate_before_training_and_after(tmp_path):
    overrides = {"evaluate": {"k": "estimated", "k_max": 25, "k_estimator": "spectral"}, "train.epochs": 1}
    grid = [method("kmeans"), method("spectral"), method("simgcd", k="estimated", k_estimator="spectral", k_max=25)]
    results = train(tmp_path, overrides | {"grid.method": grid})
    assert len({result.metrics["k_estimated"] for result in results}) == 1
    assert "from the spectral estimate" in results[0].protocol
    (by_authors,) = train(tmp_path, overrides | {"method": "kmeans", "evaluate.k_estimator": "authors"})
    assert (by_authors.run_id, "spectral" in by_authors.protocol) == (results[0].run_id, False)
