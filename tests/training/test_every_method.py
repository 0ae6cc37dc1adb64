"""What must hold for every registered method."""

from dataclasses import replace
from importlib import import_module
from inspect import getmembers, isclass
from pkgutil import iter_modules
from unittest.mock import patch

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from harness import methods
from harness.execution.resources import Resources
from harness.recipe.components import built_in
from harness.training.cohort_member import Member
from tests.tiny import RESNET, each, forms, identical, image_tree, interrupted_at, method, record_of, train, weights

METHODS, TRAINED = forms(), forms(trained=True)
QUICK = {"evaluate.restarts": 2, "regularizer": "bia"}


@pytest.fixture(scope="module", params=each(METHODS))
def alone(request, tmp_path_factory):
    """A method's overrides, and its result and weights when it trains by itself."""
    folder, overrides = tmp_path_factory.mktemp("alone"), QUICK | METHODS[request.param]
    result = train(folder, overrides)[-1]
    return overrides, result, weights(folder, result)


def assert_same(alone, folder, results):
    _, expected, expected_weights = alone
    (result,) = (result for result in results if result.run.key == expected.run.key)
    assert identical(weights(folder, result), expected_weights)
    assert without_time(result.curves) == without_time(expected.curves)


def without_time(curves):
    return {epoch: row | {"seconds": 0} for epoch, row in curves.items()}


def test_every_method_in_the_source_is_covered():
    """The cases come from the generated table, and so are checked against the classes themselves."""
    modules = [import_module(found.name) for found in iter_modules(methods.__path__, "harness.methods.")]
    classes = {one for module in modules for _, one in getmembers(module, isclass) if issubclass(one, methods.Method)}
    named = [one for one in classes if "name" in vars(one)]
    covered = {(form["method"]["name"], form.get("dataset.task", "gcd")) for form in METHODS.values()}
    assert {name for name, _ in covered} == {one.name for one in named}
    for_gcd = {one.name for one in named if "gcd" in one.tasks and not one.name.endswith("_pretrain")}
    assert {name for name, task in covered if task == "gcd"} == for_gcd


@pytest.mark.slow
def test_its_company_and_loader_processes_change_nothing(alone, tmp_path):
    is_supervised = alone[0].get("dataset.task") == "supervised"
    own = {"method": [alone[0]["method"], method("rapl_pretrain" if is_supervised else "simgcd")]}
    others = [
        own if is_supervised else {"method": [method("cms"), method("kmeans")]},
        own
        | {"train.batch_size": [24], "regularizer": ["corinfomax"], "dataset.label_noise": [0.3], "train.epochs": [2]},
    ]
    shared = {key: value for key, value in alone[0].items() if key not in ("method", "regularizer")}
    results = train(tmp_path, shared | {"grid": [*others, own | {"regularizer": ["bia"]}]}, loaders=2)
    assert_same(alone, tmp_path, results)


def test_it_resumes_identically(alone, tmp_path):
    """Stopped halfway through training, and again between saving its weights and scoring them."""
    overrides, expected, _ = alone
    if expected.run.epochs:
        with interrupted_at(0.5, cohort=2 if expected.run.start else 1):
            train(tmp_path, overrides)
        assert record_of(tmp_path, expected).checkpoint.exists()
    with patch.object(Member, "score", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        train(tmp_path, overrides)
    assert_same(alone, tmp_path, train(tmp_path, overrides))


class Scrambled(Resources):
    spared = ()

    def split(self, run):
        split = super().split(run)
        hidden = np.setdiff1d(np.flatnonzero(split.training.labels < 0), self.spared)
        order = np.arange(len(split.truth))
        order[hidden] = np.random.default_rng(0).permutation(hidden)
        test = split.test and replace(split.test, truth=np.random.default_rng(0).permutation(split.test.truth))
        return replace(split, truth=split.truth[order], file_order=split.file_order[order], test=test)


def test_scrambling_the_hidden_labels_changes_no_weight(alone, tmp_path):
    overrides, expected, expected_weights = alone
    with patch.object(Scrambled, "spared", expected_weights.get("queried", ())):
        result = train(tmp_path, overrides, resources=Scrambled)[-1]
    assert identical(weights(tmp_path, result), expected_weights)
    # On the tiny backbone these put all images in one class, which scores the same under any labels.
    has_collapsed = result.run.method.name in ("orca", "activegcd")
    assert has_collapsed or without_time(result.curves) != without_time(expected.curves)
    assert result.uses_hidden_labels == bool(result.run.label_budget)


@pytest.fixture(scope="module")
def learnable(tmp_path_factory):
    """Six classes that differ in red and green, under a random blue that dominates the frozen features."""
    root, random = tmp_path_factory.mktemp("learnable"), np.random.default_rng(0)
    for label, angle in enumerate(np.radians([0, 120, 240, 60, 180, 300])):
        (root / str(label)).mkdir()
        for index in range(32):
            colour = np.array([128 + 30 * np.cos(angle), 128 + 30 * np.sin(angle), random.uniform(40, 215)])
            pixels = (colour + random.normal(0, 8, (36, 36, 3))).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(root / str(label) / f"{index}.png")
    # Under timm's own small weights the class token hardly depends on the image.
    torch.manual_seed(0)
    model = timm.create_model("test_vit", img_size=32)
    for name, parameter in model.named_parameters():
        if parameter.ndim == 2:
            torch.nn.init.orthogonal_(parameter, 1.0 if "attn" in name else 0.3)
    torch.save(model.state_dict(), root / "model.pt")
    return {"dataset": {"name": "folder", "root": root, "max_per_class": None}, "backbone.weights": root / "model.pt"}


@pytest.mark.parametrize("name", each(METHODS))
def test_it_learns(name, learnable, tmp_path):
    """Training must beat the same run held still; a method that does not train, chance (about 26 here)."""
    overrides = {key: value for key, value in METHODS[name].items() if key not in RESNET} | learnable
    overrides |= {"evaluate.restarts": 3}
    if name not in TRAINED:
        assert train(tmp_path, overrides)[0].metrics["acc_all"] > 33
        return
    component = built_in("method")[overrides["method"]["name"]]
    # Colour tells the classes apart, so the views must leave it alone.
    overrides |= {"train": {"epochs": 10, "view_bank": 2, "augmentation": "crop"}, "backbone.trainable_blocks": 1}
    overrides |= {"grid.train.lr": [1e-12, 0.003 if component.name.startswith("rkd") else 0.03]}
    overrides |= {"method.hidden_dim": 256} if "hidden_dim" in component.settings else {}
    if component.name.endswith("_pretrain"):
        overrides |= {"dataset.task": "supervised"}
    if component.name == "rapl":  # its contrast tells single images apart, which here only the blue does
        overrides |= {"method.contrast_weight": 0.05}
    if component.declared.start:  # or the first stage would do the learning
        overrides |= {"method.start.train": {"epochs": 1, "lr": 1e-12}}
    still, trained = (result.metrics for result in train(tmp_path, overrides)[-2:])
    assert trained["final_loss"] < still["final_loss"]
    assert trained["acc_all"] > still["acc_all"] + 5  # another processor moves these by a few points


@pytest.mark.parametrize("name", each(TRAINED))
def test_every_regularizer_acts_on_it(name, tmp_path):
    overrides = TRAINED[name] | {"evaluate.restarts": 1, "train.epochs": 1}
    overrides |= {"grid.regularizer": ["none", *built_in("regularizer")]}
    overrides |= {"regularizer.rows": "all"} if name.endswith(("_pretrain", "maskcov")) else {}
    baseline, *others = (
        one for one in train(tmp_path, overrides) if one.run.method.name == overrides["method"]["name"]
    )
    assert len(others) == len(built_in("regularizer"))
    for result in others:
        assert f"loss/{result.run.regularizer_name}" in result.curves[1]
        assert not identical(weights(tmp_path, result), weights(tmp_path, baseline))


@pytest.mark.parametrize(
    "name", each([name for name in METHODS if "selection" in built_in("method")[name.split()[0]].settings], ["debgcd"])
)
def test_its_authors_rule_keeps_the_best_epoch_and_marks_the_result(name, tmp_path):
    for part in ("train", "test"):
        image_tree(tmp_path / "images" / part, 4, 12, seed=len(part))
    overrides = {"dataset": {"name": "folder", "root": tmp_path / "images"}, "train.batch_size": 8}
    result = train(tmp_path, overrides | METHODS[name] | {"method.selection": "authors", "evaluate.restarts": 1})[-1]
    scores = {epoch: row["selection_score"] for epoch, row in result.curves.items() if "selection_score" in row}
    assert (result.metrics["selected_epoch"], result.uses_hidden_labels) == (max(scores, key=scores.get), True)
