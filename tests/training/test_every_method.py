"""What must hold for every registered method."""

from dataclasses import replace

import numpy as np
import pytest

from harness.execution.resources import Resources
from harness.recipe.components import built_in
from tests.tiny import identical, interrupted_at, method, record_of, train, weights

METHODS = built_in("method")
TRAINED = [name for name, component in METHODS.items() if component.facts["trains"]]
QUICK = {"evaluate.restarts": 2, "regularizer": "bia"}


@pytest.fixture(scope="module", params=METHODS)
def alone(request, tmp_path_factory):
    """A method's overrides, and its result and weights when it trains by itself."""
    folder, overrides = tmp_path_factory.mktemp("alone"), QUICK | {"method": method(request.param)}
    result = train(folder, overrides)[-1]
    return overrides, result, weights(folder, result)


def assert_same(alone, folder, results):
    _, expected, expected_weights = alone
    (result,) = (result for result in results if result.run.key == expected.run.key)
    assert identical(weights(folder, result), expected_weights)
    assert without_time(result.curves) == without_time(expected.curves)


def without_time(curves):
    return {epoch: row | {"seconds": 0} for epoch, row in curves.items()}


def test_its_company_and_loader_processes_change_nothing(alone, tmp_path):
    own = {"method": [alone[0]["method"]]}
    others = [
        {"method": [method("cms"), method("kmeans")]},
        own
        | {"train.batch_size": [24], "regularizer": ["corinfomax"], "dataset.label_noise": [0.3], "train.epochs": [2]},
    ]
    results = train(tmp_path, {"evaluate.restarts": 2, "grid": [*others, own | {"regularizer": ["bia"]}]}, loaders=2)
    assert_same(alone, tmp_path, results)


def test_it_resumes_identically(alone, tmp_path):
    overrides, expected, _ = alone
    with interrupted_at(0.5, cohort=2 if expected.run.start else 1):
        train(tmp_path, overrides)
    assert record_of(tmp_path, expected).checkpoint.exists() == (expected.run.epochs > 0)
    assert_same(alone, tmp_path, train(tmp_path, overrides))


class Scrambled(Resources):
    def split(self, run):
        split = super().split(run)
        hidden = np.flatnonzero(split.training.labels < 0)
        order = np.arange(len(split.truth))
        order[hidden] = np.random.default_rng(0).permutation(hidden)
        return replace(split, truth=split.truth[order], file_order=split.file_order[order])


def test_scrambling_the_hidden_labels_changes_no_weight(alone, tmp_path):
    overrides, expected, expected_weights = alone
    result = train(tmp_path, overrides, resources=Scrambled)[-1]
    assert identical(weights(tmp_path, result), expected_weights)
    assert result.metrics["acc_all"] != expected.metrics["acc_all"]
    assert not result.uses_hidden_labels


@pytest.mark.parametrize("name", METHODS)
def test_it_learns(name, tmp_path):
    """Far above chance, which scores about 22 here; and training beats the same run held still."""
    overrides = {"method": method(name), "evaluate.restarts": 3, "dataset.max_per_class": 25, "train.epochs": 12}
    if name in TRAINED:
        overrides |= {"train.view_bank": 4, "method.hidden_dim": 256, "grid": {"train.lr": [1e-12, 0.03]}}
    results = [result for result in train(tmp_path, overrides) if result.run.method.name == name]
    print(name, [(r.metrics["acc_all"], r.metrics["acc_old"], r.metrics.get("final_loss")) for r in results])
    assert results[-1].metrics["acc_all"] > 35
    if name in TRAINED:
        still, trained = (result.metrics for result in results)
        assert trained["final_loss"] < still["final_loss"]
        assert trained["acc_all"] > still["acc_all"]


@pytest.mark.parametrize("name", TRAINED)
def test_every_regularizer_acts_on_it(name, tmp_path):
    grid = {"regularizer": ["none", *built_in("regularizer")]}
    results = train(tmp_path, {"method": method(name), "evaluate.restarts": 1, "train.epochs": 1, "grid": grid})
    baseline, *others = (result for result in results if result.run.method.name == name)
    assert len(others) == len(built_in("regularizer"))
    for result in others:
        assert f"loss/{result.run.regularizer_name}" in result.curves[1]
        assert not identical(weights(tmp_path, result), weights(tmp_path, baseline))
