"""Cutting cohorts for memory and for idle workers, and the order in which they start."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.planning.cohorts import form_cohorts
from harness.planning.estimates import Cost
from harness.planning.plan import make_plan
from harness.planning.sizing import Capacity, finishing_time, sized
from harness.recipe import load_recipe
from harness.store.store import Store
from tests.tiny import TINY, method, train


def runs_of(count, seeds, **more):
    rates = [(place + 1) / 1000 for place in range(count)]
    return load_recipe(TINY, {"grid.train.lr": rates, "seeds": list(range(seeds))} | more).runs


def cost(cohort):
    """A trunk that is as dear as five runs, and a gigabyte for the process and for each run."""
    return Cost(5 + len(cohort.trainings), 1e9 * (1 + len(cohort.trainings)), 0)


def sizes(runs, capacity):
    return [len(cohort.trainings) for cohort in sized(form_cohorts(runs), cost, capacity)]


@given(st.integers(1, 9), st.integers(1, 3), st.integers(1, 8), st.floats(1e9, 20e9))
def test_every_run_is_in_one_cohort_that_fits_and_no_worker_is_idle(count, seeds, workers, memory):
    runs = runs_of(count, seeds)
    cohorts = sized(form_cohorts(runs), cost, Capacity(workers, memory))
    assert sorted(run.key for cohort in cohorts for run in cohort.runs) == sorted(run.key for run in runs)
    assert all(len(cohort.runs) == 1 or cost(cohort).memory_bytes < memory for cohort in cohorts)
    assert all(len({run.seed for run in cohort.runs}) == 1 for cohort in cohorts)
    assert len(cohorts) >= min(workers, len(runs))


@pytest.mark.parametrize(
    ("seeds", "capacity", "expected"),
    [
        (1, Capacity(1, 100e9), [8]),
        (1, Capacity(1, 6e9), [4, 4]),
        (1, Capacity(4), [2, 2, 2, 2]),
        (2, Capacity(2), [8, 8]),
        (3, Capacity(2), [4, 4, 8, 8]),
    ],
)
def test_a_cohort_is_cut_only_where_that_helps(seeds, capacity, expected):
    assert sizes(runs_of(8, seeds), capacity) == expected


def test_workers_on_one_device_share_its_memory():
    assert Capacity.of([40, 24], None) == Capacity(2, 24)
    assert Capacity.of([40, 24], 3) == Capacity(3, 12)


@given(st.lists(st.floats(0, 100), min_size=1, max_size=20), st.integers(1, 6))
def test_the_finishing_time_is_within_grahams_bound(lengths, workers):
    least = max(*lengths, sum(lengths) / workers)
    assert least - 1e-9 <= finishing_time(lengths, workers) <= sum(lengths) / workers + max(lengths) + 1e-9


def test_the_longest_cohort_starts_first_and_a_stage_after_its_start(tmp_path):
    grid = [
        {"method": [method("simgcd")], "train.epochs": [1], "dataset.max_per_class": [14]},
        {"method": [method("simgcd")], "train.epochs": [3], "dataset.max_per_class": [16]},
        {"method": [method("sptnet")], "train.epochs": [1]},
    ]
    results = train(tmp_path, {"grid": grid})
    started = sorted(Store(tmp_path).records(), key=lambda record: record.events()[0]["time"])
    order = [(one.description["settings"]["dataset.max_per_class"], bool(one.start)) for one in started]
    assert {result.status for result in results} == {"finished"}
    assert order.index((15, False)) < order.index((15, True))
    assert order.index((16, False)) < order.index((14, False))


def test_the_plan_shows_the_cohorts_and_time_of_several_workers(tmp_path):
    recipe = load_recipe(TINY, {"grid.train.lr": [0.1, 0.2, 0.3, 0.4]})
    plan = make_plan(recipe, Store(tmp_path), "cpu", 64, workers=2)
    assert [len(one.cohort.runs) for one in plan.cohorts] == [2, 2]
    assert plan.seconds == pytest.approx(plan.speed.launch_seconds + max(one.seconds for one in plan.cohorts))
