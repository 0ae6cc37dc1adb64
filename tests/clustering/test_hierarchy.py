import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.clustering.balanced_kmeans import balanced_kmeans
from harness.clustering.hierarchy import build_hierarchy, cluster_gaps
from harness.runtime.row_blocks import labelled_first
from tests.clustering.samples import blobs, seeds, shuffle_unlabelled, unit
from tests.parity import assert_matches, case, tensor


class RecordedChoices:
    def __init__(self, x, seed_rows, groups):
        self.new_centres = (x[rows] for rows in seed_rows)
        self.recorded_groups = iter(groups)

    def start(self, points):
        return points.start_at(next(self.new_centres))

    def groups(self, known_centres, count):
        return torch.tensor(next(self.recorded_groups))


@pytest.mark.parametrize("form", ["aligned", "published"])
def test_parity_hierarchy(form):
    c = case("selex", "hierarchy")
    x = unit(c.inputs["features"])
    hierarchy = build_hierarchy(
        x,
        torch.tensor(c.inputs["labels"]),
        c.params["num_old"],
        c.params["num_old"] + c.params["num_new"],
        seed=0,
        aligned=form == "aligned",
        choices=RecordedChoices(x, c.inputs["seed_rows"], c.inputs["groups"]),
        **{name: c.params[name] for name in ("balanced", "max_iterations", "tolerance")},
    )
    assert hierarchy.labels.tolist() == c.expected[f"labels_{form}"]
    for centres, expected in zip(hierarchy.centres, c.expected["centres"], strict=True):
        assert_matches(centres, expected)


@settings(max_examples=8)
@given(seeds, st.sampled_from([0.02, 1.0, 3.0]))
def test_shuffling_unlabelled_rows_moves_no_label_unless_published(seed, spread):
    x, labels, _ = blobs(spread=spread, seed=seed)
    order = shuffle_unlabelled(labels, seed)
    for aligned in (True, False):
        before, after = (build_hierarchy(rows, labels, 4, 8, seed=0, aligned=aligned) for rows in (x, x[order]))
        assert torch.equal(after.labels, before.labels[:, order]) == aligned
        assert torch.equal(torch.cat(after.centres), torch.cat(before.centres))


def test_published_labels_count_the_labelled_images_first():
    x, labels, _ = blobs(spread=1)
    order = labelled_first(labels)
    mixed = build_hierarchy(x, labels, 4, 8, seed=0, aligned=False)
    arranged = build_hierarchy(x[order], labels[order], 4, 8, seed=0, aligned=False)
    assert torch.equal(mixed.labels[:, order], arranged.labels)


@pytest.mark.parametrize("balanced", [True, False])
def test_the_finest_level_is_balanced_kmeans(balanced):
    x, labels, _ = blobs(spread=1.5)
    finest = build_hierarchy(x, labels, 4, 8, seed=3, balanced=balanced).labels[0]
    assert torch.equal(finest, balanced_kmeans(x, labels, 8, seed=3, balanced=balanced))


@pytest.mark.parametrize(
    ("known", "classes", "sizes"),
    [
        (100, 200, [200, 100, 50, 24, 12, 6, 2]),
        (4, 5, [5, 3, 2]),
        (4, 4, [4, 2, 1]),
        (1, 4, [4]),
        (1, 1, [1]),
    ],
)
def test_levels_halve_until_one_known_cluster_is_left(known, classes, sizes):
    x, labels, _ = blobs(classes, known, per_class=4)
    hierarchy = build_hierarchy(x, labels, known, classes, seed=0)
    assert [len(centres) for centres in hierarchy.centres] == sizes
    assert [len(gaps) for gaps in hierarchy.gaps] == sizes
    assert (hierarchy.labels.amax(1) + 1).tolist() == sizes


def test_a_known_class_may_have_no_labelled_image():
    x, labels, _ = blobs()
    labels[labels == 1] = -1
    hierarchy = build_hierarchy(x, labels, 4, 8, seed=0)
    assert torch.equal(hierarchy.labels[0, labels >= 0], labels[labels >= 0])
    assert [len(level.unique()) for level in hierarchy.labels] == [8, 4, 2]


def test_gaps_are_distances_to_the_nearest_other_centre():
    assert_matches(cluster_gaps(tensor([[0, 0], [3, 4], [3, 5]])), [5, 1, 1])
    assert cluster_gaps(torch.ones(1, 2)).tolist() == [math.inf]


@pytest.mark.parametrize(("known", "classes"), [(3, 8), (5, 4)])
def test_impossible_counts_are_refused(known, classes):
    with pytest.raises(ValueError, match="largest label < known_classes ≤ classes"):
        build_hierarchy(*blobs()[:2], known, classes, seed=0)
