"""ORCA, ProtoGCD, DebGCD and MaskCOV against the authors' programs."""

import math
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.methods.debgcd import DebGCD
from harness.methods.maskcov import MaskCOV, covariances, three_views
from harness.methods.orca import ORCA
from harness.methods.protogcd import ProtoGCD
from harness.scoring.own_metrics import Scored
from harness.training.optimization import optimizers_of
from tests.methods.cases import (
    Passthrough,
    assert_loss,
    batch_of,
    build,
    labels_of,
    leaves_of,
    made,
    task_for,
    with_head,
)
from tests.parity import assert_matches, case, tensor

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["margin", "margin_capped"])
def test_parity_orca_margin(name):
    found = case("orca", name)
    assert_matches(made(ORCA, found).margin(tensor(found.inputs["logits"])), found.expected["margin"])


def test_parity_orca_margin_loss():
    found = case("orca", "margin_ce")
    leaves = leaves_of(found)
    assert_loss(
        found, made(ORCA, found).margin_loss(*leaves.values(), labels_of(found), found.params["margin"]), **leaves
    )


@pytest.mark.parametrize("name", ["total", "total_mixed_order", "total_given_draw"])
def test_parity_orca_total(name):
    found = case("orca", name)
    h, labels, partners = tensor(found.inputs["h"], True), labels_of(found), torch.tensor(found.expected["partners"])
    method = build(made(ORCA, found), task_for({}, classes=5), Passthrough(4)).double()
    method.prototypes.weight.data = tensor(found.inputs["V"])
    is_decided = labels < 0 if "labelled_partners" in found.inputs else labels > -2
    assert torch.equal(method.partners(h[: len(labels)], labels)[is_decided], partners[is_decided])
    margin = min(found.params["uncertainty"], method.margin_cap)
    assert_loss(found, *method.loss(method.logits(h), labels, partners, margin), h=h, V=method.prototypes.weight)


def test_parity_orca_own_metrics():
    found, metric = case("orca", "own_metrics"), run_path(str(EXAMPLES / "metrics/orca.py"))["OrcaMetrics"]()
    truth, clusters = np.array(found.inputs["labels"]), np.array(found.inputs["predictions"])
    values = metric(Scored(truth, clusters, np.zeros((len(truth), 1)), found.params["n_old"]))
    assert_matches([values["seen"] / 100, values["novel"] / 100], [found.expected["seen"], found.expected["novel"]])


def test_orca_draws_evenly_among_the_others_of_a_class():
    torch.manual_seed(0)
    labels, features = torch.tensor([0, 1, 0, -1, 0]), torch.randn(5, 3)
    draws = torch.stack([ORCA().partners(features, labels) for _ in range(400)])
    assert (set(draws[:, 0].tolist()), set(draws[:, 1].tolist())) == ({2, 4}, {1})
    assert (draws[:, 0] == 2).float().mean() == pytest.approx(0.5, abs=0.08)


def test_parity_protogcd_hard_share():
    found = case("protogcd", "hard_ratio")
    shares = [made(ProtoGCD, found).hard_share(epoch) for epoch in found.inputs["epoch"]]
    assert_matches(shares, found.expected["ratio"])
    assert [math.floor(found.params["batch_size"] * share) for share in shares] == found.expected["hard_count"]


@pytest.mark.parametrize("name", ["all_soft", "mixed", "all_hard"])
def test_parity_protogcd_targets(name):
    found = case("protogcd", f"pseudo_label_{name}")
    method, logits = made(ProtoGCD, found), tensor(found.inputs["logits"], True)
    epoch = found.params["epoch"]
    loss = method._distillation(logits / method.student_temperature, logits / method.teacher_temperature(epoch), epoch)
    assert_loss(found, loss, logits=logits)


def test_parity_protogcd_total():
    found = case("protogcd", "total_through_head")
    (method, parameters), h = with_head(ProtoGCD, found), tensor(found.inputs["h"], True)
    step = method.step(batch_of(found, h))
    step.terms["pseudo_label"] = step.terms.pop("distill")
    assert_loss(found, step.loss, step.terms, h=h, V=parameters["V"], W3=parameters["W3"])


@pytest.mark.parametrize(
    ("name", "leaf", "terms"),
    [
        ("detector_losses", "detector_logits", ["one_vs_all", "detector_entropy", "consistency"]),
        ("debiased_losses", "debiased_logits", ["debiased_labelled", "debiased_unlabelled"]),
    ],
)
def test_parity_debgcd_terms(name, leaf, terms):
    found = case("debgcd", name)
    leaves = dict.fromkeys(["logits", "detector_logits", "debiased_logits"], torch.zeros(10, 5).double())
    leaves |= leaves_of(found)
    values = made(DebGCD, found).added_loss(*leaves.values(), labels_of(found))[1]
    for term in terms:
        assert_matches(values[term], found.expected[term])
        (gradient,) = torch.autograd.grad(values[term], leaves[leaf], retain_graph=True)
        assert_matches(gradient, found.expected[f"grad_{term}"])


@pytest.mark.parametrize("name", ["total", "total_none_confident"])
def test_parity_debgcd_total(name):
    found = case("debgcd", name)
    method, leaves, labels = made(DebGCD, found), leaves_of(found), labels_of(found)
    z, *outputs = leaves.values()
    total = method.loss(z, outputs[0], labels, found.params["epoch"])[0] + method.added_loss(*outputs, labels)[0]
    assert_loss(found, total, **leaves if name == "total" else {})


def test_parity_debgcd_through_its_heads():
    found = case("debgcd", "total_through_head")
    given, h = found.inputs, tensor(found.inputs["h"], True)
    method = build(made(DebGCD, found), task_for({}), Passthrough(4))
    for layers, name in ((method.projector, "projection"), (method.detector, "detector")):
        for layer, weight, bias in zip(layers[::2], given[f"{name}_weights"], given[f"{name}_biases"], strict=True):
            layer.weight.data, layer.bias.data = tensor(weight), tensor(bias)
    heads = {"V": method.prototypes.weight, "V_debiased": method.debiased.weight, "V_detector": method.tests.weight}
    for name, weight in heads.items():
        weight.data = tensor(given[name])
    assert_loss(found, method.step(batch_of(found, h)).loss, h=h, **heads)


def image_of(found):
    return tensor(found.inputs["image"]).permute(2, 0, 1)[None]


@pytest.mark.parametrize("name", ["three_views", "three_views_rows_in_place"])
def test_parity_maskcov_views(name):
    found = case("maskcov", name)
    coins = torch.tensor([[found.inputs[f"swap_{part}"] for part in ("top", "bottom", "rows")]])
    views = three_views(image_of(found), coins, torch.tensor([found.inputs["masked_position"]]))
    assert_matches(views.permute(0, 2, 3, 1), found.expected["views"])
    assert_matches(covariances(views / 255), found.expected["targets"])


def test_parity_maskcov_covariances():
    found = case("maskcov", "tile_covariances")
    assert_matches(covariances(image_of(found) / 255)[0], found.expected["target"])


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(0, 1), st.integers(0, 3)), min_size=1))
def test_maskcov_treats_each_image_of_a_batch_as_it_would_alone(draws):
    draws, images = torch.tensor(draws), torch.arange(len(draws) * 48.0).view(-1, 3, 4, 4)
    alone = [three_views(image[None], own[None, :3], own[3:]) for image, own in zip(images, draws, strict=True)]
    assert torch.equal(three_views(images, draws[:, :3], draws[:, 3]), torch.stack(alone, 1).flatten(0, 1))


@pytest.mark.parametrize("name", ["total", "total_cars_weight"])
def test_parity_maskcov_total(name):
    found = case("maskcov", name)
    method, leaves = made(MaskCOV, found), leaves_of(found)
    for layer, weight in (("classifier", "W_class"), ("order", "W_order"), ("covariance", "W_cov")):
        setattr(method, layer, lambda rows, weight=leaves[weight]: rows @ weight.T)
    h, targets = (leaves[key].unflatten(0, (-1, 3)).transpose(0, 1).flatten(0, 1) for key in ("h", "targets"))
    listed = {key: leaf for key, leaf in leaves.items() if f"grad_{key}" in found.expected}
    assert_loss(found, *method.loss(h, labels_of(found), targets), **listed)


def test_parity_maskcov_learning_rates():
    found = case("maskcov", "learning_rate")
    method = made(MaskCOV, found)
    method.task, method.tail, method.classifier = task_for(found.params), torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    optimizer, rates = optimizers_of(method)["model"], []
    for epoch in found.inputs["epoch"]:
        optimizer.set_learning_rate(optimizer.learning_rate_at(epoch, 0))
        rates.append([group["lr"] for group in optimizer.torch.param_groups])
    assert_matches(tensor(rates).T, [found.expected["backbone"], found.expected["heads"]])
