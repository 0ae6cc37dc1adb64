from itertools import islice

import numpy as np
import pytest
import torch

from harness.clustering.mean_shift import MeanShift, mean_shift_clusters, search_rounds
from harness.clustering.ward import ward_tree
from harness.metrics.accuracy import matched_accuracy, standard_accuracy
from harness.runtime.row_blocks import labelled_first
from tests.clustering.samples import assert_fields_match, blobs, recorded_progress, unit
from tests.parity import assert_matches, case


def after(steps, shift, x):
    return next(islice(shift.embeddings(x), steps, None))


def test_parity_mean_shift_step():
    c = case("clustering", "mean_shift_step")
    shift = MeanShift(c.params["k"], c.params["alpha"])
    assert_matches(after(1, shift, unit(c.inputs["x"])), c.expected["shifted"])


@pytest.mark.parametrize("form", ["in_place", "synchronous"])
def test_parity_mean_shift_three_steps(form):
    c = case("clustering", "mean_shift_three_steps")
    shift = MeanShift(c.params["k"], c.params["alpha"], form == "in_place", c.params["block_size"])
    assert_matches(after(c.params["steps"], shift, unit(c.inputs["x"])), c.expected[form])


def test_parity_mean_shift_inference():
    c = case("clustering", "mean_shift_inference")
    truth, labelled = np.array(c.inputs["y_true"]), np.array(c.inputs["labelled"], dtype=bool)
    x, labels = unit(c.inputs["x"]), torch.from_numpy(np.where(labelled, truth, -1))
    shift = MeanShift(c.params["k"], c.params["alpha"], block_size=c.params["block_size"])
    for kind in ("true", "estimated"):
        search = search_rounds(x, labels, c.params[f"k_{kind}"], shift, c.params["max_rounds"])
        expected = c.expected[f"{kind}_k"]
        assert_matches(search.accuracies, expected["labelled_accuracy"])
        accuracy = standard_accuracy(truth[~labelled], search.clusters.numpy()[~labelled], c.params["n_old"])
        assert_fields_match(accuracy, expected["accuracy"])


def test_there_are_k_clusters_and_the_rows_are_left_as_they_were():
    x, labels, _ = blobs(spread=1.5)
    original = x.clone()
    assert [len(mean_shift_clusters(x, labels, k).unique()) for k in (8, 5, 12)] == [8, 5, 12]
    assert torch.equal(x, original)


def test_labelled_rows_are_shifted_first_wherever_they_stand():
    x, labels, _ = blobs(per_class=40, spread=1.5)
    order = labelled_first(labels)
    mixed, arranged = (
        mean_shift_clusters(x, labels, 8),
        mean_shift_clusters(x[order], labels[order], 8),
    )
    assert torch.equal(mixed[order], arranged)


def test_stops_two_rounds_after_the_last_gain():
    x, labels, truth = blobs()
    with recorded_progress() as tasks:
        clusters = mean_shift_clusters(x, labels, 8)
    assert matched_accuracy(truth, clusters.numpy()) == 1
    assert tasks[0] == ("Mean shift", None, [1, 1, 1])


def test_nothing_is_shifted_without_labels():
    x, labels, _ = blobs(known=0, spread=2)
    assert torch.equal(mean_shift_clusters(x, labels, 8), ward_tree(x).cut(8))


@pytest.mark.parametrize("count", [1, 3])
def test_there_may_be_fewer_rows_than_neighbours(count):
    clusters = mean_shift_clusters(torch.eye(count), torch.arange(count), count)
    assert clusters.tolist() == list(range(count))


def test_an_impossible_neighbour_count_is_refused():
    with pytest.raises(ValueError, match=r"neighbours.* must be at least 1"):
        mean_shift_clusters(*blobs()[:2], 8, neighbours=0)
