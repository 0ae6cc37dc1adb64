"""What runs keep for the diagnostics, and the figures that are drawn from it."""

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from harness.backbones.inputs import Inputs
from harness.data.views import centre_crops
from harness.execution.diagnostics import wanted_figures
from harness.execution.launching import enrol, train_missing
from harness.execution.resources import Resources
from harness.inference.rebuilding import OpenedRun
from harness.metrics.accuracy import standard_accuracy
from harness.metrics.agreement import ERRORS
from harness.recipe import load_recipe
from harness.reporting.analysis import analyse
from harness.reporting.cautions import cautions
from harness.reporting.figures.charts import charts
from harness.reporting.report import write_report
from harness.runtime.devices import Machine
from harness.scoring.diagnostics import confusion_of, spread_classes
from harness.store import journal
from harness.store.arrays import read_arrays
from harness.store.diagnostics import DiagnosticFiles
from harness.store.results import read_results
from harness.store.store import Store
from harness.training.trainer import Trainer
from tests.reporting.made_up import recipe_of, results_of
from tests.tiny import RESNET, TINY, method

NEW_FIGURES = ["confusion", "sizes", "shares", "map", "classes", "attention"]
PAIR = {
    "train.epochs": 1,
    "dataset.max_per_class": 8,
    "grid.regularizer": ["none", {"name": "bia", "gradient_share": 0.9}],
}
OF_AGREEMENT = ("nmi", "ari", "error_")


def launch(folder, overrides, figures=()):
    recipe, store = load_recipe(TINY, overrides | {"report.figures": list(figures)}), Store(folder)
    resources = Resources(Machine.choose("cpu", 0))
    store.create()
    train_missing(enrol(recipe, store, resources), resources, 64, figures=wanted_figures(recipe, resources))
    return recipe, read_results(recipe.runs, store)


def as_released(folder, results):
    """Without any of the diagnostics' files or metrics."""
    shutil.rmtree(folder / "classes")
    for record in (result.record for result in results):
        events = record.events()
        for entry in (entry for entry in events if entry["event"] == "scored"):
            entry["metrics"] = {
                name: one for name, one in entry["metrics"].items() if not name.startswith(OF_AGREEMENT)
            }
        for pattern in ("journal.jsonl", "confusion-*", "*.npz", "order.npy"):
            for path in record.folder.glob(pattern):
                path.unlink()
        journal.append(record.folder / "journal.jsonl", events)


def plotted(panel):
    axes = Figure().add_subplot()
    panel.plot(axes)
    return axes


@given(st.lists(st.tuples(st.integers(-1, 5), st.integers(0, 8)), min_size=1, max_size=60), st.integers(1, 5))
def test_the_errors_and_the_accuracy_add_up_and_matching_changes_neither_nmi_nor_ari(pairs, known):
    truth, clusters = np.array([*pairs, (5, 0)]).T
    confusion, scored = confusion_of(truth, clusters, known), truth >= 0
    accuracy = standard_accuracy(truth[scored], clusters[scored], known)
    errors = [confusion.metrics[name] for name in ERRORS]
    assert (confusion.accuracy, sum(errors)) == pytest.approx((100 * accuracy.all, 100 - 100 * accuracy.all))
    assert sum(errors[2:]) == pytest.approx(100 * (1 - accuracy.new) * (truth[scored] >= known).mean())
    for name, score in (("nmi", normalized_mutual_info_score), ("ari", adjusted_rand_score)):
        assert confusion.metrics[name] == pytest.approx(100 * score(truth[scored], clusters[scored]), abs=1e-9)


def test_each_kind_of_error_and_a_cluster_that_is_left_over():
    # Classes 0 and 1 are old. Cluster 10 + c has most of class c, and cluster 4 is left over.
    wrong = [(0, 11), *[(1, 12), (1, 4)], *[(2, 10)] * 3, *[(3, 12)] * 4]
    truth, clusters = np.array([*wrong, *[(label, 10 + label) for label in range(4)] * 10]).T
    metrics = confusion_of(truth, clusters, 2).metrics
    assert [metrics[name] for name in ERRORS] == pytest.approx([2, 4, 6, 8])


@pytest.mark.parametrize(
    ("classes", "known", "expected"),
    [(20, 10, [0, 5, 10, 15]), (20, 1, [0, 1, 7, 13]), (20, 20, [0, 5, 10, 15]), (3, 2, [0, 1, 2])],
)
def test_the_shown_classes_are_spread_over_old_and_new(classes, known, expected):
    assert spread_classes(np.arange(-1, classes), known, 4) == expected


def test_sizes_are_sorted_before_they_are_averaged_and_classes_are_ranked_by_their_mean_change(tmp_path):
    recipe = recipe_of(seeds=[0, 1], report={"figures": ["sizes", "classes"]})
    results, truth = results_of(recipe, tmp_path), np.repeat(np.arange(10), 4)
    for result in results:
        clusters = truth.copy()
        if result.run.terms:
            clusters[0] = 1
        else:  # each seed loses another new class
            clusters[truth == 8 + result.run.seed] = 5
            clusters[4 * 9] = 5
        confusion_of(truth, clusters, 5).save(DiagnosticFiles(result.record).confusion("known"))
    sizes, classes = charts(analyse(recipe, results))
    baseline, variant, true = (line.get_ydata().tolist() for line in plotted(sizes.panels[1]).lines)
    assert (baseline, variant, true) == ([8.5, 4, 4, 3.5, 0], [4] * 5, [4] * 5)
    gains, losses = ([text.get_text() for text in plotted(panel).texts] for panel in classes.panels)
    assert gains == [
        "Class 9 (new)",
        "+62.5: 38 to 100%, 2 of 2 seeds",
        "Class 8 (new)",
        "+50.0: 50 to 100%, 1 of 2 seeds",
    ]
    assert losses == ["Class 0", "−25.0: 100 to 75%, 2 of 2 seeds"]


def test_a_finished_run_of_the_released_version_gets_everything_without_training(monkeypatch, tmp_path):
    _, fresh = launch(tmp_path, PAIR, ["map"])
    samples = [read_arrays(DiagnosticFiles(result.record).feature_sample) for result in fresh]
    as_released(tmp_path, fresh)
    asking = load_recipe(TINY, PAIR | {"report.figures": "all"})
    assert (
        "to draw classes, map and attention"
        in cautions(analyse(asking, read_results(asking.runs, Store(tmp_path))))[-1]
    )
    monkeypatch.setattr(Trainer, "step", None)
    journals = [result.record.events() for result in fresh]
    _, from_predictions = launch(tmp_path, PAIR)
    assert [result.record.events() for result in fresh] == journals
    assert [result.metrics for result in from_predictions] == [result.metrics for result in fresh]
    assert fresh[0].metrics["nmi"] > 0
    recipe, results = launch(tmp_path, PAIR, NEW_FIGURES)
    for result, sample in zip(results, samples, strict=True):
        np.testing.assert_equal(read_arrays(DiagnosticFiles(result.record).feature_sample), sample)
    analysis = analyse(recipe, results)
    assert ([chart.name for chart in charts(analysis)], cautions(analysis)) == (NEW_FIGURES, [])
    journals = [result.record.events() for result in results]
    assert [result.record.events() for result in launch(tmp_path, PAIR, NEW_FIGURES)[1]] == journals


@pytest.mark.slow
def test_nothing_is_made_from_predictions_in_another_order_nor_trained_again_for_lost_weights(monkeypatch, tmp_path):
    _, (shuffled, without_weights) = launch(tmp_path, PAIR | {"train.epochs": 1, "method": method("gcd")})
    as_released(tmp_path, [shuffled, without_weights])
    path = shuffled.record.predictions("known")
    np.save(path, np.roll(np.load(path), 3))
    without_weights.record.weights.unlink()
    monkeypatch.setattr(Trainer, "step", None)
    overrides = PAIR | {"method": method("gcd")}
    assert ["nmi" in result.metrics for result in launch(tmp_path, overrides)[1]] == [False, True]
    DiagnosticFiles(shuffled.record).feature_sample.write_bytes(b"PK\x03\x04 cut")
    results = launch(tmp_path, overrides, NEW_FIGURES)[1]
    assert [result.metrics for result in results] == [shuffled.metrics, without_weights.metrics]
    assert [bool(read_arrays(DiagnosticFiles(result.record).feature_sample)) for result in results] == [True, False]


@pytest.mark.slow
def test_the_attention_is_the_trained_last_blocks_and_only_the_first_seed_makes_it(tmp_path):
    _, (first, second) = launch(tmp_path, {"train.epochs": 1, "train.lr": 0.5, "seeds": [3, 4]}, ["attention"])
    assert not DiagnosticFiles(second.record).attention.exists()
    kept, opened = read_arrays(DiagnosticFiles(first.record).attention), OpenedRun(first.record, "cpu")
    trained, split = opened.model.trained, opened._split
    index = np.flatnonzero((split.truth == 0) & (split.training.labels < 0))[0]
    pixels = trained.trunk.backbone.normalised(centre_crops([split.training.images.open(index)], 32))
    block = trained.tail.blocks[-1]
    with torch.no_grad():
        tokens = Inputs(trained.trunk(pixels)).values[0]
        query, key, _ = block.attn.qkv(block.norm1(tokens)).unflatten(1, (3, block.attn.num_heads, -1)).unbind(1)
        weights = ((query[0] * key).sum(-1) * block.attn.scale).softmax(0).mean(1)
    np.testing.assert_allclose(kept["maps"][0].ravel(), weights[1:], rtol=1e-4)
    assert kept["is_new"].tolist() == [False] * 4 + [True] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "absent"),
    [
        ({"method": method("sptnet"), "evaluate.k": "estimated", "evaluate.k_max": 12}, ()),
        ({"method": method("uno"), "dataset.task": "ncd"} | RESNET, ("attention",)),
        ({"method": method("rapl"), "dataset.task": "supervised", "backbone.trainable_blocks": "all"}, ("confusion",)),
        ({"grid.method": ["simgcd", "kmeans"], "report.against": {"method": "kmeans"}}, ()),
    ],
    ids=["prompts and an estimated K", "NCD on a ResNet", "supervised", "against a method"],
)
def test_every_task_gets_its_figures_afresh_and_from_an_older_store(overrides, absent, monkeypatch, tmp_path):
    overrides = PAIR | {"train.batch_size": 16, "evaluate.restarts": 1, "regularizer.rows": "all"} | overrides
    _, fresh = launch(tmp_path / "runs", overrides)
    as_released(tmp_path / "runs", fresh)
    monkeypatch.setattr(Trainer, "step", None)
    recipe, results = launch(tmp_path / "runs", overrides, NEW_FIGURES)
    assert [result.metrics for result in results] == [result.metrics for result in fresh]
    report = write_report(recipe, results, tmp_path / "report")
    assert {path.stem for path in tmp_path.glob("report/figures/*")} == {*NEW_FIGURES} - {*absent}
    assert {"nmi-ari", "shares"} < {path.stem for path in tmp_path.glob("report/tables/*")}
    assert [text for text in report.warnings if "store lacks" in text] == []
    assert any("no attention maps" in text for text in report.warnings) == ("attention" in absent)
