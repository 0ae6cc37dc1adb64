"""Ablations, names, ranks, and what a page or a caption says once."""

import hashlib
from dataclasses import replace

import pytest

from harness.recipe import load_recipe
from harness.reporting.formats.labels import label_prefix
from harness.reporting.statistics import critical_rank_gap
from tests.manual import ROOT
from tests.reporting.made_up import BASE, HOSTILE, recipe_of
from tests.reporting.reading import written
from tests.reporting.test_any_axis import ABLATION, BACKBONES, PAIR, RAPL
from tests.reporting.test_settings import PLUGIN


def reported(folder, *accuracy, report=None, **entries):
    return written(recipe_of(report={"figures": []} | (report or {}), **entries), folder, *accuracy)


def study():
    overrides = ["report.figures=[]", "dataset.root=/data/cifar100-6k", "seeds=[0, 1]"]
    return load_recipe(ROOT / "reports/cifar100-study.yaml", overrides)


@pytest.mark.slow
def test_the_studys_table_has_a_row_for_each_cell_and_says_once_what_is_common(tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_DATA", "/data")
    report = written(study(), tmp_path)
    heading, *rows = report.rows()
    assert len(rows) == 23
    assert [row[0] for row in rows[:4]] == ["k-means", "SimGCD", "+ BIA, weight 0.001", "+ BIA, weight 0.004"]
    assert "SimGCD, label noise 0.3" in report.labels()
    caption = report.text("tables/main.md").splitlines()[0]
    assert "Backbone: facebook/dinov2-small at 112 pixels." in caption
    assert "Unless stated: label noise 0; lr 0.03 for SimGCD; lr 0.01 for CMS." in caption
    tests = report.csv("comparisons").query("metric == 'acc_all'")
    beside = [dict(zip(heading, row, strict=True)) for row in rows if row[0].startswith("+")]
    deltas = sorted(float(row["Δ from the baseline All"].split()[0].replace("−", "-")) for row in beside)
    assert deltas == pytest.approx(sorted(tests.delta), abs=0.051)
    assert sorted(row[heading[-1]] for row in beside) == sorted(tests.verdict)


def test_a_setting_that_only_some_rows_have_is_always_said(tmp_path):
    grid = {"regularizer": [{"name": "bia", "weight": 1}, {"name": "bia", "gradient_share": 0.1}]}
    assert reported(tmp_path, grid=grid, seeds=[0]).labels() == [
        "SimGCD + BIA, weight 1",
        "SimGCD + BIA, gradient share 0.1",
    ]


def test_backbones_are_no_sweep_and_each_has_its_own_bold(tmp_path):
    def accuracy(run):
        return 50.0 + 10 * BACKBONES.index(run.backbone.name) + bool(run.terms)

    report = reported(tmp_path, accuracy, grid={"backbone": BACKBONES} | PAIR, seeds=[0])
    assert [row[1] for row in report.rows() if "**" in row[1]] == ["**51.0**", "**61.0**"]
    assert "†" not in report.text("index.html")


def test_each_backbones_sweep_has_its_own_best(tmp_path):
    grid = {"backbone": BACKBONES, "train.lr": [0.1, 0.2]}
    report = reported(tmp_path, lambda run: 100 * run.train.lr, grid=grid, seeds=[0])
    assert ["†" in row[1] for row in report.rows()[1:]] == [False, True] * 2


@pytest.mark.parametrize(
    ("parts", "headings"),
    [
        (None, ["Cra", "Reg", "Contrast pcl"]),
        ({"A": "method.cra_weight", "B": {"method.reg_weight": 1}, "C": {"method": {"contrast": "pcl"}}}, [*"ABC"]),
    ],
)
def test_an_ablation_has_a_tick_for_each_part(tmp_path, parts, headings):
    def accuracy(run):
        method = run.section("method")
        return 1.0 * bool(method["cra_weight"]) + 2 * method["reg_weight"] + 4 * (method.get("contrast") == "pcl")

    grid = {"method": [*ABLATION, "rapl"]}
    heading, *rows = reported(tmp_path, accuracy, report={"parts": parts}, grid=grid, seeds=[0], **RAPL).rows(
        "ablation"
    )
    assert heading[1:4] == headings
    scores = [float(row[4].strip("*")) for row in rows]
    assert scores == [sum(2**at for at in range(3) if row[1 + at] == "✓") for row in rows]
    assert sorted(scores) == [3, 5, 6, 7]


def test_the_terms_of_a_sum_are_parts_but_one_regularizer_is_no_ablation(tmp_path):
    grid = {"regularizer": ["none", "bia", "vicreg", {"terms": ["bia", "vicreg"]}]}
    rows = reported(tmp_path, grid=grid, seeds=[0]).rows("ablation")
    assert [row[1:3] for row in rows] == [["BIA", "VICReg"], ["", ""], ["✓", ""], ["", "✓"], ["✓", "✓"]]
    assert not {"ablation", "ranks"} & reported(tmp_path, seeds=[0]).names("tables")


def test_a_ticked_weight_with_several_values_stays_in_the_labels(tmp_path):
    grid, parts = {"method.entropy_weight": [0, 1, 2]}, {"Entropy": "method.entropy_weight"}
    rows = reported(tmp_path, report={"parts": parts}, grid=grid, seeds=[0]).rows("ablation")[1:]
    assert [row[:2] for row in rows] == [[f"SimGCD, entropy weight {at}", "✓" * bool(at)] for at in range(3)]


def test_any_row_can_be_named(tmp_path):
    names = {"Theirs": {"method": "cms"}, "Ours": {"method": "cms", "regularizer": "bia", "train.lr": 0.2}}
    names["Slow"] = {"train.lr": 0.1}
    grid = {"method": ["simgcd", "cms"], "train.lr": [0.1, 0.2]} | PAIR
    report = reported(tmp_path, report={"names": names}, grid=grid, seeds=[0])
    assert report.labels()[::2] == ["SimGCD, Slow", "SimGCD, lr 0.2", "Theirs, Slow", "Theirs, lr 0.2"]
    assert report.labels()[1::2] == ["+ BIA", "+ BIA", "+ BIA", "Ours"]
    assert report.labels("comparisons")[-1] == "Digits, Ours"


def test_a_name_is_text_in_the_first_line(tmp_path):
    settings = {"against": {"method": "simgcd"}, "names": {HOSTILE: {"method": "cms"}}}
    report = reported(tmp_path, report=settings, grid={"method": ["simgcd", "cms"]}, seeds=[0])
    assert "<script>alert(1)</script>" in report.report.finding.partition("points")[0]
    assert "<script>alert" not in report.text("index.html")


def test_average_ranks_follow_from_the_results(tmp_path):
    def accuracy(run):
        scores = {"simgcd": [1, 9, 5], "cms": [2, 3, 5], "kmeans": [3, 1, 4], "gcd": [9, 9, "failed"]}
        return scores[run.method.name][["cub", "cars", "pets"].index(run.reader.name)]

    grid = {"dataset": ["cub", "cars", "pets"], "method": ["kmeans", "cms", "simgcd", "gcd"]}
    report = reported(tmp_path, accuracy, grid=grid, seeds=[0])
    scores = report.csv("results").query("method != 'gcd'").pivot_table("acc_all", "method", "dataset")
    expected = scores.rank(ascending=False).mean(axis=1).sort_values()
    assert [float(row[-1].strip("*")) for row in report.rows("ranks")[1:]] == pytest.approx(list(expected), abs=0.005)
    assert report.rows("ranks")[2][:4] == ["SimGCD", "3", "1", "1.5"]
    assert "on every data set: GCD." in report.text("tables/ranks.md")


def test_the_critical_gap_of_two_rivals_is_the_sign_tests():
    assert critical_rank_gap(2, 16) == pytest.approx(1.95996 / 4, abs=1e-4)


def test_reports_have_labels_of_their_own_that_survive_more_seeds():
    def prefix(*overrides, tag=None):
        return label_prefix(load_recipe("quickstart", overrides).tagged(tag))

    assert prefix() == prefix("seeds=[0]") == "quickstart"
    others = [prefix(tag="v2"), *map(prefix, ["report.against=bia", "name=鳥", "name=猫", "name=a b", "name=a_b"])]
    others += [label_prefix(recipe_of(dataset=name)) for name in ("cub", "cars")]
    assert len({prefix(), *others}) == 9


def test_the_page_names_each_plug_ins_files_and_their_hashes(tmp_path):
    (tmp_path / "shown_helper.py").write_text("SCALE = 2\n")
    (tmp_path / "shown.py").write_text(f"import shown_helper\n{PLUGIN}")
    page = reported(tmp_path, grid={"regularizer": [f"{tmp_path}/shown.py:Mine"]}, seeds=[0]).text("index.html")
    for name in ("shown.py", "shown_helper.py"):
        assert f"{name}, SHA-256 {hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()[:16]}" in page
    assert "shown.py:Mine (regularizer)" in page


def test_a_rank_says_when_it_rests_on_fewer_seeds(tmp_path):
    def accuracy(run):
        return "diverged" if (run.method.name, run.reader.name) == ("cms", "cars") and run.seed else 50.0

    report = reported(tmp_path, accuracy, grid={"dataset": ["cub", "cars"], "method": ["kmeans", "cms", "simgcd"]})
    assert "accuracy over 3 seeds" in report.text("tables/ranks.md")
    assert "Cars, CMS has 1." in report.text("tables/ranks.md")


def test_shared_views_are_a_protocol_and_no_sweep(tmp_path):
    assert "†" not in reported(tmp_path, grid={"train.shared_views": [False, True]}).text("tables/main.md")


def test_an_imported_row_keeps_its_mark_under_a_name_and_counts_its_seeds(tmp_path):
    source = BASE | {"report": {"figures": [], "names": {"Ours": {"method": "mine"}}}}
    recipe = load_recipe(source, imported=lambda recipe: ["mine"])
    runs = recipe.runs + [run.as_imported("mine", recipe.name) for run in recipe.runs[:2]]
    label, first, *_ = written(replace(recipe, runs=runs), tmp_path).rows()[-1]
    assert label == "Ours (imported)"
    assert "2 seeds, 1 not imported" in first


def test_a_profiled_recipe_leads_with_its_verdict_too(tmp_path):
    finding = reported(tmp_path, lambda run: 50.0 + 9 * bool(run.terms), train={"profile": True}).report.finding
    assert finding.startswith("BIA is better than the baseline on Digits")
    assert "BIA takes 0.40% of a training step" in finding


@pytest.mark.parametrize(("shares", "marked"), [([0.1], 0), ([0.1, 0.2], 1)])
def test_a_weight_beside_a_share_is_no_sweep(tmp_path, shares, marked):
    report = reported(tmp_path, grid=[PAIR, {"regularizer": ["bia"], "regularizer.gradient_share": shares}])
    assert [sum("†" in row[1] for row in report.rows(table)) for table in ("main", "effects")] == [marked] * 2


def test_a_methods_effect_names_the_regularizers_that_it_is_averaged_over(tmp_path):
    grid, against = {"method": ["simgcd", "cms"]} | PAIR, {"against": {"method": "simgcd"}}
    report = reported(tmp_path, lambda run: 50.0 - 2 * len(run.method.name), grid=grid, report=against)
    assert report.report.finding.startswith("CMS is better than SimGCD on Digits, with and without BIA: +6.0 points")
