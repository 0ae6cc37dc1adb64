import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.false_verdicts import NOISES, verdict_rate
from harness.reporting.statistics import averaged, holm, paired, summarise, t_test
from harness.reporting.steps import accuracy_step
from harness.reporting.tables.entries import mean_entry
from harness.reporting.wording import signed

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


def test_gains_and_losses_that_cancel_are_no_difference():
    assert t_test([0.1, 0.2, -0.3]).delta == 0
    assert signed(0.1 + 0.2 - 0.3) == signed(0.3 - 0.2 - 0.1) == "0.0"


@given(st.integers(-4000, 4000), st.floats(0, 100))
def test_a_number_reads_the_same_whatever_arithmetic_led_to_it(fortieths, level):
    number = fortieths / 40
    assert signed(level + number - level) == signed(number)
    assert mean_entry([level + number - level] * 2) == mean_entry([number] * 2)


@given(st.lists(st.integers(-9, 9), min_size=2, max_size=8), st.integers(10, 10_000))
def test_a_step_changes_only_the_tests_whose_spread_is_smaller(images, scored):
    step = 100 / scored
    differences = [step * count for count in images]
    ours, plain = t_test(differences, step), t_test(differences)
    if plain.sd >= step:
        assert ours == plain
    else:
        error = step / len(images) ** 0.5
        assert ours.p == pytest.approx(2 * stats.t.sf(abs(plain.delta) / error, len(images) - 1))
        assert (ours.low, ours.high) == pytest.approx(stats.t.interval(0.95, len(images) - 1, plain.delta, error))
        assert ours.detectable == pytest.approx(t_test(stats.zscore(range(len(images)), ddof=1) * step).detectable)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_scores_in_steps_get_few_false_verdicts(noise, seeds):
    assert verdict_rate(NOISES[noise], seeds, step=1, trials=3000) < 0.06


@given(st.integers(2, 50_000), st.integers(2, 50_000), st.integers(0, 1000), st.sampled_from(["", "_estimated_k"]))
def test_each_accuracys_step_is_one_of_its_own_images(old, new, without_a_class, suffix):
    counts = {"all": old + new, "old": old, "new": new}
    runs = [
        {f"acc_{part}{suffix}": 100 * (right / counts[part]) for part, right in zip(counts, (a + b, a, b), strict=True)}
        for a, b in ((old - 1, 0), (old - 1, 1))
    ]
    data = {"images": 70 + old + new + without_a_class, "labelled": 70}
    assume(not without_a_class or without_a_class % (old + new))
    steps = {part: accuracy_step(f"acc_{part}{suffix}", data, runs) for part in (*counts, "balanced")}
    assert steps == {part: 100 / count for part, count in (counts | {"balanced": old + new}).items()}


def test_under_ncd_the_steps_are_the_test_splits_but_for_the_task_aware_accuracy():
    data, runs = {"images": 90, "labelled": 50, "test_images": 25}, [{"acc_all": 40.0, "acc_new_task_aware": 50.0}]
    assert [accuracy_step(metric, data, runs) for metric in runs[0]] == [4, 2.5]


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
