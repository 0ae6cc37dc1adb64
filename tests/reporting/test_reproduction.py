"""Whether a report says truly that our figures agree with the published ones."""

import numpy as np
import pytest

from harness.published.departures import departures, published_but_for_savings
from harness.recipe import load_recipe
from harness.reporting.report import write_report
from harness.reporting.reproduction import HIGHER, LOWER, Agreement
from harness.store.journal import event
from harness.store.results import read_results
from tests.reporting.made_up import DATA, fill_store
from tests.reporting.reading import written


def cub(**entries):
    pair = {"grid": {"regularizer": ["none", "bia"]}, "report": {"figures": []}}
    return load_recipe({"dataset": "cub", "seeds": [0, 1, 2], "train": {"epochs": 2, "view_bank": 4}} | pair | entries)


def test_each_cell_and_gain_is_judged_against_its_seeds_spread(tmp_path):
    recipe = cub(report={"figures": [], "departures": "re-encoded <b>images</b>"})
    report = written(recipe, tmp_path, lambda run: 57.0 + 0.1 * run.seed if run.terms else 60.0 + 0.2 * run.seed)
    # With three seeds the margin is 4.303 × √(4/3) = 4.97 standard deviations, and the printed figure's rounding.
    assert [row[:4] for row in report.rows("reproduction")[1:]] == [
        ["CUB, SimGCD", "60.2 ± 0.2", "60.7", "−0.5 (agrees, ±1.0)"],
        ["CUB, SimGCD + BIA", "57.1 ± 0.1", "62.1 a", "−5.0 (lower, ±0.5)"],
        ["Δ", "−3.1 ± 0.1", "+1.4", "−4.5 (lower, ±0.6)"],
    ]
    page = report.text("index.html")
    for difference in ("every row: a bank of 4 fixed views", "every row: 2 epochs in place of 200", "BIA: our reading"):
        assert difference in page
    assert "re-encoded &lt;b&gt;images" in page


def test_one_seed_is_not_judged(tmp_path):
    assert written(cub(seeds=[0]), tmp_path, lambda run: 60.7).rows("reproduction")[1][3] == "0.0 (one seed)"


@pytest.mark.parametrize(
    ("ours", "published", "verdict"),
    [
        ([55.0, 56.0, 57.5], 62.1, "inconclusive"),
        ([55.0, 56.0, 57.5], 57.5, "agrees"),
        ([55.0, 56.0, 57.5], 64.0, "lower"),
        ([37.41] * 3, 37.4, "agrees"),
        ([37.41] * 3, 37.0, "higher"),
    ],
)
def test_noisy_seeds_do_not_make_a_wide_gap_agree_and_equal_ones_leave_only_the_rounding(ours, published, verdict):
    assert Agreement.of(ours, published, 0.05).verdict == verdict


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_a_figure_from_our_own_distribution_differs_once_in_twenty(seeds):
    draws = np.random.default_rng(0).normal(60, 1, (3000, seeds + 1))
    verdicts = [Agreement.of(ours, theirs, 0).verdict for theirs, *ours in draws.tolist()]
    assert (verdicts.count(HIGHER) + verdicts.count(LOWER)) / len(verdicts) == pytest.approx(0.05, abs=0.012)


def test_another_experiment_or_another_split_is_not_compared(tmp_path):
    other_rate = written(cub(train={"epochs": 2, "lr": 0.01}), tmp_path / "rate")
    other_split = written(cub(), tmp_path / "split", data=lambda run: DATA | {"caveats": ["Another split."]})
    assert "reproduction" not in other_rate.names("tables") | other_split.names("tables")


@pytest.mark.parametrize(
    ("overrides", "figure", "expected"),
    [
        ({"method": "agglomerative", "train.view_bank": 4}, 37.0, []),
        ({"method": "cms"}, 67.1, ["the last epoch"]),
        ({"method": "cms", "method.selection": "authors", "train.precision": "bf16"}, 67.1, ["training in bf16"]),
        ({"method": "selex", "backbone.trainable_blocks": 1}, 78.7, ["1 of the backbone's", "the last", "aligned"]),
        ({"method": "dccl", "method.ramp_epochs": 5, "train.epochs": 9}, 63.5, ["a ramp of 5", "9 epochs", "the last"]),
        ({"method": "debgcd"}, 66.3, ["the last epoch"]),
        ({"method": "sptnet", "train.view_bank": 2}, 62.0, ["in the first stage, a bank", "the last", "training in"]),
    ],
)
def test_every_difference_from_the_paper_is_named(overrides, figure, expected):
    run = load_recipe({"dataset": "cub"}, overrides).runs[-1]
    assert published_but_for_savings(run).all == figure
    assert [found[: len(start)] for found, start in zip(departures(run), expected, strict=True)] == expected


def test_a_ramp_is_a_saving_only_in_a_shorter_run():
    assert published_but_for_savings(cub(method={"name": "protogcd", "ramp_epochs": 5}, train={}).runs[0]) is None


def test_our_reading_of_an_estimate_is_named_only_where_k_is_estimated(tmp_path):
    report = written(cub(method="pim", evaluate={"k": "both"}), tmp_path)
    tables = (report.text(f"tables/{name}.md") for name in ("reproduction", "reproduction-estimated-k"))
    assert ["PIM's estimate of K" in text for text in tables] == [False, True]


def test_methods_that_are_not_run_have_a_table_of_their_own(tmp_path):
    report = written(load_recipe({"dataset": "cub", "method": "agglomerative", "report": {"figures": []}}), tmp_path)
    assert report.labels() == ["Agglomerative", "Agglomerative, published"]
    assert ["ORCA, published", "35.3", "45.6", "30.2"] in report.rows("other-methods")


@pytest.mark.parametrize("checksums", [("aa", "aa"), ("aa", "bb"), (None, "bb")])
def test_twins_that_read_different_banks_are_pointed_out(checksums, tmp_path):
    recipe = cub(seeds=[0])
    store = fill_store(recipe, tmp_path / "runs")
    for record, checksum in zip(store.match(recipe.runs), checksums, strict=True):
        record.append(event("noted", notes={"view_bank_checksum": checksum} if checksum else {}))
    warnings = write_report(recipe, read_results(recipe.runs, store), tmp_path / "report").warnings
    assert any("different view banks" in warning for warning in warnings) == (len(set(checksums)) > 1)
