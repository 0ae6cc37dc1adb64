import io

import pytest
from rich.console import Console

from harness.recipe import load_recipe
from harness.reporting.terminal import main_table
from tests.reporting.made_up import DATA, recipe_of
from tests.reporting.reading import Written, written

PAIR = {"regularizer": ["none", "bia"]}
OWN_DATA = [{"name": "folder", "root": "/data/birds/train"}, {"name": "folder", "root": "/data/cars/train"}]


def test_the_main_table_has_the_fields_form(tmp_path):
    def accuracy(run):
        return (40.0 if "birds" in run.dataset.root else 60.0) + run.seed + bool(run.terms) * (2 + run.seed / 10)

    heading, baseline, bia, delta = written(recipe_of(grid={"dataset": OWN_DATA} | PAIR), tmp_path, accuracy).rows()
    assert heading[:5] == [
        "Method (3 seeds)",
        "birds/train All",
        "birds/train Old",
        "birds/train New",
        "cars/train All",
    ]
    assert heading[7] == "Average All"
    assert [baseline[0], *baseline[1::3]] == ["SimGCD", "41.0 ± 1.0", "61.0 ± 1.0", "51.0 ± 1.0"]
    assert [bia[0], *bia[1::3]] == ["+ BIA", "**43.1** ± 1.1", "**63.1** ± 1.1", "**53.1** ± 1.1"]
    # The seeds spread by 0.1, which is less than one of the 700 scored images.
    assert [delta[0], *delta[1::3]] == ["Δ", *["+2.1 ▲ [+1.7, +2.5]"] * 3]


def test_presets_are_columns_of_the_results_but_not_axes(tmp_path):
    grid = {"method": ["kmeans", "simgcd", "cms"], "train.batch_size": [32, 64]}
    report = written(recipe_of(grid=grid, seeds=[0]), tmp_path)
    assert report.labels() == ["k-means", *(f"{m}, batch size {b}" for m in ("SimGCD", "CMS") for b in (32, 64))]
    assert "train.lr" in report.csv("results")
    assert "no pair of regularizers" in report.report.finding


def test_rows_and_columns_can_be_chosen(tmp_path):
    grid = {"method": ["simgcd", "cms"], "train.batch_size": [32, 64], "regularizer.weight": [1, 2]} | PAIR
    overrides = ["report.rows=[train.batch_size]", "report.columns=regularizer.weight"]
    heading, baseline, bia, *rest = written(recipe_of(overrides, grid=grid, seeds=[0]), tmp_path).rows()
    assert heading[1::3] == ["Weight 1 All", "Weight 2 All"]
    assert [baseline[0], rest[1][0]] == ["batch size 32, SimGCD", "batch size 32, CMS"]
    assert "Accuracy (%) on Digits" in (tmp_path / "report/tables/main.md").read_text(encoding="utf-8")
    assert baseline[1] == baseline[4]
    assert bia[1] != bia[4]


def test_only_the_best_of_a_sweep_is_marked_as_chosen_on_hidden_labels(tmp_path):
    grid = {"dataset.label_noise": [0, 0.3], "regularizer.weight": [1, 3, 2]} | PAIR
    report = written(recipe_of(grid=grid, seeds=[0]), tmp_path, lambda run: 50.0 + sum(t.weight for t in run.terms))
    assert [row[0] for row in report.rows() if "†" in row[1]] == ["+ BIA, weight 3"] * 2
    assert [row[0] for row in report.rows() if "**" in row[1]] == ["+ BIA, weight 3"] * 2
    assert "† The best of its sweep, chosen on hidden labels" in report.text("tables/main.md")


def test_two_axes_give_a_matrix(tmp_path):
    grid = {"regularizer": ["vicreg"], "regularizer.variance": [10, 25], "regularizer.covariance": [1, 5]}

    def accuracy(run):
        return run.settings["regularizer.variance"] + run.settings["regularizer.covariance"]

    assert written(recipe_of(grid=grid, seeds=[0]), tmp_path, accuracy).rows("matrix") == [
        ["Covariance →", "Digits 1", "Digits 5"],
        ["SimGCD + VICReg", "", ""],
        ["variance 10", "11.0", "15.0"],
        ["variance 25", "26.0", "**30.0** †"],
    ]


def test_estimated_k_takes_the_main_table_and_the_headline(tmp_path):
    report = written(recipe_of(["evaluate.k=estimated"]), tmp_path, lambda run: 70.0 if run.terms else 60.0)
    assert report.rows()[1][1] == "30.0 ± 0.0"
    assert report.report.finding.startswith(
        "With K estimated, BIA is better than the baseline on Digits with SimGCD: +5.0"
    )
    assert report.rows("k-estimates")[1] == ["SimGCD", "12.0 ± 0.0", "20.0 ± 0.0", "10"]
    assert {"acc_all", "acc_all_estimated_k"} <= set(report.csv("comparisons").metric)


def test_balanced_accuracy_shows_where_classes_are_uneven(tmp_path):
    assert written(recipe_of(["dataset.imbalance=10"]), tmp_path).rows()[0][-1] == "Digits Balanced"


def test_a_second_stage_shows_its_start_and_both_costs(full_report):
    report = Written(full_report)
    rows = {row[0]: row for row in reversed(report.rows())}
    assert rows["started from SimGCD"][1] == rows["SimGCD"][1].replace("*", "")
    assert report.rows("stages")[1][3:] == ["61 ± 1", "61 ± 1"]


def test_overhead_is_paired_with_the_baseline(full_report):
    assert Written(full_report).rows("overhead")[2][1:] == ["11.10 ± 0.10", "900 ± 0", "+9.9 ± 0.1", "0.40 ± 0.00"]


def test_every_table_names_the_view_bank_and_marks_hidden_labels(full_report):
    report = Written(full_report)
    tables = {name: report.text(f"tables/{name}.md") for name in report.names("tables")}
    assert {"main", "main-estimated-k", "effects", "comparisons", "matrix", "geometry"} < set(tables)
    assert all("view bank of 4" in text for text in tables.values())
    assert all("‡ Selected on hidden" in text for name, text in tables.items() if not name.startswith("matrix"))


@pytest.mark.parametrize("epochs", [200, 100])
def test_published_figures_stand_beside_ours_only_where_the_settings_match(tmp_path, epochs):
    recipe = {"dataset": "cub", "train": {"epochs": epochs}, "grid": PAIR, "report": {"figures": []}}
    report = written(load_recipe(recipe), tmp_path, lambda run: 1.0)
    rows = {row[0]: row[1] for row in report.rows()}
    assert rows["SimGCD"] == "**1.0**"
    published = [rows.get(f"{label}, published") for label in ("SimGCD", "+ BIA", "ORCA")]
    assert published == (["60.7", "62.1 a", None] if epochs == 200 else [None] * 3)
    assert ("(a) The gain of 2.6" in report.text("tables/main.md")) == (epochs == 200)


def test_a_copy_of_the_data_with_another_split_gets_no_published_figure(tmp_path):
    recipe = load_recipe({"dataset": "cub", "grid": PAIR, "report": {"figures": []}})
    report = written(recipe, tmp_path, data=lambda run: DATA | {"caveats": ["This copy has another split."]})
    assert [row[0] for row in report.rows() if "published" in row[0]] == []
    assert "This copy has another split." in report.text("index.html")


def test_the_terminal_shows_whole_numbers_and_plain_text_in_80_columns(full_report):
    console = Console(file=io.StringIO(), width=80)
    console.print(main_table(full_report.main_tables))
    shown = console.file.getvalue()
    assert "[b]|" in shown
    assert "\x1b" not in shown
    assert all(text.replace("*", "") in shown for text in Written(full_report).rows()[2][1:])


def test_a_result_stands_only_under_the_value_that_it_was_run_with(tmp_path):
    grid = [PAIR | {"regularizer.weight": [0.001, 0.01]}, {"regularizer": ["vicreg"]}]
    report = written(recipe_of(["report.columns=regularizer.weight"], grid=grid), tmp_path, lambda run: 1.0)
    heading, *rows = report.rows()
    (vicreg,) = (row for row in rows if row[0] == "+ VICReg")
    assert {title.split()[1].rstrip(":,") for title, text in zip(heading, vicreg, strict=True) if "1.0" in text} == {
        "0.004"
    }


def test_what_the_grid_gives_one_method_alone_is_named(tmp_path):
    report = written(recipe_of(grid=[{"method": ["gcd"], "dataset": [{"label_noise": 0.3}]}, {}]), tmp_path)
    assert report.labels() == ["GCD, label noise 0.3", "SimGCD, label noise 0"]


def test_rows_can_be_grouped_by_regularizer(tmp_path):
    report = written(recipe_of(["report.rows=regularizer"], grid=PAIR | {"method": ["simgcd", "gcd"]}), tmp_path)
    named = [label for label in report.labels() if "GCD" in label]
    assert named == ["Baseline, SimGCD", "Baseline, GCD", "BIA, SimGCD", "BIA, GCD"]
