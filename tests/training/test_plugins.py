"""A user's own regularizer."""

import pytest
import torch

from harness import InputError
from harness.recipe import load_recipe
from harness.store.results import read_results
from harness.store.store import Store
from tests.tiny import TINY, identical, interrupted_at, train, weights

SOURCE = """\
import random
from dataclasses import replace

import torch
from torch import nn

from harness.regularizers import BIA


class Probe(nn.Module):
    def __init__(self, feature_dim, num_classes, noise=0.1, activation=torch.tanh):
        super().__init__()
        self.noise, self.activation = noise, activation
        self.linear, self.lazy = nn.Linear(feature_dim, num_classes), nn.LazyLinear(1)
        self.scale = nn.Parameter(torch.ones(()))
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("centre", None)

    def forward(self, features, context):
        self.calls += 1
        self.centre = features.detach().mean(1, keepdim=True) + (0 if self.centre is None else self.centre / 2)
        features = features - self.centre / 2
        assert context.step == self.calls - 1 and context.labels.max() < 5 and context.labels.min() == -1
        noise = torch.randn(features.shape, generator=context.generator) + torch.randn(()) + random.random()
        scores = self.scale * context.logits + self.activation(self.linear(features + self.noise * noise))
        loss = nn.functional.cross_entropy(scores[0], context.labels, ignore_index=-1)
        return loss + self.lazy(features).square().mean()


class Relabelling(nn.Module):
    def forward(self, features, context):
        return BIA()(features, replace(context, labels=torch.full_like(context.labels, -1)))


class Broken(nn.Module):
    def forward(self, features, context):
        if context.epoch == 1:
            raise KeyError("my mistake")
        return features.mean()


class Unreduced(nn.Module):
    def forward(self, features, context):
        return features.mean(-1)


class Picky(nn.Module):
    def __init__(self, *, size: int):
        raise ValueError(f"{size} is too many")


class Weighted(nn.Module):
    def __init__(self, weight=1.0): ...


class Plain: ...
"""


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


def test_one_with_a_trained_parameter_that_reads_logits_and_labels_runs_in_a_grid(plugin, tmp_path):
    grid = {"regularizer": ["none", f"{plugin}:Probe"], "regularizer.noise": [0.2, 0.1]}
    baseline, _, probe = train(tmp_path, {"grid": grid, "regularizer.weight": 0.5})
    trained = weights(tmp_path, probe)
    assert (trained["regularizer parts.0.calls"], "loss/Probe" in probe.curves[3]) == (12, True)
    assert trained["regularizer parts.0.scale"] != 1
    assert not torch.equal(trained["prototypes.weight"], weights(tmp_path, baseline)["prototypes.weight"])
    alone = {"regularizer": {"name": f"{plugin}:Probe", "weight": 0.5}}
    with interrupted_at(0.5):
        train(tmp_path / "alone", alone)
    assert identical(weights(tmp_path / "alone", train(tmp_path / "alone", alone)[0]), trained)


def test_a_built_in_one_goes_by_the_labels_that_a_plugin_gives_it(plugin, tmp_path):
    grid = {"regularizer": [f"{plugin}:Relabelling", {"name": "bia", "rows": "all"}]}
    ours, expected = train(tmp_path, {"grid": grid, "regularizer.weight": 0.1, "train.epochs": 1})
    assert ours.curves[1]["loss/Relabelling"] == pytest.approx(expected.curves[1]["loss/bia"], rel=1e-5)


def test_one_that_raises_fails_alone_and_says_why(plugin, tmp_path):
    results = train(tmp_path, {"grid": {"regularizer": [f"{plugin}:Broken", f"{plugin}:Unreduced", "bia"]}})
    assert [result.status for result in results] == ["failed", "failed", "finished"]
    assert results[0].message == "KeyError: 'my mistake'"
    assert "returned shape (2, 32)" in results[1].message


def test_editing_it_makes_its_runs_stale_but_moving_it_does_not(plugin, tmp_path):
    def status(path):
        return read_results(load_recipe(TINY, {"regularizer": f"{path}:Probe"}).runs, Store(tmp_path))[0].status

    (tmp_path / "my_helpers.py").write_text("FACTOR = 1")
    plugin.write_text("import my_helpers\n" + SOURCE)
    train(tmp_path, {"regularizer": f"{plugin}:Probe"})
    (tmp_path / "moved.py").write_bytes(plugin.read_bytes().replace(b"\n", b"\r\n"))
    assert status(tmp_path / "moved.py") == "finished"
    (tmp_path / "my_helpers.py").write_text("FACTOR = 2")
    assert status(plugin) == "stale"


def test_an_importable_class_and_a_subclass_of_ours_work(tmp_path):
    source = (
        "from harness.regularizers import BIA\nclass Mine(BIA):\n def __init__(self, **rest): super().__init__(**rest)"
    )
    (tmp_path / "derived.py").write_text(source)
    grid = {"regularizer": ["bia", "harness.regularizers:BIA", f"{tmp_path}/derived.py:Mine"]}
    ours, *others = train(tmp_path, {"grid": grid, "regularizer.form": "bures", "train.epochs": 1})
    assert [identical(weights(tmp_path, other), weights(tmp_path, ours)) for other in others] == [True, True]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("Prob", {}, "has no class Prob"),
        ("Plain", {}, "not a torch module"),
        ("Weighted", {}, "argument 'weight'"),
        ("Probe", {"nois": 1}, "Did you mean 'noise'"),
        ("Probe", {"noise": "loud"}, "valid number"),
        ("Picky", {}, "regularizer.size: has no default"),
        ("Picky", {"size": 3}, "Picky cannot be built: ValueError: 3 is too many"),
    ],
)
def test_mistakes_are_found_before_training(name, settings, message, plugin, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path, {"regularizer": {"name": f"{plugin}:{name}"} | settings})


def test_a_file_that_cannot_be_imported_gives_its_line(plugin, tmp_path):
    plugin.write_text("\nundefined")
    with pytest.raises(InputError, match=r"NameError.*line 2"):
        train(tmp_path, {"regularizer": f"{plugin}:Probe"})


def test_plugins_with_helpers_of_one_name_each_get_their_own_and_follow_its_edits(tmp_path):
    source = """
from pathlib import Path
from torch import nn
from lib.maths import VALUE

class Constant(nn.Module):
    def __init__(self, note: Path):
        super().__init__()
        self.value = VALUE + len(note.read_text())

    def forward(self, features, context):
        return features.sum() * 0 + self.value
"""

    def values(**helpers):
        for name, value in helpers.items():
            (tmp_path / name / "lib").mkdir(parents=True, exist_ok=True)
            (tmp_path / name / "own.py").write_text(source)
            (tmp_path / name / "lib" / "maths.py").write_text(f"VALUE = {value}")
        overrides = {"grid.regularizer": [f"{tmp_path}/{name}/own.py:Constant" for name in helpers]}
        results = train(tmp_path, overrides | {"regularizer.note": tmp_path / "note", "train.epochs": 1})
        return [result.curves[1]["loss/Constant"] for result in results]

    (tmp_path / "note").write_text("x" * 10)
    assert values(first=1, second=2) == [11, 12]
    assert values(first=3, second=2) == [13, 12]
