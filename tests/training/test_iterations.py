"""The matrix iterations give what the eigendecomposition gives."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.regularizers import BIA, IsoEnt
from tests.regularizers.test_regularizers import randn, value_and_gradient

KINDS = [BIA, IsoEnt]


def iterating(regularizer):
    regularizer.iterates = True
    return regularizer


def assert_alike(kind, z, tolerance, **settings):
    ours, exact = value_and_gradient(iterating(kind(**settings)), z), value_and_gradient(kind(**settings), z)
    torch.testing.assert_close(ours, exact, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@given(st.integers(2, 24), st.integers(2, 24), st.sampled_from([1e-6, 1.0, 1e6]), st.integers(0, 1000))
def test_on_random_rows_of_any_scale(kind, rows, width, scale, seed):
    z = scale * randn(2, rows, width, seed=seed, dtype=torch.float64)
    ours, exact = (value_and_gradient(one, z) for one in (iterating(kind(normalize=False)), kind(normalize=False)))
    for found, expected in zip(ours, exact, strict=True):
        assert (found - expected).norm() <= 1e-4 * expected.norm()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("smallest", "tolerance"), [(1e-2, 1e-8), (1e-3, 1e-6)])
def test_on_a_batch_whose_singular_values_fall_steeply(kind, smallest, tolerance):
    left, _, right = torch.linalg.svd(randn(64, 96, dtype=torch.float64), full_matrices=False)
    assert_alike(kind, left * smallest ** torch.linspace(0, 1, 64, dtype=torch.float64) @ right, tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "z",
    [
        randn(1, 8).repeat(6, 1),
        randn(20, 96).repeat(3, 1),
        torch.zeros(5, 8),
        torch.eye(8)[:5],
        randn(1, 4).repeat(9, 1),
    ],
    ids=["one row", "repeated", "zero", "orthonormal", "tall"],
)
def test_on_degenerate_batches(kind, z):
    assert_alike(kind, z, 1e-6)


def test_the_rounding_errors_of_collapsed_features_get_no_gradient():
    z = randn(64, 3) @ randn(3, 96, seed=1)
    (_, ours), (_, exact) = value_and_gradient(iterating(BIA()), z), value_and_gradient(BIA(), z)
    assert (ours - exact).norm() <= 1e-3 * exact.norm()


@pytest.mark.parametrize("kind", KINDS)
def test_nan_features_give_nan(kind):
    z = randn(6, 8)
    z[0, 0] = torch.nan
    assert iterating(kind())(z).isnan()
