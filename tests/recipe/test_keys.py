import dataclasses
import inspect
import subprocess
import sys
from typing import Any, ClassVar, get_origin

import pytest
from torch import nn

from harness.recipe import load_recipe
from harness.recipe.components import built_in
from harness.recipe.values import Setting
from harness.search.study import make_studies

BASE = {"dataset": {"name": "folder", "root": "/a"}, "regularizer": "bia"}


def key(*overrides):
    return load_recipe(BASE, overrides).runs[-1].key


@pytest.mark.parametrize(
    "override",
    ["name=other", "dataset.root=/b", "evaluate.k=both", "evaluate.every=1", "regularizer.label=Ours", "train.lr=1e-1",
     "method.entropy_weight=1", "vary=[split, view_bank]", "backbone=timm/vit_base_patch16_224.dino"],
)  # fmt: skip
def test_what_does_not_change_the_training_leaves_the_key_alone(override):
    assert key(override) == key()


def test_every_training_setting_changes_the_key():
    overrides = [
        *("seeds=[1]", "train.lr=0.2", "train.view_bank=4", "train.precision=bf16", "dataset.split_seed=1"),
        *("dataset.label_noise=0.1", "backbone.weights=random", "backbone.weights=w.pt", "backbone.feature_dim=8"),
        *("method=gcd", "method.k=30", "regularizer=none", "regularizer.weight=1", "regularizer.form=bures"),
    ]
    assert len({key(), *map(key, overrides)}) == len(overrides) + 1
    varied = ("seeds=[1]", "train.view_bank=4")
    assert len({key(*varied), key(*varied, "vary=split"), key(*varied, "vary=view_bank")}) == 3
    assert key("method=sptnet") != key("method=sptnet", "method.start.train.epochs=3")


def test_a_revision_changes_the_key_and_a_new_setting_does_not(monkeypatch):
    before, simgcd = key(), built_in("method")["simgcd"]
    monkeypatch.setitem(simgcd.settings, "added_later", Setting(bool, False))
    assert key() == before != key("method.added_later=true")
    monkeypatch.setitem(simgcd.facts, "revision", 2)
    assert key() != before


def test_stored_keys_never_change():
    """Stores find their runs by these. A default that has changed, or a new way of hashing, would orphan them."""
    grid = {"method": ["gcd", "cms", "selex", "sptnet", "kmeans"], "regularizer": ["vicreg"]}
    assert [run.key[:8] for run in load_recipe({"dataset": "digits", "grid": grid}).runs] == [
        "c9b4f925",
        "291cd79b",
        "46bd54f5",
        "921edd3f",
        "66f25ff6",
        "da438c0c",
    ]


def test_stored_studies_keep_their_names():
    recipe = load_recipe("quickstart-search", ["search.objective=held_out"])
    assert [(study.key, study.code[:8]) for study in make_studies(recipe, recipe.search)] == [
        ("d1be82c5cdb682a084f2", "e1e7f148"),
        ("6074d73a10035d3bb8a8", "116be863"),
    ]


def arguments_of(definition):
    return {name: argument.default for name, argument in inspect.signature(definition).parameters.items()}


def settings_of_method(definition):
    """They are its annotated attributes that have a default, and one more if it has an earlier stage."""
    bases = [base for base in definition.__mro__ if base is not nn.Module]
    hints = [one for base in bases for one in inspect.get_annotations(base).items()]
    constants = {name for name, hint in hints if get_origin(hint) is ClassVar}
    names = [name for name, _ in hints if name not in constants and hasattr(definition, name)]
    found = {name: getattr(definition, name) for name in names}
    return found | ({"start_regularizer": "none"} if definition.earlier_stages else {})


@pytest.mark.parametrize("kind", ["method", "regularizer", "dataset"])
def test_what_is_read_from_the_source_is_what_the_classes_have(kind):
    for component in built_in(kind).values():
        definition = component.load()
        defaults = {name: setting.default for name, setting in component.settings.items()}
        assert defaults == (settings_of_method if kind == "method" else arguments_of)(definition)
        assert component.facts == {name: getattr(definition, name) for name in component.facts}
        assert component.summary
        assert kind != "dataset" or dataclasses.is_dataclass(definition)


@pytest.mark.parametrize("kind", ["method", "regularizer", "dataset"])
def test_every_built_in_setting_has_a_type_to_be_checked_against(kind):
    settings = {(one.name, name): setting for one in built_in(kind).values() for name, setting in one.settings.items()}
    assert [place for place, setting in settings.items() if setting.annotation is Any] == []


def test_planning_imports_neither_torch_nor_mlflow():
    code = (
        "import sys; from harness.cli.commands import app; app(['plan', 'quickstart'], standalone_mode=False);"
        "print({'torch', 'mlflow', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "set()"
