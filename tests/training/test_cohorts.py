"""Pairing, isolation, caches and checkpoints."""

import random
import shutil

import numpy as np
import pytest
import torch

from harness import InputError
from harness.backbones.parts import Trunk
from harness.store.history import History
from tests.tiny import identical, image_tree, interrupted_at, method, record_of, train, weights


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    (result,) = train(folder)
    return result, weights(folder, result)


@pytest.fixture
def trunk_calls(monkeypatch, tmp_path):
    """Counts the chunks that go through the trunk, with an empty cache."""
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "cache"))
    calls, through_trunk = [], Trunk.__call__
    monkeypatch.setattr(Trunk, "__call__", lambda *arguments: calls.append(1) or through_trunk(*arguments))
    return calls


def test_a_twin_with_no_weight_is_its_baseline_and_another_seed_is_not(reference, tmp_path):
    twin, other_seed = train(tmp_path, {"regularizer": {"name": "bia", "weight": 0}, "seeds": [0, 1]})
    assert identical(weights(tmp_path, twin), reference[1])
    assert not identical(weights(tmp_path, other_seed), reference[1])


def test_the_regularizer_adds_its_weighted_terms_after_its_warm_up(tmp_path):
    terms = [{"name": "bia", "weight": 0.1, "warmup_epochs": 2}, {"name": "iso_ent", "weight": 0.2}]
    (result,) = train(tmp_path, {"regularizer": {"terms": terms}})
    for ramp, row in zip((0, 0.5, 1), result.curves.values(), strict=True):
        own = 0.65 * (row["loss/info_nce"] + row["loss/distill"] + row["loss/mean_entropy"])
        own += 0.35 * (row["loss/sup_con"] + row["loss/sup_ce"])
        assert row["loss"] == pytest.approx(own + 0.1 * ramp * row["loss/bia"] + 0.2 * row["loss/iso_ent"], rel=1e-5)


def test_a_diverging_run_leaves_without_harming_its_cohort(reference, tmp_path):
    grid = [{"train.lr": [1e30], "method": [method("simgcd"), method("cms")], "regularizer": ["bia"]}, {}]
    *diverged, healthy = train(tmp_path, {"grid": grid})
    assert [(result.status, result.metrics) for result in diverged] == [("diverged", {})] * 2
    assert identical(weights(tmp_path, healthy), reference[1])
    train(tmp_path, {"grid": grid})
    assert len(History.of(record_of(tmp_path, diverged[0])).all("started")) == 1


def test_a_run_whose_first_stage_diverged_says_so(tmp_path):
    _, second = train(tmp_path, {"method": method("sptnet"), "method.start.train.lr": 1e30})
    assert second.status == "failed"
    assert "simgcd none seed 0 is diverged" in second.message


@pytest.mark.slow
@pytest.mark.parametrize(("names", "passes"), [(["gcd", "simgcd", "cms"], 2), (["selex"], 1)])
def test_a_cohort_goes_through_the_trunk_once(names, passes, trunk_calls, tmp_path):
    grid = {"method": list(map(method, names)), "regularizer": ["none", "bia"], "train.batch_size": [16, 32]}
    train(tmp_path, {"grid": grid, "train.epochs": 2, "evaluate": {"every": 1, "restarts": 1}})
    assert len(trunk_calls) == 3 * (1 + 2 * (2 + passes))  # chunks × (cached evaluation + epochs × views)


def test_the_view_bank_serves_every_seed_and_later_launch(trunk_calls, tmp_path):
    first = train(tmp_path / "first", {"train.view_bank": 3, "seeds": [0, 1]})
    assert len(trunk_calls) == 3 * (3 + 1)
    (again,) = train(tmp_path / "again", {"train.view_bank": 3, "seeds": [1]})
    assert len(trunk_calls) == 3 * (3 + 1)
    assert identical(weights(tmp_path / "first", first[1]), weights(tmp_path / "again", again))


def test_over_budget_evaluation_recomputes_and_a_bank_is_refused(reference, trunk_calls, tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_CACHE_GB", "0")
    (result,) = train(tmp_path)
    assert (result.eigenvalues, result.metrics["acc_all"]) == (
        reference[0].eigenvalues,
        reference[0].metrics["acc_all"],
    )
    assert not list((tmp_path / "cache" / "tokens").iterdir())
    with pytest.raises(InputError, match=r"the bank needs 0\.403 MB"):
        train(tmp_path, {"train.view_bank": 4})


def test_evaluating_along_the_way_changes_no_weight(reference, tmp_path):
    (result,) = train(tmp_path, {"evaluate.every": 2})
    assert identical(weights(tmp_path, result), reference[1])
    assert ["acc_all" in row and "eigenvalue_10" in row for row in result.curves.values()] == [False, True, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"regularizer": "corinfomax", "regularizer.forgetting": 0.9}, {"train.precision": "fp16"}]
)
def test_a_resumed_run_takes_in_a_new_one_and_both_end_as_if_alone(settings, tmp_path):
    grid = settings | {"grid": {"train.lr": [0.01, 0.02]}, "dataset.max_per_class": 7}
    whole = train(tmp_path / "whole", grid)
    with interrupted_at(0.7):
        train(tmp_path, grid | {"train.lr": 0.01})
    for resumed, unbroken in zip(train(tmp_path, grid), whole, strict=True):
        assert identical(weights(tmp_path, resumed), weights(tmp_path / "whole", unbroken))


@pytest.mark.parametrize("damage", ["checkpoint", "journal"])
def test_a_file_cut_short_loses_and_repeats_nothing(damage, reference, tmp_path):
    with interrupted_at(0.5):
        train(tmp_path)
    (path,) = record_of(tmp_path, reference[0]).folder.glob(f"{damage}.*")
    path.write_bytes(path.read_bytes()[:-50])
    (result,) = train(tmp_path)
    assert identical(weights(tmp_path, result), reference[1])
    assert [entry["step"] for entry in History.of(record_of(tmp_path, result)).all("epoch")] == [1, 2, 3]


def test_bf16_trains_near_float32(reference, tmp_path):
    (result,) = train(tmp_path, {"train.precision": "bf16"})
    assert 0 < abs(result.metrics["final_loss"] - reference[0].metrics["final_loss"]) < 0.1


def test_the_callers_random_state_is_left_as_it_was(tmp_path):
    def draws(between):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        between()
        return random.random(), np.random.random(), torch.rand(1).item()

    assert draws(lambda: train(tmp_path)) == draws(lambda: None)


def test_moving_unlabelled_files_between_class_folders_changes_no_weight(tmp_path):
    root = image_tree(tmp_path / "images")
    overrides = {"dataset": {"name": "folder", "root": root}, "train.batch_size": 8}
    (before,) = train(tmp_path, overrides)
    expected = weights(tmp_path, before)
    for index in range(4):
        (root / f"class2/{index}.png").rename(root / f"class3/moved{index}.png")
    (after,) = train(tmp_path, overrides)
    assert after.run_id != before.run_id
    assert identical(weights(tmp_path, after), expected)


def test_a_run_is_reused_for_moved_data_and_never_for_other_data(tmp_path):
    def run_id(root):
        return train(tmp_path, {"dataset": {"name": "folder", "root": root}, "train.batch_size": 8})[0].run_id

    first = run_id(image_tree(tmp_path / "first"))
    assert run_id(shutil.copytree(tmp_path / "first", tmp_path / "moved")) == first
    other = run_id(image_tree(tmp_path / "other", seed=1))
    grid = {
        "dataset": "folder",
        "train.batch_size": 8,
        "grid": {"dataset.root": [tmp_path / "first", tmp_path / "other"]},
    }
    assert [result.run_id for result in train(tmp_path, grid)] == [first, other]
    assert first != other


def test_a_profiled_run_is_measured_and_ends_as_usual(tmp_path):
    plain, profiled = train(tmp_path, {"regularizer": "bia", "grid": {"train.profile": [False, True]}})
    assert identical(weights(tmp_path, plain), weights(tmp_path, profiled))
    assert 0 < profiled.metrics["regularizer_share"] < 100
    assert 0 < profiled.metrics["epoch_seconds"] < profiled.metrics["seconds"]
    assert "epoch_seconds" not in plain.metrics


def test_settings_that_do_not_fit_the_data_or_model_are_refused_together(tmp_path):
    with pytest.raises(InputError) as caught:
        train(tmp_path / "store", {"train.batch_size": 500, "method.k": 3, "backbone.trainable_blocks": 7})
    assert [problem.key for problem in caught.value.problems] == [
        "train.batch_size",
        "method.k",
        "backbone.trainable_blocks",
    ]
    assert not (tmp_path / "store").exists()
