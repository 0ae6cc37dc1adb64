"""Every built-in method has the keys and the results that it had at commit 8eec41c, where released.json was made."""

import json
from itertools import product
from pathlib import Path

import pytest

from harness import InputError
from harness.recipe import load_recipe
from harness.recipe.components import built_in
from harness.utils.files import digest
from tests.tiny import each, forms, train

RELEASED = json.loads(Path(__file__).with_name("released.json").read_bytes())
DATA_SETS = [
    *("aircraft", "cars", "cifar10", "cifar100", "cotton80", "cub", "digits", "fashion_mnist", "herbarium19"),
    *("imagenet100", "pets", "soyageing_r1", "soygene"),
]


def keys(method, dataset, task):
    recipe = {"dataset": {"name": dataset, "task": task}, "method": method, "grid": {"regularizer": ["none", "bia"]}}
    try:
        return [run.key[:16] for run in load_recipe(recipe).runs]
    except InputError:
        return "refused"


@pytest.mark.parametrize("name", RELEASED["methods"])
def test_its_keys_on_every_data_set_and_those_of_a_subclass(name, tmp_path):
    found = [keys(name, *where) for where in product(DATA_SETS, ("gcd", "ncd", "supervised"))]
    assert digest(found)[:16] == RELEASED["methods"][name]["keys"]
    parent = built_in("method")[name]
    source = f"from {parent.module} import {parent.class_name}\n\n\nclass Mine({parent.class_name}):\n    pass\n"
    (tmp_path / "mine.py").write_text(source)
    run = load_recipe({"dataset": {"name": "cub", "task": "ncd"}, "method": f"{tmp_path / 'mine.py'}:Mine"}).runs[-1]
    by_text = run.key_with(lambda one: one.verbatim.digest if one is run.method else one.code)
    assert by_text[:16] == RELEASED["methods"][name]["subclass"]


@pytest.mark.parametrize(
    "name",
    each([name for name in forms() if name.split()[0] in RELEASED["methods"]], quick=("simgcd", "cms", "rapl")),
)
def test_its_loss_and_features(name, tmp_path):
    """Another processor rounds differently, so these are not compared bit for bit."""
    overrides = forms()[name] | {"train.epochs": 2, "evaluate.restarts": 2, "dataset.max_per_class": 14}
    if "dataset.task" not in overrides:
        overrides |= {"evaluate.k": "both", "evaluate.k_max": 14}
    for result in train(tmp_path, overrides | {"grid.regularizer": ["none", "bia"]}):
        key, loss, entropy, protocol = RELEASED["runs"][f"{name}: {result.run}"]
        assert (result.run.key[:16], result.protocol) == (key, protocol)
        # A second stage groups the tiny ResNet's nearly equal features, and so magnifies any rounding.
        is_chaotic = result.run.start and result.run.dataset.task == "ncd"
        assert result.metrics.get("final_loss", 0) == pytest.approx(loss, rel=0.06 if is_chaotic else 5e-3)
        assert is_chaotic or result.metrics["vne"] == pytest.approx(entropy, rel=0.05, abs=1e-5)
