import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.metrics.spectrum import spectrum
from tests.clustering.samples import assert_fields_match, seeds
from tests.parity import assert_matches, case, tensor


def test_parity_spectrum():
    c = case("regularizers", "spectrum")
    assert_fields_match(spectrum(tensor(c.inputs["features"])), c.expected)


@given(seeds, st.integers(1, 12), st.integers(1, 12))
def test_rotation_and_row_lengths_do_not_matter(seed, rows, width):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, width))
    rotation = np.linalg.qr(random.normal(size=(width, width)))[0]
    result = spectrum(x)
    assert_matches(spectrum(random.uniform(0.1, 9, (rows, 1)) * x @ rotation).eigenvalues, result.eigenvalues)
    assert_matches(result.eigenvalues.sum(), 1)
    assert result.vne <= math.log(min(rows, width)) + 1e-9


def test_even_and_collapsed_features_are_the_extremes():
    even, collapsed = spectrum(torch.eye(100)), spectrum(torch.ones(5, 4, dtype=torch.bfloat16))
    assert_matches([even.effective_rank, even.rank99, even.frobenius], [100, 99, 0])
    assert_matches([collapsed.effective_rank, collapsed.rank99, collapsed.frobenius], [1, 1, 0.75])


@pytest.mark.parametrize(
    ("features", "message"),
    [(torch.ones(3), "N × d"), (torch.ones(0, 3), "N × d"), (torch.full((2, 2), math.nan), "NaN")],
)
def test_bad_features_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        spectrum(features)
