"""The documented examples are small, use only public names, and keep every promise that a built-in method keeps."""

import ast
import re

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import harness.methods
from harness.execution.resources import Resources
from harness.planning.cohorts import form_cohorts
from harness.recipe import load_recipe
from harness.recipe.components import built_in
from harness.runtime.devices import Machine
from tests.manual import ROOT, text_of
from tests.tiny import TINY, identical, method, record_of, signalled_at, train, weights

EXAMPLES = {path.stem: path for path in sorted(ROOT.glob("examples/*.py"))}
PUBLIC_MODULES = {"harness.bounds", *(f"harness.methods.{name}" for name in ("heads", "losses", "gcd", "simgcd"))}
FURTHER_METHODS = ["orca", "protogcd", "debgcd", "pim", "dccl", "gpc", "promptcal", "activegcd", "maskcov"]
QUICK = {"train.epochs": 2, "evaluate.restarts": 1, "dataset.max_per_class": 13}


def name_of(example):
    return f"{EXAMPLES[example]}:{example.title().replace('_', '')}"


def imports_from_harness(path):
    nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Import | ast.ImportFrom)]
    pairs = [(getattr(node, "module", alias.name), alias.name) for node in nodes for alias in node.names]
    return [(module, name) for module, name in pairs if module.startswith("harness")]


def assert_imports_only_public_names(path):
    page = text_of("writing-a-method.md")
    for module, name in imports_from_harness(path):
        assert module in PUBLIC_MODULES or (module == "harness.methods" and name in harness.methods.__all__)
        assert re.search(rf"`[\w.]*\b{name}\b", page), name


@pytest.mark.parametrize("name", FURTHER_METHODS)
def test_a_further_method_imports_only_public_names(name):
    assert_imports_only_public_names(ROOT / f"harness/methods/{name}.py")


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_is_short_documented_and_imports_only_public_names(example):
    assert len(EXAMPLES[example].read_text(encoding="utf-8").splitlines()) < 80
    assert f"examples/{example}.py" in text_of("writing-a-method.md")
    assert_imports_only_public_names(EXAMPLES[example])


@pytest.mark.parametrize("module", sorted({one.module for one in built_in("method").values()}))
def test_a_built_in_method_uses_nothing_that_a_user_cannot(module):
    path = ROOT.joinpath(*module.split(".")).with_suffix(".py")
    for source, name in imports_from_harness(path):
        assert source.startswith("harness.methods") or source == "harness.bounds"
        assert source != "harness.methods" or name in harness.methods.__all__
    assert not re.search(r"\b(task|tail|trunk|batch|inputs|epoch)\._", path.read_text(encoding="utf-8"))


@pytest.fixture(scope="module", params=EXAMPLES)
def alone(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    overrides = QUICK | {"method": name_of(request.param), "regularizer": "corinfomax"}
    result = train(folder, overrides)[-1]
    return overrides, result, weights(folder, result)


def test_it_resumes_bit_for_bit_from_within_an_epoch(alone, tmp_path):
    overrides, result, expected = alone
    with signalled_at(0.7, task=f"Cohort {len(result.run.stages)}/"):
        train(tmp_path, overrides)
    assert record_of(tmp_path, result).checkpoint.exists()
    assert identical(weights(tmp_path, train(tmp_path, overrides)[-1]), expected)


def test_every_regularizer_acts_on_it_in_one_cohort_that_changes_nothing(alone, tmp_path):
    overrides, result, expected = alone
    overrides = {key: value for key, value in overrides.items() if key != "regularizer"}
    results = train(tmp_path, overrides | {"grid.regularizer": ["none", *built_in("regularizer")]})
    baseline, *others = (one for one in results if one.run.plugins)
    assert len(form_cohorts([one.run for one in (baseline, *others)])) == 1
    assert not any(identical(weights(tmp_path, one), weights(tmp_path, baseline)) for one in others)
    assert identical(weights(tmp_path, next(one for one in others if one.run.key == result.run.key)), expected)


@pytest.mark.parametrize("example", ["mean_teacher", "cluster_each_epoch"])
def test_it_shares_the_trunk_with_a_built_in_method_that_draws_alike(example):
    runs = load_recipe(TINY, {"grid.method": ["simgcd", "cms", name_of(example)]}).runs
    assert len(form_cohorts(runs)) == 1


def test_the_teacher_lags_its_student_and_teaches(tmp_path):
    overrides = QUICK | {"method": name_of("mean_teacher"), "grid.method.teacher_momentum": [0.0, 0.9, 1.0]}
    follows, lags, stays = (weights(tmp_path, result) for result in train(tmp_path, overrides))
    gaps = [(one["teacher.1.weight"] - one["prototypes.weight"]).norm() for one in (follows, lags, stays)]
    assert 0 == gaps[0] < gaps[1] < gaps[2]
    assert not identical({"weight": follows["prototypes.weight"]}, {"weight": stays["prototypes.weight"]})


@pytest.mark.parametrize("first", ["kmeans", "cms", "selex", "sptnet", "weak_and_strong"])
def test_the_second_stage_learns_from_the_clusters_of_any_method(first, tmp_path):
    start = {"name": name_of(first)} if first in EXAMPLES else method(first)
    overrides = {"method": {"name": name_of("self_training"), "start": {"method": start}}, "train.epochs": 1}
    *_, earlier, later = train(tmp_path, overrides | {"dataset.max_per_class": 8})
    assert (later.run.start.key, later.run.backbone.tail_blocks) == (earlier.run.key, 1 + (first == "selex"))
    assert later.metrics["acc_all_start"] == earlier.metrics["acc_all"]
    split = Resources(Machine.choose("cpu")).split(later.run)
    theirs = np.load(record_of(tmp_path, earlier).predictions("known"))[split.file_order]
    unlabelled = split.training.labels < 0
    assert adjusted_rand_score(weights(tmp_path, later)["targets"][unlabelled], theirs[unlabelled]) == 1
