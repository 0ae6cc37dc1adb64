import re

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from scipy import stats

from harness.errors import InputError
from harness.planning.plan import recipe_warnings
from harness.recipe import load_recipe
from harness.recipe.report_settings import references
from harness.reporting.analysis import analyse
from harness.reporting.cautions import cautions
from harness.reporting.report import write_report
from harness.reporting.statistics import holm, seeds_to_detect, t_test
from harness.store.results import Result
from tests.reporting.made_up import DATA, noisy_accuracy, recipe_of, results_of
from tests.reporting.reading import written

PAIR = {"regularizer": ["none", "bia"]}
BACKBONES = ["vit_base_patch16_224.dino", "facebook/dinov2-small"]
RAPL = {"dataset": {"name": "digits", "task": "ncd"}}
ABLATION = [{"name": "rapl", "contrast": "vcl"}, {"name": "rapl", "cra_weight": 0}, {"name": "rapl", "reg_weight": 0}]


def against(value, **entries):
    return recipe_of(report={"against": value, "figures": []}, **entries)


def pairs(recipe, *keys):
    """Each compared cell's values of these settings, and its reference's."""
    values = {run.cell: tuple(map(run.settings.get, keys)) for run in recipe.runs}
    return {values[cell]: values.get(other) for cell, other in references(recipe.report, recipe.runs).items()}


def test_methods_are_tested_as_scipy_would_although_their_presets_differ(tmp_path):
    recipe = against({"method": "SimGCD"}, grid={"dataset": ["cub", "cars"], "method": ["simgcd", "cms", "kmeans"]})
    report = written(recipe, tmp_path, data=lambda run: DATA | {"images": 50_200})
    scores = report.csv("results").set_index(["dataset", "method", "seed"]).sort_index().acc_all
    rows = report.csv("comparisons").query("metric == 'acc_all'")
    assert list(rows.method) == ["cms", "kmeans"] * 2
    for row in rows.itertuples():
        test = stats.ttest_rel(scores[row.dataset, row.method], scores[row.dataset, "simgcd"])
        assert (row.ci_low, row.ci_high, row.p) == pytest.approx((*test.confidence_interval(), test.pvalue))
    assert list(rows.p_holm) == pytest.approx(holm(list(rows.p)))
    assert set(rows.against) == {"method: SimGCD"}
    assert report.labels("effects") == ["CMS", "k-means"]
    assert "Δ from SimGCD" in report.labels()
    assert "Of 2 methods compared with SimGCD" in report.report.finding


def test_a_pair_agrees_in_whatever_else_the_grid_varies():
    grid = {"method": ["simgcd", "cms"], "train.batch_size": [32, 64], "method.sup_weight": [0.35, 0.5]} | PAIR
    keys = "method.name", "train.batch_size", "method.sup_weight", "regularizer.name"
    for axis, value in enumerate([{"method": "simgcd"}, {"train": {"batch_size": 32}}, {"method.sup_weight": 0.35}]):
        found = pairs(against(value, grid=grid), *keys)
        assert len(found) == 8
        for cell, reference in found.items():
            assert [at for at in range(4) if cell[at] != reference[at]] == [axis]


def test_several_keys_name_one_reference_for_all(tmp_path):
    recipe = against({"method": "simgcd", "regularizer": None}, grid={"method": ["simgcd", "cms"]} | PAIR)
    assert set(pairs(recipe, "method.name", "regularizer.name").values()) == {("simgcd", "none")}
    assert written(recipe, tmp_path).labels("effects") == ["SimGCD + BIA", "CMS", "CMS + BIA"]


def test_a_backbone_is_compared_within_each_method(tmp_path):
    recipe = against({"backbone": BACKBONES[0]}, grid={"backbone": BACKBONES, "method": ["simgcd", "cms"]})
    report = written(recipe, tmp_path, lambda run: 50.0 + (2 + run.seed / 10) * ("v2" in run.backbone.name))
    assert report.report.finding.startswith(
        f"Backbone {BACKBONES[1]} is better than backbone {BACKBONES[0]} on Digits with SimGCD and CMS: +2.1 points"
    )


def test_other_data_or_another_backbone_is_never_the_reference():
    others = [{"dataset.label_noise": [0.3]}, {"backbone": BACKBONES[1:]}, {}]
    recipe = against({"method": "simgcd"}, grid=[{}, *(one | {"method": ["cms"]} for one in others)])
    assert list(pairs(recipe, "dataset.label_noise", "backbone.name").values()) == [None, None, (0, BACKBONES[0])]
    assert "one cell with method: simgcd" in recipe_warnings(recipe)[0]


def test_a_difference_besides_the_axis_is_named_and_not_averaged_in(tmp_path):
    recipe = against({"method": "simgcd"}, grid=[{}, {"method": ["cms"], "train.lr": [0.2, 0.3]} | PAIR])
    expected = [f"CMS, lr {rate}{more}" for rate in (0.2, 0.3) for more in ("", " + BIA")]
    assert written(recipe, tmp_path).labels("effects") == expected


def test_a_methods_bare_name_is_the_whole_method_among_its_ablations(tmp_path):
    recipe = against({"method": "rapl"}, grid={"method": [*ABLATION, "rapl"]}, **RAPL)
    found = pairs(recipe, "method.contrast", "method.cra_weight", "method.reg_weight")
    assert list(found.values()) == [("pcl", 0.6, 1)] * 3
    report = written(recipe, tmp_path)
    assert report.labels("effects") == ["RAPL, contrast vcl", "RAPL, cra weight 0", "RAPL, reg weight 0"]
    assert "†" not in report.text("index.html")


@pytest.mark.parametrize("override", ["report.against={method: cms}", "report.against.method=cms"])
def test_the_command_line_can_name_the_axis(override):
    assert recipe_of([override], grid={"method": ["simgcd", "cms"]}).report.against == {"method": "cms"}


@pytest.mark.parametrize(
    ("report", "words"),
    [
        ({"against": {"method": "simgdc"}}, "Did you mean 'simgcd'?"),
        ({"against": {"lr": 0.2}}, "Choose from: train.lr."),
        ({"against": {"train.lr": 0.7}}, "Choose from: 0.2, 0.3."),
        ({"against": "simgcd"}, "Write against: {method: simgcd}."),
        ({"against": {"method": "simgcd"}}, "by its value of train.lr"),
        ({"against": {"method": "kmeans", "train.lr": 0.2}}, "no run has all of"),
        ({"against": {"method": ["simgcd"]}}, "should name one method"),
        ({"against": ["simgcd"]}, "such as {method: simgcd}"),
        ({"names": {"simgcd": "Ours"}}, "should say what 'simgcd' names"),
        ({"names": {"Ours": {"method": "cms"}}}, "no run has method: cms"),
        ({"parts": ["method.sup_weight"]}, "should be a mapping"),
        ({"parts": {"Labels": "sup_weight"}}, "Did you mean 'method.sup_weight'?"),
    ],
)
def test_mistakes_name_their_cause(report, words):
    with pytest.raises(InputError) as raised:
        recipe_of(report=report, grid={"method": ["kmeans", "simgcd"], "train.lr": [0.2, 0.3]})
    assert words in str(raised.value)


def test_a_pinned_method_leaves_the_recipes_reference_idle():
    recipe = {"dataset": "digits", "grid": {"method": ["simgcd", "cms"]}, "report": {"against": {"method": "simgcd"}}}
    assert len(load_recipe(recipe, ["method=cms"]).runs) == 1


@pytest.mark.parametrize("twice", [{"evaluate.k": ["known", "both"]}, {"regularizer.label": ["one", "two"]}])
def test_a_test_that_has_two_rows_is_corrected_for_once(tmp_path, twice):
    def scoring(grid):
        def accuracy(run):
            return 50.0 + bool(run.terms) * (len(run.method.name) + run.seed)

        recipe = recipe_of(grid=grid)
        return analyse(recipe, results_of(recipe, tmp_path / str(len(grid)), accuracy)).scorings[0]

    grid = {"method": ["simgcd", "cms"]} | PAIR
    once, doubled = scoring(grid), scoring(grid | twice)
    assert (len(doubled.references), doubled.tests) == (4, 2)
    assert set(doubled.p_holm.values()) == set(once.p_holm.values())
    assert {(len(one.cells), one.p_holm) for one in doubled.effects} == {(2, once.effects[0].p_holm)}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(0.15, 3), st.floats(0.01, 30), st.sampled_from([0.05, 0.005]))
def test_the_seeds_needed_are_the_fewest_with_four_chances_in_five(size, spread, alpha):
    def power(n):
        return stats.nct.sf(stats.t.isf(alpha / 2, n - 1), n - 1, size * n**0.5)

    needed = seeds_to_detect(-size * spread, spread, 2, alpha)
    assert power(needed - 1) < 0.8 <= power(needed)


def test_that_many_seeds_give_a_verdict_four_times_in_five():
    draws = np.random.default_rng(0).normal(0.7, 1, (2000, seeds_to_detect(0.7, 1, 2)))
    assert np.mean([t_test(list(row)).verdict == "better" for row in draws]) == pytest.approx(0.81, abs=0.03)
    assert seeds_to_detect(0, 1, 2) is seeds_to_detect(0.01, 1, 2) is None


@pytest.mark.parametrize(("method", "runs"), [("simgcd", 2), ("sptnet", 3)])
def test_an_inconclusive_comparison_says_how_many_more_seeds_and_their_time(tmp_path, method, runs):
    report = written(recipe_of(method=method), tmp_path, lambda run: 50.0 + bool(run.terms) * (-1, 1, 3)[run.seed])
    # Half a standard deviation takes 34 pairs, and a made-up run takes 61 seconds on average.
    row, time = report.csv("comparisons").iloc[0], {2: "63 min", 3: "1.6 h"}[runs]
    assert (row.more_seeds, row.more_seconds) == (31, 31 * 61 * runs)
    assert f"31 more seeds would probably settle it, in about {time}" in report.report.finding
    assert report.rows("effects")[1][-1] == f"31 ({time})"


def test_a_verdict_asks_for_no_more_seeds_and_a_correction_for_more(tmp_path):
    recipe = recipe_of(grid=PAIR | {"regularizer.weight": [1, 2, 3, 4]})
    report = written(recipe, tmp_path, lambda run: 50.0 + bool(run.terms) * (2 + run.seed))
    assert report.csv("comparisons").more_seeds.isna().all()
    assert report.rows("effects")[1][-1].split()[0] == str(seeds_to_detect(3, 1, 2, 0.05 / 4) - 3)


AXES = {
    "dataset": ["cub", "cars"],
    "method": ["simgcd", "kmeans", "sptnet", "cms"],
    "backbone": BACKBONES,
    "regularizer": ["none", "bia", "vicreg"],
    "train.lr": [0.1, 0.2, 0.3],
    "method.sup_weight": [0, 0.35],
    "dataset.label_noise": [0, 0.3],
}
GRIDS = st.fixed_dictionaries(
    {}, optional={key: st.lists(st.sampled_from(one), min_size=1, max_size=2, unique=True) for key, one in AXES.items()}
)


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(GRIDS, min_size=1, max_size=2), st.sampled_from(list(AXES)))
def test_any_grid_has_a_report_whose_titles_tell_its_cells_apart(tmp_path_factory, grids, axis):
    try:
        recipe = against({axis: AXES[axis][0]}, grid=[{axis: AXES[axis][:2]} | grids[0], *grids[1:]], seeds=[0, 1])
    except InputError:
        reject()
    results = [Result(run, "finished", metrics={"acc_all": noisy_accuracy(run)}, data=DATA) for run in recipe.runs]
    analysis = analyse(recipe, results)
    assert len({cell.title() for cell in analysis.cells}) == len({str(cell.place) for cell in analysis.cells})
    (scoring,) = analysis.scorings
    assert len({effect.title for effect in scoring.effects}) == len(scoring.effects)
    for cell, reference in scoring.references.items():
        assert cell.run.dataset == reference.run.dataset or axis.startswith("dataset")
    (table,) = write_report(recipe, results, tmp_path_factory.mktemp("report")).main_tables
    assert {len(row.entries) for block in table.blocks for row in block} == {len(table.columns)}


def test_a_weight_is_paired_with_a_weight_and_a_share_with_a_share():
    strengths = [{"name": "bia", "weight": 0.1}, {"name": "bia", "gradient_share": 0.1}]
    recipe = against({"method": "simgcd"}, grid={"method": ["simgcd", "cms"], "regularizer": ["none", *strengths]})
    found = pairs(recipe, "regularizer.weight", "regularizer.gradient_share")
    assert found == {one: one for one in [(None, None), (0.1, None), (None, 0.1)]}


def test_a_fixed_split_is_not_the_reference_of_one_that_the_seeds_vary():
    recipe = against({"method": "simgcd"}, grid=[{}, {"method": ["cms"], "vary": [["split"]]}])
    assert [*references(recipe.report, recipe.runs).values()] == [None]


@pytest.mark.parametrize(
    ("axis", "first", "second", "named"),
    [
        ("train.batch_size", {"train.batch_size": 32}, {"train.batch_size": 64, "train.lr": 0.3}, "lr"),
        ("backbone", {"backbone": BACKBONES[0]}, {"backbone": BACKBONES[1], "train.epochs": 9}, "epochs"),
        ("method", {"method": "simgcd"}, {"method": "cms", "backbone.weights": "random"}, "backbone weights"),
        ("method", {"method": "simgcd"}, {"method": "cms", "train.lr": 0.3}, None),
    ],
)
def test_a_second_change_within_a_pair_is_warned_of(axis, first, second, named):
    grid = [{key: [value] for key, value in cell.items()} for cell in (first, second)]
    recipe = against({axis: first[axis]}, grid=grid)
    results = [Result(run, "finished", metrics={"acc_all": noisy_accuracy(run)}, data=DATA) for run in recipe.runs]
    found = re.findall("a pair differs in (.*?), so", " ".join(cautions(analyse(recipe, results))))
    assert found == [named] * bool(named)


def test_a_pinned_name_excuses_the_recipes_report_but_not_a_typed_mistake():
    entries = {"grid": {"method": ["simgcd", "cms"]}, "report": {"names": {"Theirs": {"method": "simgcd"}}}}
    assert len(recipe_of(["method=cms", "report.names.Ours={method: cms}"], **entries).report.names) == 2
    for typed in ("report.against.method=csm", "report.against={method: csm}", "report.names.Ours={method: csm}"):
        with pytest.raises(InputError, match="no run has method: csm"):
            recipe_of(["method=cms", typed], **entries)


def test_null_on_the_command_line_clears_whatever_cannot_be_that_text():
    entries = {"regularizer": {"gradient_share": 0.1}, "report": {"against": "bia"}, "vary": "split"}
    cleared = recipe_of(["regularizer.gradient_share=null", "report.against=null", "vary=null"], **entries)
    assert [run.key for run in cleared.runs] == [run.key for run in recipe_of().runs]
    assert cleared.report.against == "none"
    assert not any(run.terms for run in recipe_of(["regularizer=null"]).runs)
    assert recipe_of(["regularizer.label=null"]).runs[-1].settings["regularizer.label"] == "null"
    assert recipe_of(["dataset.root="], dataset={"name": "cub", "root": "/data"}).runs[0].dataset.root is None
    with pytest.raises(InputError, match="null should be a valid integer"):
        recipe_of(["train.epochs=null"])
