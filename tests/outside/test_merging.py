"""`bia merge`, and naming two stores."""

import shutil
import tarfile
from pathlib import Path

import pytest

import harness
from harness.recipe import load_recipe
from harness.store.journal import event
from harness.store.results import read_results
from harness.store.store import Store
from harness.tracking.tracker import Tracker
from harness.utils.files import read_json, write_json
from tests.reporting.made_up import fill_store, recipe_of

untracked = pytest.mark.usefixtures("no_tracker")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != "lock"}


def outcomes(recipe, folder="runs"):
    return [result.metrics.get("acc_all", result.status) for result in read_results(recipe.runs, Store(folder))]


@untracked
def test_each_run_ends_as_far_along_as_either_store_has_it(bia):
    recipe = recipe_of(grid=None, seeds=[0, 1, 2, 3, 4])
    fill_store(recipe, "runs", lambda run: [10, "pending", "failed", 40, 50][run.seed])
    fill_store(recipe, "other", lambda run: ["pending", 21, 31, "failed", 51][run.seed])
    before = contents("other")
    done = bia("merge", "other")
    assert (done.status, outcomes(recipe)) == (0, [10, 21, 31, 40, 50])
    assert "seed 4, with different scores" in done.err
    assert len([*Path("runs/replaced").iterdir()]) == 1
    merged = contents("runs")
    assert "4 already there" in bia("merge", "other").out
    assert (contents("runs"), contents("other")) == (merged, before)


@untracked
def test_a_continued_run_comes_back_and_a_deleted_or_busy_one_does_not(bia):
    recipe = recipe_of(grid=None)
    store = fill_store(recipe, "runs", lambda run: 50)
    shutil.copytree("runs", "other")
    continued, _, busy = Store("other").match(recipe.runs)
    continued.append(event("noted", notes={"later": True}))
    store.set_aside(store.match(recipe.runs)[1])
    with busy.lock():
        done = bia("merge", "other")
    assert (done.status, outcomes(recipe)) == (1, [50, "pending", 50])
    assert "is being trained" in done.err
    assert read_results(recipe.runs, store)[0].notes == {"later": True}


@untracked
def test_runs_whose_plugin_read_another_file_stay_out(bia):
    Path("mine.py").write_text(
        "from torch import nn\n\n\n"
        "class Mine(nn.Module):\n    def forward(self, features, context):\n        return features.sum()\n"
    )
    recipe = recipe_of(grid={"regularizer": ["none", "mine.py:Mine"]}, seeds=[0])
    for folder, outcome in (("runs", "pending"), ("other", 50)):
        fill_store(recipe, folder, lambda run, outcome=outcome: outcome).plugin_notes().keep_at_launch(recipe.runs)
        (note,) = Path(folder, "plugins").glob("*.json")
        write_json(note, read_json(note) | {"files": {"table.txt": folder}})
    done = bia("merge", "other")
    assert (done.status, outcomes(recipe)) == (1, [50, "pending"])
    assert "Mine read another table.txt" in done.err


def test_a_second_store_is_refused_and_so_is_a_folder_that_is_none(bia):
    for arguments in (("status", "--store", "a", "--store", "b"), ("report", "tiny.yaml", "--store=b", "--store", "a")):
        done = bia(*arguments)
        assert (done.status, "bia merge b --store a" in done.err) == (2, True)
    assert bia("status", "--store", "a", "--store", "./a").status == 0
    assert (bia("merge", "nowhere").status, Path("runs").exists()) == (2, False)


@pytest.mark.slow
def test_merged_runs_keep_their_ids_load_and_are_not_trained_again(bia, recipe):
    theirs = harness.run(recipe(), {"seeds": [1, 2]}, store="other")
    Tracker(Store("other")).client.delete_run(theirs.run_id[1])
    harness.run("r.yaml", {"seeds": [0]})
    assert "1 deleted" in bia("merge", "other").out
    shutil.rmtree("other")
    assert Tracker(Store("runs")).client.get_run(theirs.run_id[0]).data.metrics["acc_all"] == theirs.acc_all[0]
    assert len(harness.load(theirs.run_id[0]).features) == 150
    assert "Nothing to train" in bia("run", "r.yaml").err
    assert outcomes(load_recipe("r.yaml", {"seeds": [1, 2]})) == [theirs.acc_all[0], "pending"]


@pytest.mark.slow
def test_a_store_of_the_first_release_merges_and_its_cut_off_run_resumes(bia, project):
    with tarfile.open(Path(__file__).parents[1] / "commands/store-format-1.tar.xz") as archive:
        archive.extractall(project, filter="data")
    before = {record.name: record.events() for record in Store("runs").records()}
    assert "2 added" in bia("merge", "runs", "--store", "new").out
    done = bia("run", "tiny.yaml", "seeds=[0]", "backbone.weights=weights.safetensors", "--store", "new")
    assert done.status == 0, done.err
    after = {record.name: record.events() for record in Store("new").records()}
    assert {name: events[: len(before[name])] for name, events in after.items()} == before
    assert [[one["step"] for one in events if one["event"] == "epoch"] for events in after.values()] == [[1, 2, 3]] * 2
