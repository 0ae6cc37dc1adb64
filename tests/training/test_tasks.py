"""Novel class discovery and supervised training, from the split to the scores."""

import numpy as np
import pytest
import torch

import harness
from harness import InputError
from harness.data.validation_split import with_stand_ins
from harness.execution.resources import Resources
from harness.methods import Request
from harness.metrics.accuracy import matched_accuracy, standard_accuracy
from harness.planning.cohorts import form_cohorts
from harness.recipe import load_recipe
from harness.recipe.schema import EvaluateSettings, HoldOut
from harness.runtime.devices import Machine
from harness.training.trainer import Trainer
from tests.tiny import RESNET, TINY, each, identical, image_tree, method, record_of, train, weights

NCD = {"dataset.task": "ncd", "train.epochs": 1}


def split_of(overrides):
    return Resources(Machine.choose("cpu")).split(load_recipe(TINY, overrides).runs[0])


def on_folder(root):
    return NCD | {"dataset": {"name": "folder", "root": root}, "train.batch_size": 8}


def test_a_folder_is_scored_on_its_own_test_split_or_else_on_a_share_that_is_never_trained_on(tmp_path):
    image_tree(tmp_path / "train", per_class=10), image_tree(tmp_path / "test", per_class=3, seed=1)
    own = split_of(on_folder(tmp_path))
    assert (len(own.truth), len(own.test.truth), own.test.description) == (40, 12, "test split")
    for overrides, held in (
        (on_folder(tmp_path / "train"), 2),
        (on_folder(tmp_path) | {"dataset.test_fraction": 0.5}, 5),
    ):
        split = split_of(overrides)
        assert np.bincount(split.test.truth).tolist() == [held] * 4
        assert split.test.description == f"held-out {10 * held}% of the images"
        assert (
            len({*split.test.images.digests(), *split.training.images.digests()}) == len(split.truth) + 4 * held == 40
        )


def test_another_test_split_is_another_record(tmp_path):
    image_tree(tmp_path / "data/train"), image_tree(tmp_path / "data/test", seed=1)
    overrides = on_folder(tmp_path / "data") | {"method": "kmeans"}
    (first,) = train(tmp_path, overrides)
    (tmp_path / "data/test/class0/0.png").unlink()
    (second,) = train(tmp_path, overrides)
    assert (first.data["test_images"], second.data["test_images"]) == (32, 31)


@torch.no_grad()
def five_groups(model, images, columns):
    """A classifier chooses among these columns of its logits, and any other method clusters these images alone."""
    trained, features = model.trained, model(model.prepare(images))
    if (logits := trained.logits(features)) is not None:
        return logits[:, columns].argmax(1).numpy()
    request = Request(5, trained.task.labels, known_classes=5, options=EvaluateSettings(restarts=2))
    return trained.build_clusterer().group(trained.embed(features), request).numpy()


@pytest.mark.parametrize("name", each(["kmeans", "agglomerative", "gcd", "cms", "selex", "simgcd", "sptnet"]))
def test_the_gcd_methods_run_under_ncd(name, tmp_path):
    overrides = NCD | {"method": method(name), "evaluate.restarts": 2}
    # After one epoch on the random transformer, a classifier gives every image one class.
    overrides |= RESNET | {"train.epochs": 3} if name == "simgcd" else {}
    result, split = train(tmp_path, overrides)[-1], split_of(overrides)
    assert result.protocol.startswith("NCD, task-agnostic, held-out 20% of the images, ")
    assert result.metrics["acc_all"] == pytest.approx((result.metrics["acc_old"] + result.metrics["acc_new"]) / 2)
    model = harness.load(result.run_id, store=tmp_path).model
    for score, images, truth, chosen, columns in (
        ("new_task_aware", split.training.images, split.truth, split.training.labels < 0, slice(5, 10)),
        ("old_alone", split.test.images, split.test.truth, split.test.truth < 5, slice(0, 5)),
        ("new_alone", split.test.images, split.test.truth, split.test.truth >= 5, slice(5, 10)),
    ):
        found = five_groups(model, [*map(images.open, np.flatnonzero(chosen))], columns)
        assert result.metrics[f"acc_{score}"] == pytest.approx(100 * matched_accuracy(truth[chosen], found)), score


@pytest.mark.slow
@pytest.mark.parametrize("task", ["ncd", "supervised"])
def test_the_scores_are_those_of_the_saved_model(task, tmp_path):
    overrides = RESNET | {"dataset.task": task, "method": method("uno" if task == "ncd" else "rapl")}
    result, split = train(tmp_path, overrides)[-1], split_of(overrides)
    run = harness.load(result.run_id, store=tmp_path)
    with torch.no_grad():
        features = run.model(run.model.prepare([*map(split.test.images.open, range(len(split.test.truth)))]))
        found = run.model.trained.logits(features).argmax(1).numpy()
    if task == "supervised":
        assert result.run.start is None
        assert result.metrics["acc_all"] == pytest.approx(100 * (found == split.test.truth).mean())
        assert result.metrics["acc_all_matched"] == pytest.approx(100 * matched_accuracy(split.test.truth, found))
        return
    assert result.metrics["acc_new"] == pytest.approx(100 * standard_accuracy(split.test.truth, found, 5).new)
    new = ~run.images.labelled.to_numpy()
    aware = matched_accuracy(run.images["class"][new].astype(int).to_numpy(), run.predictions[new])
    assert result.metrics["acc_new_task_aware"] == pytest.approx(100 * aware)
    assert "acc_all_mean_of_heads" in result.metrics


def test_runs_that_differ_only_in_discovery_share_a_pre_training_and_a_cohort():
    variants = [{"name": "rapl", "contrast": "vcl"}, {"name": "rapl", "reg_weight": 0}, "rapl"]
    grid = {"method": [*variants, "uno", "iic", "comex", "rkd", "rankstats"], "regularizer": ["none", "bia"]}
    cohorts = form_cohorts(load_recipe({"dataset": "soyageing_r1", "grid": grid}).runs)
    first, second = ([run.method.name for run in cohort.runs] for cohort in cohorts)
    assert first == ["rapl_pretrain", "rapl_pretrain", "uno_pretrain", "rkd_pretrain", "rankstats_pretrain"]
    assert len(second) == 16


def test_what_is_written_for_one_phase_or_one_method_stays_with_it():
    def warmups(overrides):
        recipe = {"dataset": "soygene", "method": {"name": "uno", "lr_warmup_epochs": 5}}
        return [run.settings["method.lr_warmup_epochs"] for run in load_recipe(recipe, overrides).runs]

    assert warmups([]) == [5, 5]
    assert warmups(["method.start.method.lr_warmup_epochs=0"]) == [0, 5]
    assert warmups(["method=iic"]) == [10, 10]


def test_each_phase_draws_each_of_its_images_once_and_only_rapl_keeps_a_short_batch(tmp_path, monkeypatch):
    drawn, step = {}, Trainer.step

    def noting(self, batch):
        drawn.setdefault(self.run.method.name, []).extend(batch.labels.tolist())
        return step(self, batch)

    monkeypatch.setattr(Trainer, "step", noting)
    train(tmp_path, NCD | {"grid.method": [method("rapl"), method("uno")]})
    assert {name: len(labels) for name, labels in drawn.items()} == {
        "rapl_pretrain": 60,
        "uno_pretrain": 32,
        "rapl": 120,
        "uno": 96,
    }
    assert sorted(drawn["rapl"]) == [-1] * 60 + sorted(drawn["rapl_pretrain"])


def test_rapl_freezes_the_old_proxies_and_rkd_its_teacher(tmp_path):
    results = train(tmp_path, NCD | RESNET | {"grid.method": [method("rapl"), method("rkd")]})
    pretrained, rapl, taught, rkd = (weights(tmp_path, result) for result in results)
    assert [name for name in pretrained if torch.equal(pretrained[name], rapl[name])] == ["old_proxies"]
    assert rapl["new_proxies"].any()
    tail = {name.removeprefix("tail."): value for name, value in taught.items() if name.startswith("tail.")}
    assert identical(tail, {name: rkd[f"teacher.0.{name}"] for name in tail})
    assert not identical(tail, {name: rkd[f"tail.{name}"] for name in tail})


@pytest.mark.parametrize(
    ("blocks", "trained", "statistics_move"), [(0, (), False), (1, ("layer4",), True), ("all", ("",), True)]
)
def test_a_convolutional_network_trains_its_last_stages_and_has_its_own_statistics(
    blocks, trained, statistics_move, tmp_path
):
    overrides = RESNET | {"backbone.trainable_blocks": blocks, "train.epochs": 1, "grid.method": ["kmeans", "simgcd"]}
    before, after = (weights(tmp_path, result) for result in train(tmp_path, overrides))
    for name, value in before.items():
        is_statistic = "running_" in name or "num_batches" in name
        moves = statistics_move if is_statistic else name.removeprefix("tail.network.").startswith(trained)
        assert torch.equal(value, after[name]) != moves, name


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"method": "iic"}, r"(?s)iic has no form for the task 'gcd'.*dataset.task: ncd"),
        ({"dataset.task": "supervised"}, "simgcd has no form for the task 'supervised'"),
        (NCD | {"evaluate.k": "both"}, "evaluate.k: the task 'ncd' gives the number of classes"),
        (NCD | {"dataset.known_classes": 10}, "needs some of each kind"),
        (NCD | {"dataset.max_per_class": 1}, "no class has an image to spare"),
        (NCD | {"method": "uno", "train.batch_size": 64}, "only 60 labelled images to pre-train on"),
        ({"method": "rapl", "backbone.image_size": 160}, "a channel for each of 10 × 10 regions"),
        (RESNET | {"method": "sptnet"}, "Use a vision transformer"),
        (RESNET | {"backbone.features": "cls_patch"}, "has no tokens"),
        (RESNET | {"backbone.trainable_blocks": 6}, "has 5 blocks"),
    ],
)
def test_what_cannot_work_is_refused_before_training(overrides, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path, overrides)


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ({"method": "rapl"}, "never decays"),
        ({"method": method("rapl"), "backbone.name": "test_resnet"}, "region alignment does nothing"),
        ({"method": method("uno", start_regularizer="same"), "regularizer": "bia"}, "Set regularizer.rows: all"),
    ],
)
def test_a_setting_that_would_do_nothing_is_warned_of(overrides, warning, caplog, tmp_path):
    assert record_of(tmp_path, train(tmp_path, NCD | overrides)[-1])
    assert warning in caplog.text


@pytest.mark.parametrize(("task", "known"), [("ncd", 3), ("supervised", 10)])
def test_a_trial_is_tested_on_labelled_images_that_it_never_trains_on(task, known):
    whole = split_of({"dataset.task": task, "method": "rapl"})
    trial = with_stand_ins(whole, HoldOut(0.25, 0.25, 0.0, 0), task)
    visible = dict(zip(whole.training.images.digests(), whole.training.labels, strict=True))
    tested, kept = trial.test.images.digests(), trial.training.images.digests()
    assert sorted(tested + kept) == sorted(visible)
    assert [trial.class_names[label] for label in trial.test.truth] == [
        whole.class_names[visible[one]] for one in tested
    ]
    assert min(visible[one] for one in tested) >= 0
    assert trial.training.known_classes == known
    assert (trial.truth[trial.training.labels < 0][:, None] != np.arange(known)).all()
