import math
from dataclasses import astuple
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.metrics.accuracy import (
    balanced_accuracy,
    matched_accuracy,
    separate_accuracy,
    standard_accuracy,
)
from tests.clustering.samples import assert_fields_match
from tests.parity import case

FORMS = {"standard": standard_accuracy, "balanced": balanced_accuracy, "separate": separate_accuracy}
ids = st.integers(0, 4)
scored_images = st.lists(st.tuples(ids, ids), min_size=1, max_size=40).map(lambda pairs: np.array(pairs).T)


@pytest.mark.parametrize("name", ["equal", "more_clusters", "fewer_clusters", "long_tailed"])
@pytest.mark.parametrize("form", FORMS)
def test_parity_accuracy(name, form):
    c = case("clustering", f"accuracy_{name}")
    result = FORMS[form](np.array(c.inputs["y_true"]), np.array(c.inputs["y_pred"]), c.params["n_old"])
    assert_fields_match(result, c.expected[form])


@given(scored_images)
def test_the_matching_is_the_best_of_all_renamings(images):
    truth, clusters = images
    best = max((np.array(names)[clusters] == truth).mean() for names in permutations(range(5)))
    assert matched_accuracy(truth, clusters) == standard_accuracy(truth, clusters, 2).all == best


@given(scored_images, st.permutations(range(9)))
def test_cluster_names_do_not_matter(images, names):
    truth, clusters = images
    assert matched_accuracy(truth, np.array(names)[clusters]) == matched_accuracy(truth, clusters)


@given(scored_images, st.sampled_from(list(FORMS.values())))
def test_image_order_does_not_matter(images, form):
    np.testing.assert_equal(astuple(form(*images[:, ::-1], 2)), astuple(form(*images, 2)))


@given(scored_images, ids)
def test_separate_matchings_never_score_lower(images, known):
    assert separate_accuracy(*images, known).all >= standard_accuracy(*images, known).all


@pytest.mark.parametrize("form", FORMS.values())
def test_a_figure_with_no_images_is_missing(form):
    truth = np.array([0, 1, 1])
    np.testing.assert_equal(astuple(form(truth, truth, 2)), (1, 1, math.nan))
    np.testing.assert_equal(astuple(form(truth, truth, 0)), (1, math.nan, 1))
    np.testing.assert_equal(astuple(form(truth[:0], truth[:0], 1)), (math.nan,) * 3)


@pytest.mark.parametrize("form", FORMS.values())
@pytest.mark.parametrize(("truth", "message"), [([0, -1], "negative"), ([0], "one cluster per image")])
def test_bad_ids_are_refused(form, truth, message):
    with pytest.raises(ValueError, match=message):
        form(np.array(truth), np.array([0, 1]), 1)
