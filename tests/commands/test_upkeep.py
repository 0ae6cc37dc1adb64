"""Cleaning, moving and copying a store, and opening one that an earlier release wrote."""

import os
import shutil
import tarfile
from pathlib import Path

import pytest

import harness
from harness.execution.executors.slurm_queue import Submission
from harness.recipe import load_recipe
from harness.store.history import History
from harness.store.results import read_results
from harness.store.store import Store
from harness.tracking.connection import connect
from tests.execution.launches import assert_logged_once
from tests.tiny import record_of, signalled_at, train


@pytest.fixture
def cache(project, monkeypatch):
    monkeypatch.setenv("BIA_CACHE", str(project / "cache"))
    return project / "cache"


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file() and "lock" not in path.name}


def test_clean_lists_first_and_removes_only_what_it_listed(bia, project, cache, monkeypatch):
    (done,), (paused,) = train("runs", {"train.view_bank": 2}), train("runs", pause_at=1)
    done, paused = record_of("runs", done), record_of("runs", paused)
    shutil.copy(paused.checkpoint, done.checkpoint)
    leftovers = [done.folder / "weights.damaged", done.folder / "weights.pt.0a1b2c3d.partial"]
    for path in (*leftovers, cache / "tokens" / "my notes.txt"):
        path.write_text("x")
        os.utime(path, (0, 0))
    before, stale = (
        files(project),
        {*leftovers, done.checkpoint, *cache.glob("tokens/*.float??"), *cache.glob("tokens/*.index")},
    )

    for asking in (bia("clean"), bia("clean", "--dry-run", "--yes")):
        assert ({path for path in before if f"{path} " in asking.out}, files(project)) == (stale, before)
    assert "Removed 9 files" in bia("clean", "--yes").out
    assert files(project) == before - stale
    with paused.lock():
        assert "Nothing to remove" in bia("clean", "--yes", "--older-than", 0).out
    with monkeypatch.context() as away_from_slurm:
        away_from_slurm.setenv("PATH", "")
        Submission("7", "bia-tiny").note(paused)
        assert "Nothing to remove" in bia("clean", "--yes", "--older-than", 0).out
        (paused.folder / "slurm.json").unlink()
    assert "would start again" in bia("clean", "--yes", "--older-than", 0).out
    assert files(project) == before - stale - {paused.checkpoint}


def test_clean_frees_the_checkpoint_of_a_plug_in_that_was_edited(bia, project, cache):
    plugin, checkpoints = project / "mine.py", []
    for power in (2, 4):
        plugin.write_text(
            f"import torch\nclass Mine(torch.nn.Module):\n forward = lambda _, z, c: z.pow({power}).mean()"
        )
        (paused,) = train("runs", {"regularizer": "mine.py:Mine"}, pause_at=1)
        checkpoints.append(record_of("runs", paused).checkpoint)
    assert "whose code has changed" in bia("clean", "--yes").out
    assert [path.exists() for path in checkpoints] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_store_works_after_it_is_moved_or_copied(transfer, bia, project):
    first = harness.run("tiny.yaml", {"seeds": [0]})
    with signalled_at(0.5):
        train("runs", {"seeds": [1]})
    transfer(project / "runs", project / "a new #place")
    left_behind = {path: path.read_bytes() for path in files(project / "runs")}
    assert "2 runs done" in bia("run", "tiny.yaml", "--store", "a new #place").err
    store = Store("a new #place")
    client = connect(store)
    assert_logged_once(client, store)
    assert all(client.list_artifacts(record.run_id) for record in store.records())
    assert harness.load(first.run_id[0], store=store.folder).features.shape == (150, 64)
    assert {path: path.read_bytes() for path in files(project / "runs")} == left_behind


def test_a_tag_makes_a_separate_set_of_the_same_runs(bia):
    plain, tagged = (harness.run("tiny.yaml", {"seeds": [0]}, tag=tag) for tag in (None, "nightly/2026-01-31"))
    assert (list(tagged.acc_all), set(tagged.run_id) & set(plain.run_id)) == (list(plain.acc_all), set())
    assert "Nothing to train" in bia("run", "tiny.yaml", "seeds=[0]", "--tag", "nightly/2026-01-31").err
    assert "tiny --tag nightly/2026-01-31: 2 finished" in bia("status").out
    assert connect(Store("runs")).get_run(tagged.run_id[0]).data.tags["bia.tag"] == "nightly/2026-01-31"


def test_a_store_of_the_first_release_opens_whole_and_resumes(bia, project):
    """It holds tiny.yaml's seed 0: the baseline finished, and BIA cut off after its first epoch."""
    with tarfile.open(Path(__file__).with_name("store-format-1.tar.xz")) as archive:
        archive.extractall(project, filter="data")
    store, overrides = Store("runs"), ("seeds=[0]", "backbone.weights=weights.safetensors")
    before = {record: record.events() for record in store.records()}
    assert "1 finished, 1 pending" in bia("status", "tiny.yaml", *overrides).out
    assert "1 run done, 0 to score and 1 to train" in bia("run", "tiny.yaml", *overrides).err
    for record in store.records():
        assert record.events()[: len(before[record])] == before[record]
        assert [entry["step"] for entry in History.of(record).all("epoch")] == [1, 2, 3]
    assert not list(project.glob("runs/**/*.damaged"))
    assert all("nmi" in result.metrics for result in read_results(load_recipe("tiny.yaml", overrides).runs, store))
    assert_logged_once(connect(store), store)
