"""`bia data split` and `bia score`, against answers that are worked out here."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import harness
from harness.recipe import load_recipe
from harness.reporting.report import write_report
from harness.store.diagnostics import Confusion, DiagnosticFiles
from harness.store.imports import imported_runs, with_imports
from harness.store.journal import event
from harness.store.results import read_results
from harness.store.store import Store
from harness.tracking.tracker import Tracker
from tests.reporting.made_up import DATA, fill_store
from tests.tiny import image_tree

DIGITS = load_digits()
untracked = pytest.mark.usefixtures("no_tracker")


def split_of(bia, *arguments):
    done = bia("data", "split", *arguments)
    assert done.status == 0, done.err
    return pd.read_csv(io.StringIO(done.out))


def guesses(split, seed=0):
    """Each digit's class under another number, and a third of them at random."""
    random, truth = np.random.default_rng(seed), DIGITS.target[split["name"]]
    clusters = np.where(random.random(len(split)) < 1 / 3, random.integers(10, size=len(split)), (truth + 3) % 10)
    return split.assign(cluster=clusters)


def accuracy(table):
    counts = pd.crosstab(table.cluster.to_numpy(), DIGITS.target[table["name"]]).to_numpy()
    return 100 * counts[linear_sum_assignment(-counts)].sum() / len(table)


def score(bia, table, *more, name="mine", seed=0):
    table.to_csv("given.csv", index=False)
    return bia("score", "r.yaml", "given.csv", "--name", name, "--seed", seed, *more)


def imported(*overrides):
    store = Store("runs")
    runs = with_imports(load_recipe("r.yaml", overrides, checks_report=False), store).runs
    return read_results([run for run in runs if run.imported_into], store)


def test_the_split_has_the_visible_labels_and_no_other(bia, recipe):
    split = split_of(bia, recipe())
    shown, hidden = split[split.labelled == 1], split[split.labelled == 0]
    assert (len(split), len(shown)) == (150, 37)
    assert (shown.label == DIGITS.target[shown["name"]]).all()
    assert set(hidden.label) == {-1}
    assert hidden["class"].isna().all()
    assert abs(np.corrcoef(split.index, split["name"])[0, 1]) < 0.3
    assert len(split_of(bia, "digits")) == 1797


def test_labels_that_depend_on_the_seed_need_one(bia, recipe):
    assert "--seed" in bia("data", "split", recipe(vary="split")).err
    first, second = (split_of(bia, "r.yaml", "--seed", seed) for seed in (0, 1))
    assert set(first[first.labelled == 1]["name"]) != set(second[second.labelled == 1]["name"])
    noisy = split_of(bia, recipe(), "dataset.label_noise=0.5", "--seed", 0).query("labelled == 1")
    assert (noisy.label != DIGITS.target[noisy["name"]]).sum() == 18


def test_the_split_replaces_no_other_file(bia, recipe):
    assert [bia("data", "split", recipe(), "--out", out).status for out in ("a.csv", "a.csv", "r.yaml")] == [0, 0, 2]
    assert load_recipe("r.yaml").runs


@untracked
def test_predictions_in_any_order_are_scored_on_the_unlabelled_images(bia, recipe):
    table = guesses(split_of(bia, recipe()))
    hidden = table[table.labelled == 0]
    assert score(bia, table.sample(frac=1, random_state=0)).status == 0
    assert score(bia, hidden[["cluster", "name"]].assign(cluster="c" + hidden.cluster.astype(str)), seed=1).status == 0
    assert [result.metrics["acc_all"] for result in imported()] == pytest.approx([accuracy(hidden)] * 2)
    assert imported("name=another") == []


@untracked
@pytest.mark.parametrize(
    ("change", "more", "said"),
    [
        (lambda table: table[table.labelled == 0].iloc[2:], (), "has nothing for 2 of the 113 unlabelled images"),
        (lambda table: pd.concat([table, table[:1].assign(cluster=77)]), (), "given.csv:152: "),
        (lambda table: table.assign(labelled=1 - table.labelled), (), "this is another split"),
        (lambda table: table.assign(cluster=table.cluster / 20), (), "is not a whole number"),
        (lambda table: table.assign(cluster=["1,000", *table.cluster[1:]]), (), "csv:2: the cluster 1,000 is not"),
        (lambda table: table.drop(columns="cluster"), (), "cannot find the headings"),
        (lambda table: table, ("--seed", 7), "the recipe's seeds are [0, 1]"),
        (lambda table: table, ("--name", "Sim-GCD"), "already a method"),
        (lambda table: table, ("grid.dataset.max_per_class=[10, 15]",), "as in dataset.max_per_class=10"),
    ],
)
def test_a_mistake_is_named_and_stores_nothing(bia, recipe, change, more, said):
    done = score(bia, change(guesses(split_of(bia, recipe()))), *more)
    assert (done.status, Path("runs").exists()) == (2, False)
    assert said in done.err


@untracked
def test_another_file_takes_a_seeds_place_only_when_asked(bia, recipe):
    first, second = (guesses(split_of(bia, recipe()), seed) for seed in (0, 1))
    assert [score(bia, table, name=name).status for table, name in ((first, "a"), (first, "A"), (second, "a"))] == [
        0,
        0,
        2,
    ]
    assert [one.metrics["acc_all"] for one in imported()] == pytest.approx([accuracy(first[first.labelled == 0])])
    assert score(bia, second, "--replace", name="A").status == 0
    assert [one.metrics["acc_all"] for one in imported()] == pytest.approx([accuracy(second[second.labelled == 0])])
    assert len([*Path("runs/deleted").iterdir()]) == 1


@untracked
@pytest.mark.parametrize("task", ["ncd", "supervised"])
def test_other_tasks_are_scored_on_their_test_images(bia, recipe, task):
    split = split_of(bia, recipe(method="rapl"), f"dataset.task={task}")
    table = guesses(split)
    test, hidden = table[table.split == "test"], table.query("split == 'train' and labelled == 0")
    assert score(bia, table, f"dataset.task={task}").status == 0
    metrics = imported(f"dataset.task={task}")[0].metrics
    if task == "ncd":
        assert [metrics["acc_all"], metrics["acc_new_task_aware"]] == pytest.approx([accuracy(test), accuracy(hidden)])
    else:
        assert metrics["acc_all"] == pytest.approx(100 * (test.cluster == DIGITS.target[test["name"]]).mean())
        assert metrics["acc_all_matched"] == pytest.approx(accuracy(test))


@untracked
def test_predictions_have_an_estimated_k_only_where_that_is_all_the_recipe_asks(bia, recipe):
    table = guesses(split_of(bia, recipe()))
    table = table.assign(cluster=table.cluster % 8)
    assert "evaluate.k=estimated" in score(bia, table, "evaluate.k=both").err
    assert "k_estimated" not in imported("evaluate.k=both")[0].metrics
    score(bia, table, "evaluate.k=estimated")
    assert {"k_estimated": 8, "k_error": 20}.items() <= imported("evaluate.k=estimated")[0].metrics.items()


@untracked
def test_files_are_found_under_other_spellings_of_their_paths(bia, recipe):
    image_tree(Path("birds"), per_class=4)
    Path("birds/class0").rename("birds/=café")
    split = split_of(bia, recipe(dataset={"name": "folder", "root": "birds"}))
    assert all(Path(path).is_file() for path in split.path)
    split["cluster"] = [Path(path).parent.name for path in split.path]
    elsewhere = split.path.str.replace(str(Path.cwd()), "D:").str.replace("/", "\\").str.normalize("NFD")
    for name, names in (("a", split["name"]), ("b", split.path), ("c", elsewhere)):
        assert score(bia, split.assign(name=names), name=name).status == 0
    assert [result.metrics["acc_all"] for result in imported()] == [100] * 3
    assert score(bia, split.assign(name=[Path(path).name for path in split.path]), name="d").status == 2


@untracked
@pytest.mark.parametrize("task", ["gcd", "ncd"])
def test_features_that_tell_the_classes_apart_score_100(bia, recipe, task):
    split = split_of(bia, recipe(), f"dataset.task={task}").sample(frac=1, random_state=0)
    features = np.eye(10)[DIGITS.target[split["name"]]] + np.random.default_rng(0).normal(0, 0.001, (len(split), 10))
    np.savez("f.npz", name=split["name"], features=features)
    assert bia("score", "r.yaml", "f.npz", "--name", "mine", "--seed", 0, f"dataset.task={task}").status == 0
    (result,) = imported(f"dataset.task={task}")
    assert result.metrics["acc_all"] == 100
    assert result.protocol.startswith("imported features")


@untracked
def test_the_report_marks_an_imported_method_under_every_tag(bia, recipe):
    split = split_of(bia, recipe(method="simgcd", grid={"regularizer": ["none", "bia"]}))
    for tag in ("monday", "tuesday"):
        fill_store(load_recipe("r.yaml").tagged(tag), "runs")
    for seed in (0, 1):
        score(bia, guesses(split, seed), name="Mine", seed=seed)
    done = bia("report", "r.yaml")
    assert done.status == 0, done.err
    assert "Mine (imported)" in done.out
    assert "cannot check how" in done.err
    for name in ("index.html", "tables/main.tex", "tables/main.md"):
        assert "Mine (imported)" in Path("reports/r", name).read_text(encoding="utf-8")
    results = pd.read_csv("reports/r/results.csv")
    assert list(results[results.imported.notna()].method) == ["Mine"] * 2
    assert "2 imported" in bia("status", "r.yaml").out


@untracked
def test_an_imported_method_stands_on_either_side_of_a_test(bia, recipe):
    split = split_of(bia, recipe(method="simgcd", report={"figures": [], "against": {"method": "mine"}}))
    assert "no run has method: mine" in bia("plan", "r.yaml").err
    fill_store(load_recipe("r.yaml", checks_report=False), "runs", lambda run: 40 + run.seed)
    tables = [guesses(split, seed) for seed in (0, 1)]
    assert [score(bia, table, name="Mine", seed=seed).status for seed, table in enumerate(tables)] == [0, 0]
    gain = np.mean([accuracy(table[table.labelled == 0]) for table in tables]) - 40.5
    for against, delta in (("mine", -gain), ("simgcd", gain)):
        done = bia("report", "r.yaml", f"report.against.method={against}")
        assert done.status == 0, done.err
        test = pd.read_csv("reports/r/comparisons.csv").iloc[0]
        assert (test.n, test.delta, test.imported) == (2, pytest.approx(delta), True)


@pytest.mark.slow
def test_every_figure_is_drawn_beside_imported_results_on_a_papers_data(tmp_path):
    recipe = load_recipe({"dataset": "cub", "seeds": [0, 1], "report": {"against": {"method": "simgcd"}}})
    whole = replace(recipe, runs=recipe.runs + imported_runs(recipe, "Mine"))
    fill_store(recipe, tmp_path / "runs")
    for run in whole.runs[2:]:
        record = Store(tmp_path / "runs").enrol(run, recipe.name, DATA, "", None)
        fields = {"metrics": {"acc_all": 50.0 + run.seed}, "protocol": "", "uses_hidden_labels": False}
        record.append(event("scored", step=0, scoring="known", eigenvalues=[], **fields))
    write_report(whole, read_results(whole.runs, Store(tmp_path / "runs")), tmp_path)
    table = (tmp_path / "tables/main.md").read_text(encoding="utf-8")
    assert (table.count(", published"), "Mine (imported)" in table) == (1, True)
    assert (tmp_path / "figures/forest.pdf").exists()


@pytest.mark.slow
def test_a_runs_own_predictions_score_as_the_run_did_and_mlflow_can_delete_them(bia, recipe):
    own = harness.run(recipe(seeds=[0])).iloc[0]
    run = harness.load(own.run_id)
    assert score(bia, run.images.assign(cluster=run.predictions)).status == 0
    copy = harness.run("r.yaml").iloc[1]
    names = ["acc_all", "acc_old", "acc_new", "acc_balanced"]
    assert list(copy[names]) == list(own[names])
    assert "differ in" not in bia("report", "r.yaml").err
    with pytest.raises(harness.InputError, match="was imported"):
        harness.load(copy.run_id)
    client = Tracker(Store("runs")).client
    logged = client.get_run(copy.run_id)
    assert ("(imported)" in logged.info.run_name, logged.data.metrics["acc_all"]) == (True, own.acc_all)
    client.delete_run(copy.run_id)
    assert list(harness.run("r.yaml").method) == ["kmeans"]


@untracked
def test_imported_predictions_have_their_diagnostics(bia, recipe):
    table = guesses(split_of(bia, recipe())).query("labelled == 0")
    assert score(bia, table).status == 0
    (result,) = [result for result in imported() if result.counts]
    assert result.metrics["ari"] == pytest.approx(
        100 * adjusted_rand_score(DIGITS.target[table["name"]], table.cluster)
    )
    assert Confusion.read(DiagnosticFiles(result.record).confusion("known")).accuracy == pytest.approx(accuracy(table))


@untracked
def test_one_file_under_two_seeds_is_warned_of(bia, recipe):
    table = guesses(split_of(bia, recipe()))
    assert ["same file as seed 0" in score(bia, table, seed=seed).err for seed in (0, 0, 1)] == [False, False, True]
