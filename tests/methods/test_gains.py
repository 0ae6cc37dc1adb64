"""A loss that matches its authors' does not show that training is right, so these train real models on real images."""

import pytest
import yaml

import harness
from harness.backbones.loading import load_backbone
from harness.recipe import load_recipe
from tests.manual import ROOT
from tests.programs import unavailable


def only(name):
    """The recipe's runs of one method, on one seed. They are its starting point, and then its end."""
    file = "digits-clustering.yaml" if name in ("gcd", "selex") else "digits.yaml"
    recipe = yaml.safe_load((ROOT / "reports/gains" / file).read_text(encoding="utf-8"))
    names = {name, "kmeans"} if name == "orca" else {name}  # a classifier starts at random, which is no mark
    grids = [grid for grid in recipe["grid"] if any(one["name"] == name for one in grid["method"])]
    kept = [grid | {"method": [one for one in grid["method"] if one["name"] in names]} for grid in grids]
    if "train.lr" in kept[-1]:  # the rate at which it gained on every seed
        kept[-1]["train.lr"] = [0.001 if name == "gcd" else 0.01]
    return recipe | {"grid": kept, "seeds": [0]}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gcd", "selex", "sptnet", "rapl", "orca"])
def test_it_gains_over_its_starting_point(name, tmp_path):
    backbone = load_recipe(only(name)).runs[0].backbone
    try:
        load_backbone(backbone)
    except harness.InputError as error:
        unavailable(str(error))
    start, end = harness.run(only(name), store=tmp_path / "runs", out=tmp_path / "report").acc_all
    assert end > start + 2  # they gain 9 to 25 points, which another processor moves by a few
