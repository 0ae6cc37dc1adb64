"""False alarms and missed regressions, over simulated nights."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.alarms import SEED_SD, Nights
from harness.scheduled.noise import p_of_falls, p_of_slowdowns


@pytest.mark.parametrize("cells", [1, 12])
@pytest.mark.parametrize("nights", [Nights(SEED_SD), Nights(SEED_SD, shared=0.95), Nights(time_sd=0.2)])
def test_noise_alone_seldom_raises_an_alarm(nights, cells):
    assert nights.alarm_rate(cells, seeds=3, trials=150) < 0.08


@pytest.mark.parametrize("nights", [Nights(0.5, fall=4), Nights(SEED_SD, fall=15), Nights(time_sd=0.05, slowdown=1.6)])
def test_a_regression_in_one_cell_of_twelve_is_found(nights):
    assert nights.alarm_rate(cells=12, seeds=3, trials=40) > 0.9


@given(st.lists(st.lists(st.tuples(st.floats(0, 100), st.floats(0, 100)), min_size=1, max_size=4), max_size=4))
def test_any_results_give_chances_and_a_gain_is_never_a_likely_fall(values):
    cells = [tuple(dict(enumerate(side)) for side in zip(*cell, strict=True)) for cell in values]
    for (new, old), fall, slowdown in zip(cells, p_of_falls(cells)[0], p_of_slowdowns(cells), strict=True):
        if len(new) == 1:
            assert (fall, slowdown) == (None, None)
        else:
            assert 0 <= slowdown <= 1
            assert 0.5 * (sum(new.values()) >= sum(old.values())) <= fall <= 1
