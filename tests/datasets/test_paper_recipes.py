"""The paper's recipes, resolved without any data, and the published figures that they stand beside."""

from functools import cache
from pathlib import Path

import pytest

import harness.published
from harness.published import published_for, published_k, published_overhead, quoted_k_rows, quoted_rows
from harness.published.figures import read_table
from harness.published.flags import NOTES
from harness.recipe import load_recipe
from harness.recipe.shipped import shipped_recipes

# Each recipe's cells, and the tables that it reproduces.
RECIPES = {
    "main-fine": (3 * (5 * 2 + 1), ["1"]),
    "main-coarse": (3 * (5 * 2 + 1), ["2"]),
    "unknown-k": (6 * 3, ["3"]),
    "competitors": (3 * 2 * (4 + 3), ["5"]),
    "vicreg-sweep": (3 * 3 * 3, ["A1", "A2", "A3"]),
    "isotropy-batch": (4 * 3, ["A4"]),
    "batch-size": (3 * 2 * 2 * 3, ["A7", "A8"]),
    "label-noise": (3 * 2 * 2, ["A9", "A10"]),
    "imbalance": (2 * 4, ["A11"]),
    "patch-tokens": (3 * 2 * 2 * 2, ["A12", "A13"]),
    "sensitivity": (2 * (1 + 7) + 2 * 2 * 5, []),
    "geometry": (3 * 2 * 2, []),
    "bures-vs-nuclear": (2, []),
    "overhead": (4 * 2 + 3 * 2, []),
}
# The same for the RAPL paper's, whose cells include each distinct pre-training.
RAPL_RECIPES = {
    "rapl-ablation": (5 * (4 + 3), ["5"]),
    "rapl-datasets": (4 * (3 + 2), ["7"]),
    "rapl-baselines": (5 * (6 + 4) + 5 * 2, []),
    "rapl-supervised": (5, ["8"]),
    "rapl-splits": (5 * 2, ["9"]),
}
WITH_K_KNOWN = ["activegcd", "dccl", "debgcd", "orca", "pim", "promptcal", "protogcd"]
# The methods that those papers only quote, with the ones that have a printed accuracy.
QUOTED_RECIPES = {
    "other-methods-fine": (3 * (7 * 2 + 2), WITH_K_KNOWN),
    "other-methods-coarse": (3 * (7 * 2 + 2), WITH_K_KNOWN),
    "other-methods-unknown-k": (6 * 3 * 2, ["gpc", "pim"]),
    "dinov2": (3 * (5 * 2 + 1), ["debgcd", "gcd", "kmeans", "protogcd", "selex", "simgcd"]),
    "maskcov": (5, ["maskcov"]),
}
EVERY_RECIPE = RECIPES | RAPL_RECIPES | QUOTED_RECIPES


@cache
def runs_of(name):
    return load_recipe(f"paper/{name}").runs


def one_run(overrides=(), method="simgcd", dataset="cub"):
    return load_recipe({"dataset": dataset, "method": method, "regularizer": "bia"}, overrides).runs[-1]


def test_every_shipped_recipe_resolves_and_says_how_to_launch_it():
    assert {name for name in shipped_recipes() if name.startswith("paper/")} == {
        f"paper/{name}" for name in EVERY_RECIPE
    }
    for name, path in shipped_recipes().items():
        recipe = load_recipe(name)
        assert recipe.runs
        assert f"bia {'search' if recipe.search else 'run'} {name}" in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", EVERY_RECIPE)
def test_a_recipe_has_three_seeds_of_each_cell(name):
    assert sorted(run.seed for run in runs_of(name)) == sorted([0, 1, 2] * EVERY_RECIPE[name][0])


def test_recipes_share_their_equal_runs():
    def keys(name):
        return {run.key for run in runs_of(name)}

    assert keys("geometry") < keys("main-fine")
    assert keys("unknown-k") < keys("main-fine") | keys("main-coarse")
    assert len(keys("bures-vs-nuclear") & keys("main-fine")) == 3


@pytest.mark.parametrize("name", [name for name, (_, tables) in RECIPES.items() if tables])
def test_every_printed_result_of_a_recipes_tables_is_shown(name):
    estimated, shown = name == "unknown-k", set()
    for run in runs_of(name):
        figures = [(run.method.name, run.regularizer_name, published_for(run, estimated))]
        figures += [("quoted", "none", row) for row in quoted_rows(run, estimated)]
        shown |= {(run.reader.name, *names, one.all, one.old, one.new) for *names, one in figures if one}
    for row in read_table("accuracy", "bia"):
        left_out = "cars_is_aircraft" in row["flag"] or (estimated and row["method"] == "agglomerative")
        if row["table"] in RECIPES[name][1] and not left_out:
            method = row["method"] if any(run.method.name == row["method"] for run in runs_of(name)) else "quoted"
            scores = (float(row[column]) for column in ("all", "old", "new"))
            assert (row["dataset"], method, row["regularizer"], *scores) in shown


@pytest.mark.parametrize("name", [name for name, (_, tables) in RAPL_RECIPES.items() if tables])
def test_every_printed_result_of_a_rapl_table_is_shown(name):
    runs = [run for run in runs_of(name) if not run.seed]
    shown = [(run.reader.name, one) for run in runs for one in (published_for(run), *quoted_rows(run)) if one]
    rows = [row for row in read_table("accuracy", "rapl_supplement") if row["table"] in RAPL_RECIPES[name][1]]
    assert sorted((data, one.all) for data, one in shown) == sorted((row["dataset"], float(row["all"])) for row in rows)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], 58.99),
        (["method.contrast=vcl"], 56.36),
        (["method.cra_weight=0"], 56.97),
        (["method.reg_weight=0"], 58.48),
        (["dataset.known_classes=33"], 40.61),
        (["dataset.task=supervised"], 80.10),
        *(([other], None) for other in ("regularizer=bia", "dataset.task=gcd", "dataset.test_fraction=0.2")),
        *(([other], None) for other in ("method.hidden_dim=64", "method.start.train.epochs=1", "method=rkd")),
    ],
)
def test_a_rapl_figure_stands_beside_its_own_setting_alone(overrides, expected):
    figure = published_for(load_recipe({"dataset": "soyageing_r1", "method": "rapl"}, overrides).runs[-1])
    assert (figure and figure.all) == expected


@pytest.mark.parametrize("name", QUOTED_RECIPES)
def test_a_method_that_the_papers_quote_stands_beside_its_figure(name):
    with_figure = {run.method.name for run in runs_of(name) if not run.seed and published_for(run, "unknown" in name)}
    assert sorted(with_figure) == QUOTED_RECIPES[name][1]


def test_gpcs_figures_are_for_the_mode_that_is_not_told_k():
    runs = [one_run(["regularizer=none"], {"name": "gpc", "mode": mode}) for mode in ("estimating", "released")]
    assert (published_for(runs[0], estimated_k=True).all, published_for(runs[1], estimated_k=True)) == (52.0, None)


def test_a_dinov2_figure_needs_the_weights_that_its_paper_names():
    def figure(method, backbone):
        return published_for(one_run(["regularizer=none", f"backbone={backbone}"], method))

    selex = figure("selex", "vit_base_patch14_reg4_dinov2.lvd142m")
    assert (selex.all, selex.source, figure("selex", "facebook/dinov2-base")) == (87.4, "HypCD Table 1", None)
    simgcd = figure("simgcd", "facebook/dinov2-base")
    assert (simgcd.all, simgcd.notes) == (71.5, (NOTES["variant_unknown"], NOTES["conflict"]))
    assert figure("simgcd", "facebook/dinov2-small") is None
    assert "Hyp-SelEx" in [row.method for row in quoted_rows(one_run(["backbone=facebook/dinov2-base"]))]


def test_the_gcd_forms_of_rankstats_and_uno_have_the_bia_papers_names_and_figures():
    runs = [one_run(["regularizer=none"], method) for method in ("rankstats", "uno")]
    assert [(run.method.title, published_for(run).all) for run in runs] == [("RankStats+", 33.3), ("UNO+", 35.1)]
    assert {run.backbone for run in runs} == {one_run().backbone}


@pytest.mark.parametrize(
    ("method", "epochs", "rates", "blocks"),
    [
        ("rankstats", [100, 200], [0.01, 0.1], 1),
        *((name, [200, 200], [0.01, 0.1], "all") for name in ("uno", "iic", "comex")),
        ("rkd", [100, 500], [0.01, 0.001], "all"),
    ],
)
def test_the_baselines_presets_are_the_rapl_supplements(method, epochs, rates, blocks):
    stages = one_run(method=method, dataset="soygene").stages
    assert ([run.epochs for run in stages], [run.train.lr for run in stages]) == (epochs, rates)
    for run in stages:
        assert vars(run.backbone).items() >= {"name": "resnet50.tv_in1k", "trainable_blocks": blocks}.items()
        assert (run.backbone.image_size, run.train.batch_size, run.train.augmentation) == (448, 32, "strong")


def test_every_printed_estimate_of_k_is_shown():
    runs = runs_of("unknown-k")
    shown = {(run.reader.name, one) for run in runs for one in (published_k(run), *quoted_k_rows(run)) if one}
    printed = [(row["dataset"], int(row["k_estimated"])) for row in read_table("k_estimates")]
    assert sorted((name, one.k_estimated) for name, one in shown) == sorted(printed)


def test_every_printed_cost_is_shown():
    costs = {published_overhead(run) for run in runs_of("overhead")} - {None}
    shown = [value for cost in costs for value in (cost.epoch_seconds, cost.peak_memory_mb, cost.svd_percent) if value]
    assert sorted(shown) == sorted(float(row["value"]) for row in read_table("overhead"))
    assert all(run.train.profile and published_for(run) is None for run in runs_of("overhead"))
    assert published_overhead(one_run()).source == "BIA Tables A5 and A6"
    assert published_overhead(one_run(["dataset.max_per_class=5"])) is None


def test_a_figure_comes_with_its_source_and_flags():
    figure = published_for(one_run(method="cms"))
    assert (figure.all, figure.old, figure.new, figure.source) == (71.1, 74.1, 66.9, "BIA Table 1")
    assert figure.notes == (NOTES["mean_off"], NOTES["delta_outside"])
    assert published_for(one_run(method="cms"), estimated_k=True).all == 68.7
    assert published_for(one_run(), estimated_k=True) is None


def test_cars_at_batch_128_does_not_take_the_misprinted_figures():
    figure = published_for(one_run(dataset="cars"))
    assert figure.all == 52.3
    assert NOTES["cars_is_aircraft"] in figure.notes


def test_every_flag_has_a_footnote():
    files = Path(harness.published.__file__).parent.glob("*.csv")
    lines = [line for file in files for line in file.read_text(encoding="utf-8").splitlines()[1:]]
    assert {flag for line in lines for flag in line.rpartition(",")[2].split(";") if flag} == NOTES.keys()


@pytest.mark.parametrize(
    "override",
    [
        *("backbone.name=test_vit", "backbone.weights=random", "backbone.weights=mine.pt", "backbone.image_size=112"),
        *("backbone.trainable_blocks=2", "backbone.feature_dim=768", "method.hidden_dim=64", "method.k=estimated"),
        *("dataset.max_per_class=10", "dataset.known_classes=50", "dataset.labelled_fraction=0.4", "vary=split"),
        *("dataset.split_seed=1", "dataset.label_noise=0.2", "dataset.imbalance=3", "method.entropy_weight=1"),
        *("train.epochs=199", "train.lr=0.01", "train.batch_size=16", "train.view_bank=4", "evaluate.restarts=1"),
        *("regularizer.weight=0.008", "regularizer.form=bures", "regularizer.warmup_epochs=1"),
        "regularizer={terms: [bia, vicreg]}",
    ],
)
def test_any_other_setting_has_no_figure(override):
    assert published_for(one_run([override])) is None
    assert override.startswith("regularizer") or quoted_rows(one_run([override])) == []


@pytest.mark.parametrize(
    "override", ["seeds=[7]", "dataset.root=/birds", "backbone=facebook/dino-vitb16", "regularizer.label=Ours"]
)
def test_what_does_not_change_the_result_keeps_the_figure(override):
    assert published_for(one_run([override])).all == 62.1


def test_sptnet_needs_its_first_stage_whole_too():
    assert published_for(one_run(method="sptnet")).all == 63.3
    assert published_for(one_run(["method.start.train.epochs=5"], "sptnet")) is None


def test_quoted_methods_belong_to_the_main_protocol():
    assert [row.method for row in quoted_rows(one_run(), estimated_k=True)] == ["PIM", "GPC"]
    assert quoted_rows(one_run(["dataset.label_noise=0.3"])) == []
    assert quoted_rows(one_run(dataset="fashion_mnist")) == []
    assert [row.source for row in quoted_rows(one_run(dataset="pets"))] == ["DCCL's README", "SEAL Table 3"]


@pytest.mark.parametrize("dataset", ["cub", "cars", "aircraft", "cifar100", "imagenet100"])
def test_activegcds_quoted_figure_states_its_budget(dataset):
    (row,) = (row for row in quoted_rows(one_run(dataset=dataset)) if row.method == "ActiveGCD")
    assert any("500 hidden labels" in note for note in row.notes)


@pytest.mark.parametrize(
    ("method", "dataset", "settings"),
    [
        ("gcd", "cars", {"train.lr": 0.1, "train.weight_decay": 5e-5, "train.epochs": 200}),
        ("simgcd", "cifar100", {"method.entropy_weight": 4, "dataset.known_classes": 80}),
        ("cms", "imagenet100", {"train.lr": 0.01, "train.lr_floor_ratio": 1e-3, "method.unsup_temperature": 0.3}),
        ("cms", "herbarium19", {"train.lr": 0.05, "train.lr_floor_ratio": 5e-3, "method.unsup_temperature": 0.25}),
        ("selex", "cars", {"backbone.trainable_blocks": 3, "method.alpha": 1, "train.weight_decay": 1e-4}),
        ("selex", "herbarium19", {"backbone.trainable_blocks": 2, "method.balanced": False}),
        ("sptnet", "cub", {"method.prompt_lr": 25, "train.lr": 0.05, "method.entropy_weight": 2, "train.epochs": 1000}),
        ("sptnet", "cifar100", {"method.prompts": "patch", "train.lr": 0.003, "method.entropy_weight": 1}),
        ("protogcd", "cifar100", {"method.entropy_weight": 2, "method.separation_weight": 0.1}),
        ("debgcd", "cub", {"backbone.trainable_blocks": 2, "method.entropy_weight": 2, "method.debias_weight": 4}),
        ("debgcd", "cifar100", {"train.batch_size": 256, "train.lr": 0.2, "method.entropy_weight": 4}),
        ("activegcd", "cifar100", {"dataset.known_classes": 50, "dataset.labelled_fraction": 0.2, "train.epochs": 75}),
        ("promptcal", "imagenet100", {"train.epochs": 70, "method.graph_neighbours": 10, "method.quantile": 0.5}),
        ("gpc", "cub", {"train.epochs": 60, "train.batch_size": 256, "method.output_dim": 128}),
    ],
)
def test_the_presets_are_the_authors_settings(method, dataset, settings):
    assert settings.items() <= one_run(method=method, dataset=dataset).settings.items()
