import numpy as np
import pandas as pd
import pytest
from scipy import stats

from harness.reporting.statistics import holm
from tests.reporting.made_up import DATA, ENVIRONMENT, noisy_accuracy, recipe_of
from tests.reporting.reading import written

GRID = {"method": ["simgcd", "cms"], "regularizer": ["none", "bia", "vicreg"]}


def gaining(*gains):
    return lambda run: 50.0 + 5 * run.seed + (gains[run.seed] if run.terms else 0)


def with_many_images(run):
    """One of them is then worth less than any spread here."""
    return DATA | {"images": 50_200}


def test_comparisons_csv_follows_from_results_csv_by_scipy(tmp_path):
    report = written(recipe_of(grid=GRID), tmp_path, data=with_many_images)
    scores = report.csv("results").set_index(["method", "regularizer", "seed"]).sort_index()
    comparisons = report.csv("comparisons")
    assert len(comparisons) == 4 * 4
    for row in comparisons.itertuples():
        after, before = (scores.loc[(row.method, name), row.metric] for name in (row.regularizer, "none"))
        test = stats.ttest_rel(after, before)
        expected = (3, (after - before).mean(), *test.confidence_interval(), test.pvalue)
        assert (row.n, row.delta, row.ci_low, row.ci_high, row.p) == pytest.approx(expected)
    on_all = comparisons.metric == "acc_all"
    assert list(comparisons.p_holm[on_all]) == pytest.approx(holm(list(comparisons.p[on_all])))
    assert comparisons.p_holm[~on_all].isna().all()


@pytest.mark.parametrize(("seeds", "verdict"), [(2, "inconclusive"), (6, "inconclusive"), (7, "worse")])
def test_seeds_that_each_lose_one_image_are_no_certainty(seeds, verdict, tmp_path):
    recipe = recipe_of(seeds=list(range(seeds)), grid=GRID | {"regularizer": ["none", "bia"]})
    report = written(recipe, tmp_path, lambda run: 100 * (300 + 7 * run.seed - bool(run.terms)) / 700)
    rows = report.csv("comparisons").query("metric == 'acc_all'")
    p = 2 * stats.t.sf(seeds**0.5, seeds - 1)
    assert list(zip(rows.p, rows.verdict, strict=True)) == [(pytest.approx(p), verdict)] * 2
    assert f"is {verdict}" in report.report.finding
    assert float(report.rows("effects")[1][6]) == pytest.approx(p, abs=0.001)


def test_a_method_that_can_place_its_regularizer_shares_the_others_effect(tmp_path):
    recipe = recipe_of(grid={"method": ["simgcd", "sptnet"], "regularizer": ["none", "bia"]}, seeds=[0])
    assert written(recipe, tmp_path).labels("effects") == ["BIA"]


def test_equal_scores_are_said_to_be_equal(tmp_path):
    assert "Every seed gave the same score" in written(recipe_of(), tmp_path, gaining(0, 0, 0)).report.finding


def test_no_statistic_depends_on_the_layout(tmp_path):
    plain = written(recipe_of(grid=GRID), tmp_path / "plain")
    turned = written(recipe_of(["report.columns=regularizer"], grid=GRID), tmp_path / "turned")
    assert plain.rows() != turned.rows()
    assert plain.report.finding == turned.report.finding
    pd.testing.assert_frame_equal(plain.csv("comparisons"), turned.csv("comparisons"))


def test_the_headline_averages_within_seeds_and_corrects_over_regularizers(tmp_path):
    report = written(recipe_of(grid=GRID), tmp_path, data=with_many_images)
    means = report.csv("results").pivot_table("acc_all", "seed", "regularizer")
    tests = [stats.ttest_rel(means[name], means["none"]) for name in ("bia", "vicreg")]
    for row, test, p in zip(report.rows("effects")[1:], tests, holm([test.pvalue for test in tests]), strict=True):
        shown = row[1].replace("−", "-").partition("[")[2].rstrip("]").split(",")
        assert [float(end) for end in shown] == pytest.approx(test.confidence_interval(), abs=0.05)
        assert float(row[6].lstrip("&lt;")) == pytest.approx(p, abs=0.001)


@pytest.mark.parametrize(
    ("gains", "verdict", "words"),
    [
        ((1.0, 1.1, 1.2), "better", "BIA is better than the baseline on Digits with SimGCD: +1.1 points"),
        ((-1.0, -1.1, -1.2), "worse", "BIA is worse than the baseline on Digits with SimGCD: −1.1 points"),
        ((1.0, 2.0, 3.0), "inconclusive", "could have detected a difference of about 3.3 points"),
        ((9.0,), "inconclusive", "one seed: no interval"),
    ],
)
def test_verdicts(tmp_path, gains, verdict, words):
    report = written(recipe_of(seeds=list(range(len(gains)))), tmp_path, gaining(*gains))
    assert report.csv("comparisons").verdict[0] == verdict
    assert words in report.report.finding
    assert report.report.warnings == []


def test_a_gain_that_holm_does_not_bear_out_is_not_announced(tmp_path):
    recipe = recipe_of(grid={"regularizer": ["none", "bia"], "regularizer.weight": [1, 2, 3, 4]})
    report = written(recipe, tmp_path, gaining(2.0, 3.0, 4.0))
    assert set(report.csv("comparisons").verdict) == {"better"}
    assert "none is better and 4 are inconclusive" in report.report.finding
    assert "chosen on hidden labels" in report.report.finding


def test_runs_without_a_result_show_as_such_and_break_only_their_own_pair(tmp_path):
    outcomes = {("bia", 0): "diverged", ("none", 1): "failed", ("bia", 2): "pending"}
    report = written(
        recipe_of(seeds=[0, 1, 2, 3, 4]),
        tmp_path,
        lambda run: outcomes.get((run.regularizer_name, run.seed), gaining(0, 100, 0, 1, 2)(run)),
    )
    assert (report.csv("comparisons").n[0], report.csv("comparisons").delta[0]) == (2, 1.5)
    _, baseline, bia, delta = report.rows()
    assert "4 seeds, 1 failed" in baseline[1]
    assert "3 seeds, 1 diverged, 1 pending" in bia[1]
    assert "(n=2)" in delta[1]
    assert "1 failed, 1 diverged, 1 pending" in report.report.finding
    assert any("SimGCD + BIA, seed 0 (the loss is not finite)" in text for text in report.report.warnings)


def test_every_seed_of_the_headline_averages_the_same_cells(tmp_path):
    def accuracy(run):
        if run.method.name == "cms" and run.terms:
            return 90.0 if run.seed == 0 else "pending"
        return 50.0 + bool(run.terms) * (1 + run.seed / 10)

    finding = written(recipe_of(grid=GRID | {"regularizer": ["none", "bia"]}), tmp_path, accuracy).report.finding
    assert "+1.1 points of All accuracy, averaged over 1 of 2 cells" in finding


def test_against_another_regularizer_pairs_equal_weights(tmp_path):
    grid = {"regularizer": ["none", "bia", "vicreg"], "regularizer.weight": [1, 2]}

    def accuracy(run):
        return 50.0 + run.seed + run.settings.get("regularizer.weight", 0) * (3 if run.regularizer_name == "bia" else 5)

    report = written(recipe_of(["report.against=BIA"], grid=grid), tmp_path, accuracy)
    rows = report.csv("comparisons").query("metric == 'acc_all'")
    assert rows[["regularizer", "against", "delta"]].to_numpy().tolist() == [["vicreg", "bia", 2], ["vicreg", "bia", 4]]
    assert "compared with BIA" in report.report.finding
    assert any("same Δ" in text for text in report.report.warnings)


@pytest.mark.parametrize(
    ("fact", "other", "words"),
    [
        ("environment", ENVIRONMENT | {"versions": {"torch": "3.0"}}, "differ in versions: torch 2.9.1 and 3.0"),
        ("environment", ENVIRONMENT | {"device": "H100"}, "differ in device: cpu and H100"),
        ("weights", "decaf", "differ in the weights"),
        ("data", DATA | {"split": "other"}, "differ in the split"),
        ("data", DATA | {"fingerprint": "other"}, "differ in the images"),
    ],
)
def test_unlike_runs_are_warned_of(tmp_path, fact, other, words):
    (warning,) = written(recipe_of(), tmp_path, **{fact: lambda run: run.terms and other}).report.warnings
    assert words in warning


@pytest.mark.parametrize(
    ("overrides", "warns"), [([], True), (["backbone.feature_dim=16"], False), (["backbone.weights=random"], False)]
)
def test_features_with_far_fewer_dimensions_than_classes_are_warned_of(tmp_path, overrides, warns):
    report = written(recipe_of(overrides), tmp_path, data=lambda run: DATA | {"classes": 4000}).report
    assert any("have collapsed in Digits, SimGCD" in warning for warning in report.warnings) == warns


def test_a_split_that_the_seed_varies_is_said_and_not_warned_of(tmp_path):
    recipe = recipe_of(["train.view_bank=4"], vary=["split"])
    report = written(recipe, tmp_path, data=lambda run: DATA | {"split": str(run.seed)})
    assert report.report.warnings == []
    assert "Seeds vary initialisation, batches and the split; the view bank is fixed" in report.text("tables/main.md")


def test_moved_data_and_missing_scores_are_warned_of(tmp_path):
    written(recipe_of(dataset={"name": "folder", "root": "/old/place/birds"}), tmp_path)
    moved = recipe_of(["evaluate.k=both"], dataset={"name": "folder", "root": "/new/birds"})
    report = written(moved, tmp_path, lambda run: "pending")
    assert "…/birds" in report.report.warnings[0]
    assert "6 trained runs must still be scored" in report.report.warnings[1]
    assert "3 not scored" in report.rows("main-estimated-k")[1][1]


def test_a_missing_metric_is_left_blank(tmp_path):
    report = written(recipe_of(), tmp_path, lambda run: np.nan if run.terms else noisy_accuracy(run))
    assert report.csv("comparisons").n.eq(0).all()
    assert "nan" not in report.text("tables/main.md")


def test_settings_averaged_over_different_cells_are_not_ranked(tmp_path):
    pair = {"regularizer": ["none", "bia"]}
    report = written(
        recipe_of(grid=[pair | {"regularizer.weight": [0.001]}, pair | {"train.lr": [0.1, 0.2]}]), tmp_path
    )
    assert "different cells" in report.report.finding
    assert "†" not in report.text("tables/effects.md")


def test_a_setting_with_no_result_is_not_called_inconclusive(tmp_path):
    gains = gaining(1.0, 1.1, 0.9)
    report = written(recipe_of(grid=GRID), tmp_path, lambda run: "diverged" if "vicreg" in str(run) else gains(run))
    assert "1 is better after Holm's correction, and 1 could not be tested" in report.report.finding


def test_tables_and_csv_correct_over_the_same_cells(tmp_path):
    pair = {"regularizer": ["none", "bia"]}
    grid = [pair | {"method": ["simgcd", "gcd"]}, pair | {"method": ["cms"], "evaluate.k": ["estimated"]}]
    report = written(recipe_of(grid=grid), tmp_path, gaining(1.0, 1.5, 0.9))
    in_csv = report.csv("comparisons").query("metric == 'acc_all'").p_holm
    assert [row[5] for row in report.rows("comparisons")[1:]] == [f"{p:.3f}" for p in in_csv[:2]]
