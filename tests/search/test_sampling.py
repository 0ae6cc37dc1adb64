"""Against real Optuna, on made-up scores."""

import math
from itertools import islice
from statistics import fmean

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.search.sampling import Sampler, importances
from tests.search.searches import SEARCH, SPACE, scored_studies


def with_space(space, trials, **more):
    return SEARCH | {"grid": None, "regularizer": "bia", "search": {"trials": trials, "space": space}} | more


def miss(point):
    return abs(math.log10(point["train.lr"] / 0.004))


@settings(max_examples=15)
@given(low=st.floats(1e-8, 1e3), width=st.floats(1e-6, 1e4), log=st.booleans())
def test_points_lie_in_their_range_and_rounding_keeps_them_apart(low, width, log):
    high = low * (1 + width)
    _, (study,) = scored_studies(with_space({"train.lr": {"low": low, "high": high, "log": log}}, 7))
    values = [study.run_at(trial.point).train.lr for trial in study.trials]
    assert all(low <= value <= high for value in values)
    assert len(set(values)) >= 6


def test_steps_and_whole_numbers_come_out_as_written():
    space = {
        "train.momentum": {"low": 0, "high": 0.9, "step": 0.1},
        "train.batch_size": {"low": 8, "high": 24, "step": 8},
    }
    _, (study,) = scored_studies(with_space(space, 7))
    points = list(Sampler(study).candidates(8))
    assert {point["train.momentum"] for point in points} == {tenths / 10 for tenths in range(10)}
    assert {repr(point["train.batch_size"]) for point in points} == {"8", "16", "24"}
    assert len({tuple(point.values()) for point in points[-30:]}) == 30


def test_every_cell_opens_with_the_same_values_and_no_two_trials_repeat():
    _, (baseline, bia) = scored_studies(SEARCH, overrides=["search.trials=6"])
    rates = [[trial.point["train.lr"] for trial in study.trials] for study in (baseline, bia)]
    assert rates[0] == rates[1]
    assert len(set(rates[0])) == 6


def test_later_trials_close_in_on_the_best_and_importances_name_the_setting():
    _, (study,) = scored_studies(with_space(SPACE, 30), lambda _, point: -miss(point))
    misses = [miss(trial.point) for trial in study.trials]
    assert fmean(misses[-12:]) < fmean(misses[:6]) / 2
    shares = importances(study)
    assert shares["train.lr"] > 0.75
    assert math.isclose(sum(shares.values()), 1)


def test_the_region_of_diverged_trials_is_avoided():
    _, (study,) = scored_studies(with_space({"train.lr": SPACE["train.lr"]}, 6))
    for trial, rate in zip(study.trials, (0.002, 0.05, 0.1, 0.15, 0.2, 0.3), strict=True):
        trial.point = {"train.lr": rate}
        trial.status = "finished" if rate < 0.01 else "diverged"
    guided = [point["train.lr"] for number in range(7, 11) for point in islice(Sampler(study).candidates(number), 3)]
    assert max(guided) < 0.02


def test_there_are_no_importances_where_nothing_differs():
    _, (study,) = scored_studies(with_space(SPACE, 6))
    assert importances(study) == {}
