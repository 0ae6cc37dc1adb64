"""The plan's idea of a pool of shared views."""

import pytest

from harness.data.sampling import epoch_draws
from harness.data.split import UNLABELLED
from harness.execution.resources import Resources
from harness.planning.calibration import Speed
from harness.planning.plan import Sizes, make_plan
from harness.planning.pooling import pooled_images, pooled_views
from harness.recipe import load_recipe
from harness.runtime.devices import Machine
from harness.store.store import Store
from tests.speed.test_commands import STEADY


@pytest.mark.parametrize("vary", [[], ["split"]])
def test_the_views_of_long_tails_are_counted_as_the_runs_draw_them(vary):
    recipe = {"dataset": "digits", "train": {"shared_views": True, "epochs": 1}, "seeds": [0, 1, 2], "vary": vary}
    runs, resources = load_recipe(recipe, {"grid.dataset.imbalance": [5, 20]}).runs, Resources(Machine.choose("cpu"))
    drawn = set()
    for run in runs:
        data = resources.split(run).training
        drawn.update(
            data.images.subset(epoch_draws(data.labels != UNLABELLED, "half_labelled", run.seed, 0)).identities()
        )
    assert pooled_images(runs, Sizes().images) == pytest.approx(1797, rel=0.05)
    assert pooled_views(runs, Sizes().images) == pytest.approx(2 * len(drawn), rel=0.08)


@pytest.fixture
def plan(monkeypatch, tmp_path):
    def planned(recipe, memory=64e9):
        monkeypatch.setattr("harness.planning.plan.host_memory", lambda: memory)
        return make_plan(load_recipe(recipe), Store(tmp_path), "cpu", 64)

    monkeypatch.setattr(Speed, "of", lambda device, threads: STEADY)
    return planned


@pytest.mark.parametrize("shares", [False, True])
def test_data_that_is_not_in_place_leaves_only_its_own_cohorts_without_an_estimate(shares, plan, tmp_path):
    data = ["cub", {"name": "folder", "root": str(tmp_path / "absent")}]
    found = plan({"grid": {"dataset": data}, "seeds": [0, 1], "train": {"shared_views": shares}})
    assert {(one.cohort.leader.reader.name, bool(one.cost)) for one in found.cohorts} == {
        ("cub", True),
        ("folder", False),
    }


def test_a_pool_that_would_not_fit_is_not_suggested(plan):
    recipe = {"dataset": "cub", "seeds": [0, 1, 2]}
    assert [("train.shared_views=true",) in plan(recipe, memory).cheaper for memory in (64e9, 6e9)] == [True, False]
