"""GCD, SimGCD and CMS against the authors' programs."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from harness.data.sampling import draw_probabilities, epoch_draws
from harness.methods import Epoch
from harness.methods.cms import CMS
from harness.methods.gcd import GCD
from harness.methods.heads import Directions
from harness.methods.losses import info_nce, labelled_cross_entropy, sup_con
from harness.methods.simgcd import SimGCD, distillation, entropy_shortfall
from tests.methods.cases import (
    assert_loss,
    batch_of,
    labels_of,
    learning_rates,
    losses_of_training,
    settings_for,
    task_for,
    with_head,
)
from tests.parity import assert_matches, case, tensor

KINDS = {"gcd": GCD, "simgcd": SimGCD, "cms": CMS}


def cosines(z):
    return normalize(z, dim=1) @ normalize(z, dim=1).T


def opened(file, name, leaf="z"):
    found = case(file, name)
    method = KINDS[file](**settings_for(KINDS[file], found.params))
    return found, method, tensor(found.inputs.get(leaf, []), grad=True)


@pytest.mark.parametrize(
    ("file", "name"), [("gcd", "info_nce"), ("gcd", "info_nce_other_temperature"), ("simgcd", "info_nce")]
)
def test_parity_info_nce(file, name):
    found, method, z = opened(file, name)
    assert_loss(found, info_nce(cosines(z) / method.unsup_temperature), z=z)


@pytest.mark.parametrize("file", KINDS)
def test_parity_sup_con(file):
    found, method, z = opened(file, "sup_con")
    assert_loss(found, sup_con(cosines(z) / method.sup_temperature, labels_of(found)), z=z)


def test_parity_gcd_total():
    found, method, z = opened("gcd", "total")
    assert_loss(found, *method.loss(cosines(z), labels_of(found)), z=z)


def test_parity_sup_ce():
    found, method, logits = opened("simgcd", "sup_ce", "logits")
    assert_loss(
        found, labelled_cross_entropy(logits / method.student_temperature, labels_of(found).repeat(2)), logits=logits
    )


def test_parity_distill():
    found, method, logits = opened("simgcd", "distill", "logits")
    teacher = logits / method.teacher_temperature(found.params["epoch"])
    assert_loss(found, distillation(logits / method.student_temperature, teacher), logits=logits)


def test_parity_mean_entropy():
    found, method, logits = opened("simgcd", "mean_entropy", "logits")
    assert_loss(found, entropy_shortfall(logits / method.student_temperature), logits=logits)


def test_parity_teacher_temperature():
    found, method, _ = opened("simgcd", "teacher_temperature")
    assert_matches([method.teacher_temperature(epoch) for epoch in found.inputs["epoch"]], found.expected["tau_t"])


@pytest.mark.parametrize("name", ["total_first_epoch", "total_after_warmup"])
def test_parity_simgcd_total(name):
    found, method, z = opened("simgcd", name)
    logits = tensor(found.inputs["logits"], grad=True)
    assert_loss(found, *method.loss(z, logits, labels_of(found), found.params["epoch"]), z=z, logits=logits)


def test_parity_cms_neighbours():
    found, method, z = opened("cms", "neighbours")
    bank = normalize(tensor(found.inputs["bank"]), dim=1)
    nearest = method.nearest(normalize(z, dim=1), bank)
    assert nearest.tolist() == found.expected["indices"]
    assert_matches(bank[nearest].mean(1), found.expected["mean"])


def test_parity_cms_loss():
    found, method, z = opened("cms", "cms_loss")
    assert_loss(found, method.mean_shift_loss(normalize(z, dim=1), tensor(found.inputs["neighbour_mean"])), z=z)


def test_parity_cms_total():
    found, method, z = opened("cms", "total")
    bank = normalize(tensor(found.inputs["bank"]), dim=1)
    assert_loss(found, *method.loss(normalize(z, dim=1), labels_of(found), bank), z=z)


def bank_features(found):
    return tensor([found.inputs.get("bank_h", [])])


@pytest.mark.parametrize("file", KINDS)
def test_parity_total_through_head(file):
    found = case(file, "total_through_head")
    method, parameters = with_head(KINDS[file], found)
    h = tensor(found.inputs["h"], grad=True)
    with torch.no_grad():
        state = method.begin_epoch(Epoch(0, bank_features(found)))
    step = method.step(batch_of(found, h, state=state))
    assert_loss(found, step.loss, h=h, V=parameters["V"])
    if file == "simgcd":
        assert_matches(step.outputs["projections"], found.expected["z"])
        assert_matches(step.outputs["logits"], found.expected["logits"])
    elif file == "cms":
        assert_matches(method.embed(h), found.expected["v"])
    else:
        assert_matches(normalize(method.directions(step.outputs["projections"]), dim=1), found.expected["z"])


@pytest.mark.parametrize("file", KINDS)
def test_parity_train_steps(file):
    found = case(file, "train_steps")
    method, parameters = with_head(KINDS[file], found)
    losses = losses_of_training(method, found, tensor(found.inputs["h"]), bank_features(found))
    assert_matches(losses, found.expected["losses"])
    for name, parameter in parameters.items():
        assert_matches(parameter, found.expected[name])


@pytest.mark.parametrize("file", ["gcd", "cms"])
def test_parity_lr_schedule(file):
    found = case(file, "lr_schedule")
    train = task_for(found.params).train
    assert_matches(learning_rates(KINDS[file](), train, found.inputs["epoch"]), found.expected["lr"])


def test_parity_sampler():
    found = case("gcd", "sampler")
    labelled = np.repeat([True, False], [found.inputs["n_labelled"], found.inputs["n_unlabelled"]])
    assert_matches(draw_probabilities(labelled, "half_labelled"), found.expected["probabilities"])
    assert len(epoch_draws(labelled, "half_labelled", 0, 0)) == found.expected["draws"]


def test_selex_draws_57_percent_of_a_cub_batch_from_the_labelled_images():
    labelled = np.arange(5994) < 1498
    assert draw_probabilities(labelled, "mostly_labelled")[labelled].sum() == pytest.approx(0.571, abs=1e-3)


def test_a_batch_with_no_labelled_image_has_no_supervised_loss():
    scores = torch.randn(6, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    loss = sup_con(scores, torch.full((3,), -1)) + labelled_cross_entropy(scores, torch.full((6,), -1))
    assert loss == 0
    assert not torch.autograd.grad(loss, scores)[0].any()


@given(st.integers(2, 6), st.integers(4, 40), st.integers(0, 1000))
def test_the_gram_shortcut_equals_the_wide_layer(width, count, seed):
    torch.manual_seed(seed)
    directions, x = Directions(width, count).double(), torch.randn(5, width, dtype=torch.float64, requires_grad=True)
    z, prefixes = normalize(directions(x), dim=1), [count // 2, count // 4, count // 8]
    plain = torch.stack([z[:, :end] @ z[:, :end].T for end in (count, *prefixes)])
    short = torch.stack(directions.similarities(x, prefixes))
    torch.testing.assert_close(short, plain)
    probe, leaves = torch.randn_like(plain), [x, directions.weight]
    torch.testing.assert_close(torch.autograd.grad(short, leaves, probe), torch.autograd.grad(plain, leaves, probe))
