"""Unknown K, scoring again, and the authors' selection rules."""

import pytest

from harness import InputError
from harness.store.history import History
from tests.tiny import identical, image_tree, interrupted_at, method, record_of, train, weights

ESTIMATED = {"evaluate": {"k": "both", "k_max": 12, "restarts": 2}, "dataset.max_per_class": 8, "train.epochs": 1}


def test_every_method_scores_with_an_estimated_k_that_no_hidden_label_chose(tmp_path):
    names = ["simgcd", "gcd", "cms", "selex", "sptnet", "kmeans", "agglomerative"]
    for result in train(tmp_path, ESTIMATED | {"grid": {"method": list(map(method, names))}}):
        metrics = result.metrics
        assert 5 <= metrics["k_estimated"] <= 80
        assert metrics["k_error"] == pytest.approx(10 * abs(metrics["k_estimated"] - 10))
        assert 10 <= metrics["acc_all_estimated_k"] <= 100
        assert not result.uses_hidden_labels
        assert ("after training with the true K" in result.protocol) == ("method.k" in result.run.settings)


def test_a_new_way_of_scoring_trains_nothing(tmp_path):
    (first,) = train(tmp_path, {"method": method("gcd"), "evaluate.restarts": 1})
    saved = record_of(tmp_path, first).weights.stat().st_mtime_ns
    (second,) = train(tmp_path, {"method": method("gcd"), "evaluate": {"restarts": 1, "k": "both", "k_max": 12}})
    assert second.metrics.items() > first.metrics.items()
    assert record_of(tmp_path, second).weights.stat().st_mtime_ns == saved
    history = History.of(record_of(tmp_path, second))
    assert (len(history.all("epoch")), len(history.all("scored"))) == (3, 2)


def test_k_is_given_or_estimated_from_the_frozen_features_before_training(tmp_path):
    grid = [{"method": [{"name": "simgcd", "k": 7}, {"name": "sptnet", "k": "estimated", "k_max": 12}, "kmeans"]}]
    given, estimated, continued, frozen = train(tmp_path, ESTIMATED | {"grid": grid})
    assert len(weights(tmp_path, given)["prototypes.weight"]) == 7
    assert "given K" in given.protocol
    for result in (estimated, continued):
        assert len(weights(tmp_path, result)["prototypes.weight"]) == frozen.metrics["k_estimated"]
        assert result.metrics["k_estimated"] == frozen.metrics["k_estimated"]
        assert result.metrics["acc_all_estimated_k"] == result.metrics["acc_all"]


def test_sptnet_continues_its_simgcd_run_and_reports_where_it_started(tmp_path):
    start, still = train(tmp_path, {"method": "sptnet"})  # four steps an epoch never reach a model step
    before, after = weights(tmp_path, start), weights(tmp_path, still)
    assert identical(before, {name: after[name] for name in before})
    assert still.metrics["acc_all_start"] == start.metrics["acc_all"]


def test_the_regularizer_can_be_kept_to_one_kind_of_sptnet_step(tmp_path):
    grid = {"regularizer": ["none", "bia"], "method.regularize_in": ["model", "prompt"]}
    _, baseline, in_model, in_prompt = train(tmp_path, {"method": "sptnet", "train.epochs": 1, "grid": grid})
    assert identical(weights(tmp_path, in_model), weights(tmp_path, baseline))
    assert not identical(weights(tmp_path, in_prompt), weights(tmp_path, baseline))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gcd", "cms", "selex", "sptnet"])
def test_the_authors_rule_keeps_the_earliest_best_epoch_and_marks_the_result(name, tmp_path):
    image_tree(tmp_path / "images" / "train"), image_tree(tmp_path / "images" / "test", seed=1)
    overrides = ESTIMATED | {"dataset": {"name": "folder", "root": tmp_path / "images"}, "train.batch_size": 8}
    overrides |= {"method": method(name), "train.epochs": 3, "train.lr_floor_ratio": 1}
    if name == "sptnet":
        overrides["method.start.train.epochs"] = 1
    with interrupted_at(0.5, cohort=2 if name == "sptnet" else 1):
        train(tmp_path, overrides | {"method.selection": "authors"})
    result = train(tmp_path, overrides | {"method.selection": "authors"})[-1]
    scores = [row["selection_score"] for row in result.curves.values()]
    assert result.metrics["selected_epoch"] == 1 + scores.index(max(scores))
    assert result.uses_hidden_labels
    assert "epoch chosen by" in result.protocol
    assert ("from the test split" in result.protocol) == (name == "cms")
    stopped_there = train(tmp_path, overrides | {"train.epochs": result.metrics["selected_epoch"]})[-1]
    assert identical(weights(tmp_path, result), weights(tmp_path, stopped_there))


def test_a_rule_that_needs_a_test_split_is_refused_without_one(tmp_path):
    with pytest.raises(InputError, match="reads a test split"):
        train(tmp_path, {"method": method("gcd", selection="authors")})


def test_selex_with_the_published_pseudo_labels_is_marked(tmp_path):
    grid = {"method.pseudo_labels": ["aligned", "published"]}
    aligned, published = train(tmp_path, {"method": method("selex"), "train.epochs": 1, "grid": grid})
    assert (aligned.uses_hidden_labels, published.uses_hidden_labels) == (False, True)
    assert not identical(weights(tmp_path, aligned), weights(tmp_path, published))


def test_a_first_stage_that_has_lost_its_weights_is_trained_again(tmp_path):
    (start,) = train(tmp_path, {"train.epochs": 1})
    record_of(tmp_path, start).weights.write_bytes(b"damaged")
    assert [result.status for result in train(tmp_path, {"method": "sptnet", "train.epochs": 1})] == ["finished"] * 2


def test_a_search_for_k_below_the_known_classes_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match="fewer than the 5 known classes"):
        train(tmp_path, {"evaluate": {"k": "both", "k_max": 3}})
