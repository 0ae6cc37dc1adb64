"""Settings at their boundaries either work, or say that they do nothing."""

import warnings

import pytest
import torch

from harness.clustering import kmeans
from tests.tiny import each, forms, identical, method, train, weights

SHORT = {"train.epochs": 1, "train.batch_size": 8, "dataset.max_per_class": 4, "evaluate.restarts": 1}
ON_PROJECTIONS = {"name": "bia", "reads": "projections", "weight": 0.5}
TRAINED = forms(trained=True)
WITHOUT_PROJECTIONS = ("rankstats", "rankstats_pretrain", "uno_pretrain", "rkd_pretrain", "orca", "maskcov")
PLUGINS = """
import torch
from torch import nn
from harness.methods.gcd import GCD
from harness.methods import Step

class Detached(nn.Module):
    def forward(self, features, context):
        return features.detach().square().mean()

class OwnParameterOnly(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, features, context):
        return self.scale * features.detach().square().mean()

class AlwaysZero(nn.Module):
    def forward(self, features, context):
        return torch.zeros(())

class Late(nn.Module):
    def forward(self, features, context):
        return context.logits.square().mean() if context.epoch and context.step % 2 else torch.zeros(())

class Plain(GCD):
    def step(self, batch):
        step = super().step(batch)
        return Step(step.loss, step.terms, step.features)
"""


@pytest.fixture
def plugins(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGINS)
    return tmp_path / "mine.py"


def test_a_term_that_gives_no_gradient_is_named_once_and_a_detached_one_fails_its_run(plugins, caplog, tmp_path):
    names = ["Detached", "OwnParameterOnly", "AlwaysZero", "Late"]
    watching = {"name": f"{plugins}:Detached", "weight": 0}
    grid = ["bia", watching, *(f"{plugins}:{name}" for name in names)]
    overrides = SHORT | {"train.epochs": 2, "grid.regularizer": grid}

    def named():
        return [name for line in caplog.messages if "so far" in line for name in ["bia", *names] if name in line]

    train(tmp_path / "one epoch", overrides, pause_at=1)
    assert named() == ["Detached", "OwnParameterOnly"]
    caplog.clear()
    results = train(tmp_path, overrides)
    assert named() == ["Detached", "OwnParameterOnly", "AlwaysZero"]
    assert [result.status for result in results] == ["finished"] * 2 + ["failed"] + ["finished"] * 3
    assert "Detached has given the model no gradient" in results[2].message


def test_on_a_frozen_backbone_no_term_is_blamed_and_one_on_the_projections_acts(caplog, tmp_path):
    overrides = SHORT | {"backbone.trainable_blocks": 0, "grid.regularizer": ["none", "bia", ON_PROJECTIONS]}
    baseline, on_features, on_projections = (weights(tmp_path, one) for one in train(tmp_path, overrides))
    assert (identical(baseline, on_features), identical(baseline, on_projections)) == (True, False)
    assert "no gradient" not in caplog.text


def assert_failed_for_want_of_projections(result):
    assert (result.status, result.curves) == ("failed", {})
    assert "is set to read projections, and the method gives none" in result.message


@pytest.mark.parametrize("name", each(TRAINED))
def test_a_regularizer_reads_each_methods_projections_or_the_run_fails_at_once(name, tmp_path):
    overrides = TRAINED[name] | SHORT | {"regularizer": ON_PROJECTIONS | {"rows": "all"}}
    result = train(tmp_path, overrides)[-1]
    if result.run.method.name in WITHOUT_PROJECTIONS:
        assert_failed_for_want_of_projections(result)
    else:
        assert result.curves[1]["loss/bia"]


def test_a_plugin_without_projections_fails_at_once(plugins, tmp_path):
    overrides = {"method": {"name": f"{plugins}:Plain", "output_dim": 8}, "regularizer": ON_PROJECTIONS}
    assert_failed_for_want_of_projections(*train(tmp_path, SHORT | overrides))


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ({"regularizer": {"name": "bia", "warmup_epochs": 1}}, "so in 1 it stays 0, as in the baseline"),
        ({"regularizer": {"name": "bia", "warmup_epochs": 4}, "train.epochs": 2}, "reaches only 25% of its value"),
        ({"regularizer": {"name": "bia", "warmup_epochs": 1}, "train.epochs": 2, "dataset.label_noise": 0.1}, None),
        ({"dataset.label_noise": 0.04}, "label_noise 0.04 changes none of the 10 labels"),
    ],
)
def test_a_setting_that_falls_short_is_warned_of(overrides, warning, caplog, tmp_path):
    train(tmp_path, SHORT | overrides)
    found = [record.message for record in caplog.records if record.name.endswith("preflight")]
    assert [warning in line for line in found] == [True] if warning else not found


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "overrides",
    [
        {"method": method("uno"), "dataset.known_classes": 10},
        {"method": method("rapl"), "dataset.max_per_class": 1, "train.batch_size": 2},
    ],
    ids=["UNO with all classes known", "RAPL with one image a class"],
)
def test_a_method_finishes_at_the_datas_boundary(overrides, tmp_path):
    assert [(result.status, result.message) for result in train(tmp_path, SHORT | overrides)] == [("finished", "")] * 2


def test_repeated_features_get_one_plain_warning(caplog):
    kmeans._warn_once_of_repeated_rows.cache_clear()
    kmeans.kmeans(torch.eye(4), 4)
    assert not caplog.messages
    with warnings.catch_warnings(action="error"):
        for k in (2, 3):
            kmeans.kmeans(torch.ones(6, 4), k)
    assert ["many images have the same feature" in line for line in caplog.messages] == [True]
