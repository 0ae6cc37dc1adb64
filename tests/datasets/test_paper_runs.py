"""Each of the paper's recipes, shrunk, from made-up trees in the real layouts to a report."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment

import harness
from harness.recipe import load_recipe
from harness.store.store import Store
from tests.datasets import trees
from tests.datasets.test_paper_recipes import EVERY_RECIPE, QUOTED_RECIPES
from tests.datasets.test_ultra_fgvc import FOLDERS

CLASSES = 4
SIZES = {"cub": 256, "cars": 128, "cifar100": 128, "aircraft": 24, "imagenet100": 24, "herbarium19": 24}
SHRUNK = {
    "seeds": [0],
    "backbone": {"name": "test_vit", "weights": "random", "image_size": 32},
    "dataset.known_classes": 2,
    "dataset.max_per_class": 6,
    "train.batch_size": 12,
    "train.epochs": 1,
    "evaluate.restarts": 1,
    "evaluate.k_max": 6,
    "method.hidden_dim": 16,
}
# Settings that only some methods have. SPTNet's period must fit in an epoch for it to train its model.
SHRUNK_WHERE_KNOWN = {"method.output_dim": 16, "method.period": 2, "method.label_budget": 2}
SHRUNK_WHERE_KNOWN |= {"method.fit_steps": 2}
# Drawing is the slowest part, so only the figures that the paper has are drawn: `report.figures`, and a file for each.
FIGURES = {
    "competitors": {"eigenvalues": "eigenvalues"},
    "sensitivity": {"sensitivity": "accuracy-by-regularizer-weight"},
    "geometry": {"entropy": "entropy", "frobenius": "frobenius", "spectrum": "spectrum"},
    "bures-vs-nuclear": {"training": "training"},
    "rapl-splits": {"phases": "phases", "regions": "regions"},
}
MARKS = {"bures-vs-nuclear": ()} | dict.fromkeys(QUOTED_RECIPES, (pytest.mark.slow, pytest.mark.exhaustive))
RECIPES = [pytest.param(name, marks=MARKS.get(name, pytest.mark.slow)) for name in EVERY_RECIPE]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """The data, and one store, so that runs which several recipes share are trained once."""
    folder = tmp_path_factory.mktemp("paper")
    for name, size in SIZES.items():
        getattr(trees, name)(folder / "data" / name, trees.cycling(CLASSES, size // CLASSES))
    for place in FOLDERS.values():
        trees.ultra_fgvc(folder / "data" / place, trees.cycling(CLASSES, 6))
    return folder


def overrides_for(recipe):
    settings = {key for run in recipe.runs for key in run.settings}
    overrides = SHRUNK | {key: value for key, value in SHRUNK_WHERE_KNOWN.items() if key in settings}
    if "train.batch_size" in recipe.axes:  # keep the axis, and as many images as its largest batch
        del overrides["train.batch_size"]
        overrides["dataset.max_per_class"] = max(run.train.batch_size for run in recipe.runs) // CLASSES
    if recipe.name.startswith("rapl"):
        overrides |= {"train.batch_size": 6, "method.lr_warmup_epochs": 0}
    if recipe.name == "maskcov":
        del overrides["method.hidden_dim"]
    if "dataset.known_classes" in recipe.axes:  # as many cells, of the few classes that there are
        del overrides["dataset.known_classes"]
        overrides["grid"] = {"dataset.known_classes": [1, 2, 3, ["4"], ["3", "4"]]}
    return overrides


def assert_scores_follow_from_predictions(row, run, record):
    """Each is the percentage of the unlabelled images that the best matching of clusters to classes gets right."""
    images = harness.load(record.run_id, store=record.folder.parents[1]).images
    hidden = ~images["labelled"].to_numpy()
    columns = {"known": "acc_all" if run.dataset.task == "gcd" else "acc_new_task_aware"}
    for kind, scoring in run.scorings().items():
        clusters = np.load(record.predictions(scoring))
        counts = pd.crosstab(images["class"].to_numpy()[hidden], clusters[hidden]).to_numpy()
        expected = 100 * counts[linear_sum_assignment(counts, maximize=True)].sum() / hidden.sum()
        assert row[columns.get(kind, "acc_all_estimated_k")] == pytest.approx(expected), (str(run), kind)


@pytest.mark.parametrize("name", RECIPES)
def test_a_shrunk_recipe_runs_to_a_report(workspace, monkeypatch, name):
    monkeypatch.setenv("BIA_DATA", str(workspace / "data"))
    out, store = workspace / "reports" / name, workspace / "store"
    figures = FIGURES.get(name, {})
    overrides = overrides_for(load_recipe(f"paper/{name}")) | {"report.figures": list(figures)}
    results = harness.run(f"paper/{name}", overrides, store=store, out=out, device="cpu", loaders=0)
    assert results["status"].tolist() == ["finished"] * EVERY_RECIPE[name][0]
    assert results["acc_all_estimated_k" if name.endswith("unknown-k") else "acc_all"].gt(0).all()
    runs = load_recipe(f"paper/{name}", overrides).runs
    by_id = {record.run_id: (run, record) for run, record in zip(runs, Store(store).match(runs), strict=True)}
    for _, row in results.iterrows():
        run, record = by_id[row["run_id"]]
        if run.dataset.task != "supervised" and run.dataset.scored_on != "test":
            assert_scores_follow_from_predictions(row, run, record)
    page = (out / "index.html").read_text(encoding="utf-8")
    assert "Not the reference split" in page
    assert " Table " not in page
    assert (out / "tables/main.tex").is_file()
    assert set(figures.values()) <= {path.stem for path in out.glob("figures/*.pdf")}
    if name == "overhead":
        assert (results[["epoch_seconds", "peak_memory_mb"]] > 0).all(axis=None)
        assert (results.query("regularizer == 'bia'")["regularizer_share"] > 0).all()
