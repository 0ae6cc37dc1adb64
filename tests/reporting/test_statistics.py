import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from harness.reporting.statistics import averaged, holm, paired, summarise, t_test

SCORES = st.integers(0, 10_000).map(lambda hundredths: hundredths / 100)


@given(st.lists(st.tuples(SCORES, SCORES), min_size=2, max_size=12))
def test_the_paired_test_is_scipys(pairs):
    after, before = np.array(pairs).T
    assume(np.ptp(after - before) > 1e-3)
    ours, theirs = (
        t_test(paired(dict(enumerate(after)), dict(enumerate(before))).values()),
        stats.ttest_rel(after, before),
    )
    assert (ours.low, ours.high, ours.p) == pytest.approx((*theirs.confidence_interval(), theirs.pvalue), abs=1e-9)
    assert summarise(after).sd == pytest.approx(after.std(ddof=1), abs=1e-9)
    assert (ours.verdict != "inconclusive") == (theirs.pvalue < 0.05)


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_intervals_cover_95_percent(seeds):
    tests = [t_test(sample) for sample in np.random.default_rng(seeds).normal(0.7, 1.3, (10_000, seeds)).tolist()]
    assert np.mean([test.low <= 0.7 <= test.high for test in tests]) == pytest.approx(0.95, abs=0.007)


def test_the_averaged_interval_covers_95_percent_when_cells_share_their_seeds_luck():
    random = np.random.default_rng(0)
    grids = np.array([-1, 0, 1, 4])[:, None] + random.normal(0, 2, (5000, 1, 3)) + random.normal(0, 1, (5000, 4, 3))
    tests = [t_test(averaged([dict(enumerate(cell)) for cell in grid]).values()) for grid in grids.tolist()]
    assert np.mean([test.low <= 1 <= test.high for test in tests]) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("seen", [[0.3, -1.0], [0.3, -1.0, 2.0], [0.3, -1.0, 2.0, 0.1, 0.9]])
def test_the_detectable_difference_is_found_four_times_in_five(seen):
    samples = np.random.default_rng(0).normal(t_test(seen).detectable, np.std(seen, ddof=1), (20_000, len(seen)))
    assert np.mean(stats.ttest_1samp(samples, 0, axis=1).pvalue < 0.05) == pytest.approx(0.8, abs=0.01)


def test_one_seed_has_no_interval():
    test = t_test([5.0])
    assert (test.delta, test.low, test.p, test.verdict) == (5.0, None, None, "inconclusive")
    assert t_test([]) is None


def test_rounding_error_is_not_an_effect():
    test = t_test([0.1 + 0.2 - 0.3] * 3)
    assert (test.p, test.verdict) == (1.0, "inconclusive")


def test_holm_on_a_worked_example():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), max_size=10), st.floats(0.001, 0.5))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, alpha):
    rejected = []
    for p in sorted(p_values):
        if p * (len(p_values) - len(rejected)) > alpha:
            break
        rejected.append(p)
    assert sorted(p for p, adjusted in zip(p_values, holm(p_values), strict=True) if adjusted <= alpha) == rejected
