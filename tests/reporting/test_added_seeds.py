"""`more_seeds`: how many are added, the interval that they get, and that it keeps its 95%."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.errors import InputError
from harness.reporting.added_seeds import with_added_seeds
from harness.reporting.publishing import publish
from harness.reporting.statistics import MOST_SEEDS, pairs_for_width, t_test
from tests.commands.conftest import bia, project  # noqa: F401
from tests.reporting.made_up import fill_store, recipe_of

# The first three have a standard deviation of 1, and (2 × 4.303 × 1 / 3)² is 8.2.
DELTAS = [1, 2, 3, 9, -4, 0, 7, 1, 2, 5, 5, 5]


def accuracy(run, shift=0):
    return 50 + bool(run.terms) * (DELTAS[run.seed] + shift)


def seeds_of(recipe, store):
    return sorted({run.seed for run in with_added_seeds(recipe, store).runs})


@pytest.mark.parametrize(("first", "width", "most"), [(2, 4, 1000), (3, 1.5, 20), (5, 2, 8)])
def test_the_interval_covers_the_truth_95_times_in_100_with_or_without_a_budget(first, width, most):
    random, covered = np.random.default_rng(0), []
    for _ in range(6000):
        deltas = random.normal(0.7, 1, first).tolist()
        seeds = min(pairs_for_width(t_test(deltas).spread, first, width), most)
        test = t_test(deltas + random.normal(0.7, 1, seeds - first).tolist(), first=deltas)
        covered.append(test.low <= 0.7 <= test.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.008)  # three standard errors


@given(st.floats(0.01, 10), st.integers(2, 12), st.floats(1e-300, 50))
def test_no_fewer_pairs_would_be_narrow_enough(spread, first, width):
    pairs, full = pairs_for_width(spread, first, width), 2 * stats.t.ppf(0.975, first - 1) * spread
    assert pairs == MOST_SEEDS + 1 or full / pairs**0.5 < width * (1 + 1e-9)
    assert pairs == first or full / (pairs - 1) ** 0.5 >= width * (1 - 1e-9)


def test_the_report_finds_the_added_seeds_and_gives_steins_interval(tmp_path):
    recipe = recipe_of(more_seeds={"width": 3})
    store = fill_store(recipe_of(seeds=[*range(12)]).tagged("a"), tmp_path / "runs", accuracy)
    fill_store(recipe.tagged("b"), store.folder, accuracy)
    _, report = publish(recipe.tagged("a"), store, tmp_path / "out")
    test = pd.read_csv(tmp_path / "out/comparisons.csv").iloc[0]
    mean, error = np.mean(DELTAS[:9]), 1 / 9**0.5
    assert (test.n, test.first_pairs) == (9, 3)
    assert (test.ci_low, test.ci_high) == pytest.approx(stats.t.interval(0.95, 2, mean, error))
    assert test.p == pytest.approx(2 * stats.t.sf(mean / error, 2))
    assert "the first 3 seeds called for 6 more, for intervals narrower than 3 points." in report.finding
    assert "Stein's two-stage rule" in report.main_tables[0].caption


@pytest.mark.parametrize(
    ("settings", "shift", "seeds", "said"),
    [
        ({"width": 3}, -2, 9, "called for 6 more"),
        ({"width": 3}, 30, 9, "called for 6 more"),
        ({"width": 6}, 0, 3, "needs no more"),
        ({"width": 3, "max_seeds": 5}, 0, 5, "max_seeds allows only 2 more seeds"),
        ({"width": 3, "max_hours": 0.14}, 0, 7, "max_hours allows only 4 more seeds"),  # a seed takes 122 s
    ],
)
def test_the_number_follows_the_spread_and_the_budgets_but_not_the_effect(settings, shift, seeds, said, tmp_path):
    recipe = recipe_of(more_seeds=settings)
    store = fill_store(recipe, tmp_path / "runs", lambda run: accuracy(run, shift))
    assert seeds_of(recipe, store) == [*range(seeds)]
    assert said in publish(recipe, store, tmp_path / "out")[1].finding


@pytest.mark.parametrize(("outcome", "seeds"), [("pending", 4), ("failed", 4), ("diverged", 10)])
def test_nothing_is_added_until_the_first_seeds_have_ended(outcome, seeds, tmp_path):
    recipe = recipe_of(seeds=[0, 1, 2, 3], more_seeds={"width": 3})
    store = fill_store(recipe, tmp_path, lambda run: outcome if run.seed == 3 and run.terms else accuracy(run))
    assert seeds_of(recipe, store) == [*range(seeds)]


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("seeds=[0]", "at least two seeds"),
        ("more_seeds.width=0", "greater than 0"),
        ("more_seeds.max_seed=5", "Did you mean 'max_seeds'"),
        ("more_seeds=3", "should be a mapping"),
        ("search.space.train.lr=[0.1, 0.2]", "cannot be part of a search"),
    ],
)
def test_mistakes_are_named(override, said):
    with pytest.raises(InputError, match=said):
        recipe_of([override], more_seeds={"width": 1})


def test_the_rule_can_be_changed_or_turned_off_and_changes_no_key():
    recipe = recipe_of(["more_seeds.max_seeds=7"], more_seeds={"width": 1})
    assert (recipe.seed_rule.settings.width, recipe.seed_rule.settings.max_seeds) == (1, 7)
    assert recipe_of(["more_seeds=null"], more_seeds={"width": 1}).seed_rule is None
    assert [run.key for run in recipe.runs] == [run.key for run in recipe_of().runs]


@pytest.mark.slow
def test_bia_run_trains_the_added_seeds_and_the_other_commands_know_them(bia):  # noqa: F811
    recipe = ("tiny.yaml", "train.epochs=1", "more_seeds={width: 0.1, max_seeds: 3}")
    assert len(json.loads(bia("plan", *recipe, "--json").out)["runs"]) == 4
    done = bia("run", *recipe)
    assert done.status == 0, done.err
    results = Path("reports/tiny/results.csv").read_text(encoding="utf-8")
    assert list(pd.read_csv("reports/tiny/results.csv").seed) == [0, 1, 2] * 2
    assert bia("report", *recipe, "--out", "again").status == 0
    assert Path("again/results.csv").read_text(encoding="utf-8") == results
    assert "6 finished" in bia("status", *recipe).out
    assert [run["status"] for run in json.loads(bia("plan", *recipe, "--json").out)["runs"]] == ["finished"] * 6
