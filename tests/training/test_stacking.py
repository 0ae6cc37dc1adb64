"""The GPU's way of stepping, turned on here: like runs as one batch, and no waiting for the device."""

from functools import partial

import pytest
import torch

from harness.recipe.components import built_in
from harness.training import epoch_steps, stacked_step
from harness.training.trainer import Trainer
from tests.tiny import each, forms, identical, method, signalled_at, train, weights
from tests.training.devices import Operators, during_the_steps, exact, inexact

TRAINED = forms(trained=True)
STACKED = [name for name, component in built_in("method").items() if component.declared.is_stackable]
REGULARIZERS = ["none", *built_in("regularizer")]
SHORT = {"train.epochs": 1, "dataset.max_per_class": 7, "evaluate.restarts": 1}
STEPS = 2
# At its usual weight, a lost gradient would pass for rounding.
STRONG_BIA = {"name": "bia", "weight": 0.5}
pytestmark = pytest.mark.filterwarnings("error:.*batching rule")


@pytest.fixture
def lone_steps(monkeypatch):
    runs, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self, *rest: runs.append(self.run) or step(self, *rest))
    return runs


def skip_no_step(monkeypatch):
    """At its usual first scale, rounding decides which steps overflow and are skipped."""
    monkeypatch.setattr(torch.amp, "GradScaler", partial(torch.amp.GradScaler, init_scale=64.0))


def assert_within_rounding(folder, results, overrides, tolerance=1e-5):
    for result, expected in zip(results, train(folder / "exact", overrides, resources=exact), strict=True):
        ours, theirs = weights(folder, result), weights(folder / "exact", expected)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)
        for epoch, row in expected.curves.items():
            losses = {name: value for name, value in row.items() if name.startswith(("loss", "lr"))}
            assert {name: result.curves[epoch][name] for name in losses} == pytest.approx(losses, rel=100 * tolerance)


@pytest.mark.parametrize("name", each(STACKED, quick=["simgcd"]))
def test_stacked_runs_end_within_rounding_of_lone_ones(name, lone_steps, tmp_path):
    terms = {"terms": [{"name": "bia", "weight": 0.1, "warmup_epochs": 2}, {"name": "iso_ent", "weight": 0.2}]}
    grid = [
        {"regularizer": [*REGULARIZERS, terms, {"name": "bia", "weight": 0.05}]},
        {"train.lr": [0.02], "dataset.label_noise": [0.3], "train.weight_decay": [0.01]},
    ]
    overrides = SHORT | {"method": method(name), "backbone.trainable_blocks": 1, "train.epochs": 2, "grid": grid}
    results = train(tmp_path, overrides, resources=inexact)
    assert {run.regularizer_name for run in lone_steps} == {"corinfomax"}
    assert_within_rounding(tmp_path, results, overrides)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"train.precision": "bf16"}, 5e-4),
        ({"train.precision": "fp16"}, 1e-4),
        ({"backbone.trainable_blocks": 0, "backbone.feature_dim": 8}, 1e-5),
        ({"grid.train.batch_size": [16, 32], "train.view_bank": 2}, 1e-5),
        ({"grid.regularizer.reads": ["features", "projections"], "grid.train.lr": [0.01, 0.02]}, 1e-5),
    ],
)
def test_and_under_other_settings(settings, tolerance, lone_steps, monkeypatch, tmp_path):
    skip_no_step(monkeypatch)
    overrides = SHORT | {"grid.regularizer": ["none", STRONG_BIA]} | settings
    results = train(tmp_path, overrides, resources=inexact, loaders=1)
    assert not lone_steps
    assert_within_rounding(tmp_path, results, overrides, tolerance)


def test_a_diverging_run_changes_no_bit_of_its_stack(tmp_path):
    def beside(rate):
        overrides = SHORT | {"regularizer": "bia", "grid.train.lr": [0.01, rate]}
        healthy, other = train(tmp_path / str(rate), overrides, resources=inexact)
        return weights(tmp_path / str(rate), healthy), other.status

    (first, calm), (second, wild) = beside(0.02), beside(1e30)
    assert (calm, wild, identical(first, second)) == ("finished", "diverged", True)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.7, 0.99])
def test_a_stack_that_is_stopped_within_an_epoch_resumes_on_either_path(share, tmp_path):
    overrides = {"method": method("cms"), "train.epochs": 2, "grid.regularizer": ["none", "bia"]}
    with signalled_at(share):
        train(tmp_path, overrides, resources=inexact)
    assert_within_rounding(tmp_path, train(tmp_path, overrides, resources=exact if share < 0.9 else inexact), overrides)


def test_a_stack_is_cut_to_fit_its_memory(monkeypatch, tmp_path):
    sizes, together = [], epoch_steps.backward_together
    monkeypatch.setattr(stacked_step, "_BYTES_ELSEWHERE", 700_000)  # three of these runs
    monkeypatch.setattr(
        epoch_steps, "backward_together", lambda *given: sizes.append(len(given[0])) or together(*given)
    )
    train(tmp_path, SHORT | {"train.batch_size": 64, "grid.train.lr": [1, 2, 3, 4, 5]}, resources=inexact)
    assert sizes == [2, 3]


def test_runs_that_cannot_step_together_step_alone(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(stacked_step, "_penalties", lambda *_: 1 / 0)
    overrides = SHORT | {"method": method("cms"), "grid.train.lr": [0.01, 0.02]}
    results = train(tmp_path, overrides, resources=inexact)
    assert caplog.text.count("2 runs could not step together") == 1
    assert_within_rounding(tmp_path, results, overrides, tolerance=0)


def counted(folder, overrides, resources=inexact):
    operators = Operators()
    with during_the_steps(operators.counting):
        results = train(folder, SHORT | overrides, resources=resources)
    assert {result.status for result in results} == {"finished"}
    return operators


# DCCL's own batches are copied to the device at each step, and PromptCAL's graph is sparse.
@pytest.mark.parametrize("name", each([name for name in TRAINED if name not in ("dccl", "promptcal")], ["simgcd"]))
def test_no_step_of_any_method_and_regularizer_waits_for_the_device_or_needs_a_compiler(name, tmp_path):
    # The strong augmentation reads scalars too, but while it loads images, on the CPU.
    overrides = {"grid.regularizer": REGULARIZERS, "train.batch_size": 16, "train.augmentation": "crop"}
    operators = counted(tmp_path, TRAINED[name] | overrides)
    assert (operators.waits, operators.outer_products) == ({}, 0)


def test_nor_does_one_in_float16_from_the_bank(tmp_path):
    grid = {"regularizer": ["none", "bia", "corinfomax"]}
    assert not counted(tmp_path, {"train": {"precision": "fp16", "view_bank": 2}, "grid": grid}).waits


def test_the_exact_path_waits_only_for_eigenvalues(tmp_path):
    waits = counted(tmp_path, {"grid.regularizer": REGULARIZERS}, exact).waits
    assert waits == {"_linalg_eigh": 2 * STEPS}  # BIA and Iso-Ent


@pytest.mark.parametrize("name", each(["simgcd", "gcd", "cms"], quick=["simgcd"]))
def test_another_run_in_a_stack_launches_only_its_optimiser(name, tmp_path):
    def launches(runs, resources):
        overrides = {
            "method": method(name),
            "regularizer": "bia",
            "grid.train.lr": [0.001 * (1 + n) for n in range(runs)],
        }
        return counted(tmp_path / f"{resources.__name__}{runs}", overrides, resources).launches / STEPS

    assert (launches(6, inexact) - launches(2, inexact)) / 4 <= 2
    assert launches(2, exact) - launches(1, exact) > 200
