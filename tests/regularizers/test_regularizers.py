import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.recipe.components import built_in
from harness.regularizers import BIA, Context, CorInfoMax, IsoEnt, IsoFrob, VICReg
from tests.parity import assert_matches, case, tensor

ALL = [component.load() for component in built_in("regularizer").values()]
CASES = {
    **dict.fromkeys(["bia_nuclear", "bia_bures", "bia_bures_raw", "bia_all_rows", "bia_stacked"], BIA),
    **dict.fromkeys(["bia_tall", "bia_repeated_rows"], BIA),
    **{"iso_frob": IsoFrob, "iso_ent": IsoEnt, "iso_ent_tall": IsoEnt, "vicreg": VICReg, "vicreg_full": VICReg},
}


def randn(*shape, seed=0, dtype=torch.float32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def value_and_gradient(function, features):
    features = features.clone().requires_grad_()
    loss = function(features)
    return loss, torch.autograd.grad(loss, features)[0]


@pytest.mark.parametrize("name", CASES)
def test_parity_regularizer(name):
    given_case = case("regularizers", name)
    context = Context(labels=torch.tensor(given_case.inputs["labelled"]).long() - 1)
    regularizer = CASES[name](**given_case.params)
    loss, gradient = value_and_gradient(lambda z: regularizer(z, context), tensor(given_case.inputs["features"]))
    assert_matches(loss, given_case.expected["loss"])
    assert_matches(gradient, given_case.expected["grad_features"])


def test_parity_corinfomax():
    given_case = case("regularizers", "corinfomax")
    regularizer = CorInfoMax(**given_case.params)
    results = [value_and_gradient(regularizer, tensor(batch)) for batch in given_case.inputs["batches"]]
    assert_matches([loss.item() for loss, _ in results], given_case.expected["losses"])
    assert_matches(results[-1][1], given_case.expected["grad_features"])


@given(st.integers(2, 12), st.integers(2, 12), st.integers(0, 1000))
def test_bia_is_minus_the_nuclear_norm_of_the_unit_rows(rows, width, seed):
    z = randn(rows, width, seed=seed, dtype=torch.float64)
    expected = value_and_gradient(lambda z: -torch.linalg.svdvals(z / z.norm(dim=1, keepdim=True)).sum(), z)
    torch.testing.assert_close(value_and_gradient(BIA(), z), expected)
    bures, gradient = value_and_gradient(BIA(form="bures"), z)
    torch.testing.assert_close((bures, gradient), (2 * rows + 2 * expected[0], 2 * expected[1]))


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize(
    "z",
    [
        randn(1, 8).repeat(6, 1),
        torch.zeros(5, 8),
        torch.eye(8)[:5],
        randn(20, 4),
        torch.cat([randn(3, 8), torch.zeros(2, 8)]),
    ],
    ids=["repeated", "zero", "orthonormal", "tall", "some zero"],
)
def test_degenerate_batches_give_finite_values_and_small_gradients(kind, z):
    loss, gradient = value_and_gradient(kind(), torch.stack([z, z]))
    assert loss.isfinite()
    assert gradient.abs().max() < 1e4


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("labels", [[0, 1, 2], [0, -1, 2]])
def test_fewer_than_two_rows_give_zero(kind, labels):
    loss, gradient = value_and_gradient(lambda z: kind()(z, Context(labels=torch.tensor(labels))), randn(2, 3, 8))
    assert loss == 0
    assert not gradient.any()


@pytest.mark.parametrize("kind", ALL)
def test_mixed_precision_does_not_reach_the_term(kind):
    z = randn(2, 16, 8).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        loss = kind()(z)
    assert torch.equal(loss, kind()(z.float()))


@pytest.mark.parametrize("kind", ALL)
def test_nan_features_give_nan_and_no_exception(kind):
    z = randn(2, 6, 8)
    z[0, 0, 0] = torch.nan
    assert kind()(z).isnan()


def test_corinfomax_resumes_from_its_state_dict_and_holds_still_in_evaluation():
    first, second = CorInfoMax(forgetting=0.5), CorInfoMax(forgetting=0.5)
    first(randn(2, 9, 4))
    second.load_state_dict(first.state_dict())
    second.eval()(randn(2, 9, 4, seed=2))
    z = randn(2, 9, 4, seed=1)
    assert first(z) == second(z) != CorInfoMax(forgetting=0.5)(z)


@pytest.mark.parametrize("kind", [BIA, IsoEnt, IsoFrob])
def test_a_spectral_term_can_read_the_projections_in_place_of_the_features(kind):
    labels, features, projections = torch.tensor([-1, 0, -1, -1]), randn(2, 4, 8), randn(2, 4, 5, seed=1)
    found = value_and_gradient(
        lambda z: kind(reads="projections")(features, Context(labels=labels, outputs={"projections": z})), projections
    )
    torch.testing.assert_close(found, value_and_gradient(lambda z: kind()(z[:, labels < 0]), projections))
    for context in (None, Context(labels=labels, outputs={"logits": projections})):
        with pytest.raises(ValueError, match="is set to read projections, and the method gives none"):
            kind(reads="projections")(features, context)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="form must be 'nuclear' or 'bures'"):
        BIA(form="svd")
    with pytest.raises(ValueError, match=r"not of shape \(8,\)"):
        BIA()(randn(8))


def test_importing_them_needs_torch_alone():
    code = (
        "import sys, harness.regularizers; print({'timm', 'mlflow', 'pydantic', 'pandas', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
