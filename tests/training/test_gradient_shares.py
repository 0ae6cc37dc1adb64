"""A regularizer's gradient against the method's: measuring it, weighting by it, and warning of it."""

import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import InputError
from harness.methods import Method
from harness.recipe import load_recipe
from harness.reporting.analysis import analyse
from harness.reporting.cautions import cautions
from harness.training import stacked_step, trainer
from harness.training.feature_gradients import FeatureGradients
from harness.training.gradient_shares import Lengths
from harness.training.regularization import Regularization
from tests.tiny import TINY, each, forms, identical, method, signalled_at, train, weights
from tests.training.devices import exact, inexact
from tests.training.test_stacking import SHORT, assert_within_rounding, counted

TENTH = {"name": "bia", "gradient_share": 0.1}
MIXED = {"terms": [{"name": "iso_ent", "gradient_share": 0.3}, {"name": "bia", "weight": 0.1}]}
REMEMBERING = """
import torch
from harness.methods.simgcd import SimGCD


class Remember(torch.autograd.Function):
    @staticmethod
    def forward(context, features, passes):
        context.passes = passes
        return features.clone()

    @staticmethod
    def backward(context, gradient):
        context.passes.add_(1)
        return gradient, None


class Mine(SimGCD):
    def build(self):
        super().build()
        self.register_buffer("passes", torch.zeros(()))

    def project(self, features):
        return super().project(Remember.apply(features, self.passes))
"""


@given(st.integers(0, 1000), st.floats(1e-3, 10), st.floats(-6, 6), st.sampled_from(["same", "reshaped", "joined"]))
def test_the_chosen_weight_gives_the_share_whatever_the_terms_scale(seed, share, exponent, shown):
    source = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(seed), requires_grad=True)
    read = source * 2
    views = read.unbind()
    features = {"same": read, "reshaped": read.flatten(0, 1), "joined": torch.cat(views)}[shown]
    loss = views[0].sin().sum() + views[1].exp().sum()
    value = 10**exponent * features.pow(3).sum()
    lengths = Lengths.of(FeatureGradients(loss, features), loss, torch.tensor(1024.0), [value, value.detach()])
    weighted = lengths.weight_for(0, share) * value
    of_term, of_method = (torch.autograd.grad(one, read, retain_graph=True)[0].norm() for one in (weighted, loss))
    assert (of_term / of_method).item() == pytest.approx(share, rel=1e-4)
    assert lengths.weight_for(1, share) == 0


def test_the_logged_share_is_that_of_the_gradients_that_train(monkeypatch, tmp_path):
    """One step: the hooks see what reaches the features with and without the regularizer."""
    passes, features = [], Method.features

    def watched(self, inputs):
        found = features(self, inputs)
        if found.requires_grad:
            passes.append([])
            found.register_hook(passes[-1].append)
        return found

    monkeypatch.setattr(Method, "features", watched)
    grid = ["none", TENTH, {"name": "bia", "reads": "projections"}, {"name": "vicreg", "weight": 0.02}]
    results = train(tmp_path, SHORT | {"train.batch_size": 64, "grid.regularizer": grid})
    reached = [gradients[-1] for gradients in passes]
    real = [((total - reached[0]).norm() / reached[0].norm()).item() for total in reached[1:]]
    logged = [result.metrics[f"mean_gradient_share/{result.run.regularizer_name}"] for result in results[1:]]
    assert logged == pytest.approx(real, rel=1e-2)
    assert real[0] == pytest.approx(0.1, rel=1e-3)
    assert results[1].curves[1]["weight/bia"] > 0


@pytest.mark.parametrize("resources", [exact, pytest.param(inexact, marks=pytest.mark.slow)])
def test_logging_changes_no_bit(resources, monkeypatch, tmp_path):
    terms = {"terms": ["bia", {"name": "iso_frob", "reads": "projections"}]}
    overrides = SHORT | {"grid.regularizer": ["corinfomax", "vicreg", terms]}
    logging = train(tmp_path / "logging", overrides, resources=resources)
    monkeypatch.setattr(Regularization, "measure", lambda *_: None)
    monkeypatch.setattr(stacked_step, "_lengths", lambda *_, **__: None)
    for ours, silent in zip(logging, train(tmp_path, overrides, resources=resources), strict=True):
        shares = [[name for name in one.metrics if "gradient_share" in name] for one in (ours, silent)]
        assert [*map(len, shares)] == [len(ours.run.terms), 0]
        assert identical(weights(tmp_path / "logging", ours), weights(tmp_path, silent))


@pytest.mark.slow
def test_a_hand_written_backward_pass_is_repeated_only_for_a_share_and_with_a_warning(caplog, tmp_path):
    (tmp_path / "mine.py").write_text(REMEMBERING)
    results = train(tmp_path, SHORT | {"method": f"{tmp_path / 'mine.py'}:Mine", "grid.regularizer": ["bia", TENTH]})
    assert [weights(tmp_path, result)["passes"] for result in results] == [2, 4]
    assert caplog.text.count("hand-written backward pass") == 1


@pytest.mark.slow
def test_a_run_with_a_share_resumes_bit_for_bit_within_an_epoch(monkeypatch, tmp_path):
    monkeypatch.setattr(trainer, "MEASURED_EVERY", 3)
    overrides = {"train.epochs": 2, "grid.regularizer": [MIXED, TENTH | {"name": "corinfomax"}]}
    with signalled_at(0.7):
        train(tmp_path, overrides)
    for resumed, whole in zip(train(tmp_path, overrides), train(tmp_path / "whole", overrides), strict=True):
        assert identical(weights(tmp_path, resumed), weights(tmp_path / "whole", whole))
        for epoch, row in whole.curves.items():
            assert row | {"seconds": 0} == resumed.curves[epoch] | {"seconds": 0}


@pytest.mark.slow
def test_stacked_runs_have_the_shares_of_lone_ones_and_wait_for_nothing(caplog, tmp_path):
    overrides = SHORT | {"grid.regularizer": ["none", "bia", TENTH, MIXED, TENTH | {"reads": "projections"}]}
    stacked = train(tmp_path, overrides, resources=inexact)
    assert_within_rounding(tmp_path, stacked, overrides)
    for ours, lone in zip(stacked, train(tmp_path / "exact", overrides, resources=exact), strict=True):
        logged = {name: value for name, value in lone.curves[1].items() if name.startswith(("gradient", "weight"))}
        assert bool(logged) == bool(lone.run.terms)
        assert {name: ours.curves[1][name] for name in logged} == pytest.approx(logged, rel=1e-2)
    grid = {"grid.regularizer": [TENTH, MIXED, TENTH | {"name": "corinfomax"}], "train.precision": "fp16"}
    assert not counted(tmp_path / "counted", grid).waits
    assert "could not step together" not in caplog.text


@pytest.mark.parametrize("name", each(forms(trained=True), quick=["simgcd"]))
def test_every_method_gets_the_share_that_was_asked_for(name, tmp_path):
    overrides = SHORT | forms()[name] | {"regularizer": TENTH | {"rows": "all"}, "train.batch_size": 16}
    assert train(tmp_path, overrides)[-1].metrics["mean_gradient_share/bia"] == pytest.approx(0.1, rel=1e-3)


def test_an_inert_and_a_dominant_regularizer_are_named_in_training_and_in_the_report(caplog, tmp_path):
    grid = [{"name": "bia", "weight": 1e-9}, {"name": "bia", "weight": 0}, TENTH, TENTH | {"gradient_share": 3}]
    overrides = SHORT | {"method": method("gcd"), "grid.regularizer": ["none", *grid]}
    results = train(tmp_path, overrides)
    assert re.findall(r"bia was (\w+) in epoch 1", caplog.text) == ["inert", "dominant"]
    (caution,) = cautions(analyse(load_recipe(TINY, overrides), results))
    assert "inert in Digits, GCD + BIA, weight 1e-09 (0%):" in caution
    assert "dominant in Digits, GCD + BIA, gradient share 3 (300%):" in caution


def test_frozen_features_have_no_share(tmp_path):
    fixed, share = train(tmp_path, SHORT | {"backbone.trainable_blocks": 0, "grid.regularizer": ["bia", TENTH]})
    assert (fixed.status, "mean_gradient_share/bia" in fixed.metrics) == ("finished", False)
    assert "these features do not train" in share.message


def test_the_later_of_a_weight_and_a_share_wins_and_the_other_is_no_part_of_the_key():
    def key(regularizer, *overrides):
        return load_recipe(TINY | {"regularizer": regularizer}, overrides).runs[0].key

    weighted = {"name": "bia", "weight": 0.1}
    assert key(weighted, "regularizer.gradient_share=0.1") == key(TENTH) != key(weighted)
    assert key(TENTH, "regularizer.weight=0.1") == key(weighted)
    assert key(TENTH, "regularizer.gradient_share=none") == key("bia") != key(TENTH | {"gradient_share": 0.004})
    assert key({"terms": [TENTH]}) == key(TENTH)
    for both in (TENTH | weighted, {"terms": [TENTH | weighted]}):
        with pytest.raises(InputError, match="takes the place of weight"):
            key(both)


def test_a_share_outside_the_grid_reaches_every_regularizer_in_it():
    grid = {"regularizer": ["none", "vicreg", {"name": "bia", "weight": 0.5}]}
    runs = load_recipe(TINY | {"regularizer": {"gradient_share": 0.1}, "grid": grid}).runs
    assert [(term.weight, term.is_share) for run in runs for term in run.terms] == [(0.1, True), (0.5, False)]
