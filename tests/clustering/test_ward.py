import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cut_tree, ward

from harness.clustering.ward import ward_tree
from harness.clustering.ward_search import WardClusters
from harness.runtime import row_blocks
from tests.clustering.samples import blobs, recorded_progress, seeds, unit
from tests.parity import case


def assert_same_as_scipy(x, ks):
    tree, linkage = ward_tree(x), ward(x.double().numpy())
    np.testing.assert_allclose(tree.heights, linkage[:, 2], rtol=1e-6)
    # cut_tree also numbers clusters by first appearance.
    every_cut = cut_tree(linkage)
    for k in ks:
        assert tree.cut(k).tolist() == every_cut[:, len(x) - k].tolist()


def test_parity_ward_cut():
    c = case("clustering", "ward_cut")
    assert ward_tree(unit(c.inputs["x"])).cut(c.params["k"]).tolist() == c.expected["assignment"]


@given(seeds, st.integers(2, 60), st.integers(1, 40), st.sampled_from([0, 1000]))
def test_every_cut_is_scipys(seed, count, width, offset):
    x = np.random.default_rng(seed).normal(offset, size=(count, width))
    assert_same_as_scipy(torch.from_numpy(x), range(1, count + 1))


@pytest.mark.parametrize("spread", [1e-2, 1e-4, 1e-6])
def test_points_that_nearly_coincide_in_float32_merge_as_in_scipy(spread):
    x, _, _ = blobs(classes=4, per_class=50, spread=spread, width=64)
    assert_same_as_scipy(x, range(1, len(x) + 1, 3))


def test_block_size_does_not_matter(monkeypatch):
    monkeypatch.setattr(row_blocks, "BLOCK_VALUES", 300)
    assert_same_as_scipy(blobs(spread=1e-3)[0], range(1, 97))


def test_duplicates_weigh_as_in_scipy():
    random = np.random.default_rng(0)
    x = random.normal(size=(20, 5))[random.permutation(np.arange(20).repeat(random.integers(1, 9, 20)))]
    assert_same_as_scipy(torch.from_numpy(x), range(1, 21))


@given(seeds, st.integers(1, 30), st.integers(1, 4))
def test_with_ties_every_merge_is_one_of_the_cheapest(seed, count, width):
    x = np.random.default_rng(seed).choice([-1.0, -0.0, 0.0, 1.0], size=(count, width))
    tree = ward_tree(torch.from_numpy(x))
    assert tree.cut(1).tolist() == [0] * count
    for done, (pair, height) in enumerate(zip(tree.merges, tree.heights, strict=True)):
        clusters = tree.cut(count - done).numpy()
        sizes = np.bincount(clusters)
        means = np.array([x[clusters == c].mean(0) for c in range(count - done)])
        costs = np.square(means[:, None] - means).sum(2) / (1 / sizes[:, None] + 1 / sizes)
        np.fill_diagonal(costs, np.inf)
        assert [costs[*clusters[pair]], height**2 / 2] == pytest.approx([costs.min()] * 2)


@pytest.mark.parametrize("spread", [0, 1e-6, 1, 100])
def test_ordinary_data_takes_few_rounds_and_reports_progress(spread):
    with recorded_progress() as tasks:
        ward_tree(blobs(classes=4, per_class=500, spread=spread, width=64)[0])
    ((_, total, merges_in_each_round),) = tasks
    assert sum(merges_in_each_round) == total
    assert len(merges_in_each_round) < 150


def test_a_neighbour_that_all_points_share_does_not_multiply_the_searches(monkeypatch):
    searched, search = [], WardClusters.nearest
    monkeypatch.setattr(WardClusters, "nearest", lambda self, ids: searched.extend(ids) or search(self, ids))
    x = torch.diag(1.02 ** torch.arange(400.0))
    assert_same_as_scipy(x, [2, 20, 200])
    assert len(searched) < 25 * len(x)


@pytest.mark.parametrize("k", [0, 4])
def test_an_impossible_cut_is_refused(k):
    with pytest.raises(ValueError, match="k must be from 1 to 3"):
        ward_tree(torch.eye(3)).cut(k)
