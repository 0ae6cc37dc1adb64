"""A loss that matches its authors' does not show that training is right, so these train real models on real images."""

import pytest
import yaml

import harness
from harness.backbones.loading import load_backbone
from harness.recipe import load_recipe
from tests.manual import ROOT
from tests.programs import unavailable

RECIPE = yaml.safe_load((ROOT / "reports/gains/digits.yaml").read_text(encoding="utf-8"))


def only(name):
    """The recipe's runs of one method. They are its starting point, and then its end."""
    names = {name, "kmeans"} if name == "orca" else {name}  # a classifier starts at random, which is no mark
    grids = [grid for grid in RECIPE["grid"] if any(one["name"] == name for one in grid["method"])]
    kept = [grid | {"method": [one for one in grid["method"] if one["name"] in names]} for grid in grids]
    return RECIPE | {"grid": kept}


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
