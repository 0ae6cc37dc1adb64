"""A store's files are cut or deleted, or cannot be written."""

import os
import resource
from pathlib import Path

import pytest

import harness
from harness.execution.executors.slurm_queue import Submission
from harness.recipe import load_recipe
from harness.runtime.faults import DiskFullError, explaining_full_disk
from harness.store.store import Store
from harness.training.final_files import first_predictions
from tests.tiny import TINY, identical, image_tree, method, record_of, train, weights

RUN = ("run", "tiny.yaml", "seeds=[0]", "regularizer=none", "train.epochs=1")


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def test_a_cut_description_stops_nothing_and_is_written_again_without_training(bia):
    (result,) = train("runs", {"train.epochs": 1})
    record = record_of("runs", result)
    events = record.events()
    cut(record.folder / "run.json")
    for arguments in (["status"], ["report", "tiny.yaml"], ["plan", "tiny.yaml"], ["clean"]):
        done = bia(*arguments)
        assert (done.status, done.err.count(f"{record.name}/run.json is damaged")) == (0, 1), done.err
    with pytest.raises(harness.InputError, match=r"run\.json is damaged"):
        harness.load(result.run_id)
    assert train("runs", {"train.epochs": 1})[0].metrics == result.metrics
    assert record.events() == events
    (record.folder / "slurm.json").write_text('{"job_')
    assert Submission.of(record) is None


def test_lost_files_are_named_and_a_repair_makes_the_same_again(bia):
    bia(*RUN)
    (record,), images = Store("runs").records(), sorted(image_tree(Path("images"), per_class=1).glob("*/*"))
    (result,) = train("runs", {"train.epochs": 1})
    loaded = harness.load(result.run_id)
    trained, answers, clusters = weights("runs", result), loaded.predict(images), loaded.predictions
    for damage, state in ((cut, "damaged"), (Path.unlink, "missing")):
        damage(record.weights)
        for arguments in (["predict", result.run_id, "images"], ["export", result.run_id, "model"]):
            done = bia(*arguments)
            assert (done.status, f"weights.pt is {state}" in done.err, "--repair" in done.err) == (2, True, True)
        assert "weights of 1 finished run are missing or damaged" in bia(*RUN).err
        assert bia(*RUN, "--repair").status == 0
        assert identical(weights("runs", result), trained)
    cut(record.groups)
    assert harness.load(result.run_id).predict(images).equals(answers)
    cut(record.groups), cut(first_predictions(record))
    with pytest.raises(harness.InputError, match=r"predictions-\w+\.npy is damaged"):
        harness.load(result.run_id).predict(images)
    assert "1 to score and 0 to train" in bia(*RUN, "--repair").err
    again = harness.load(result.run_id)
    assert (again.predict(images).equals(answers), (again.predictions == clusters).all()) == (True, True)
    assert train("runs", {"train.epochs": 1})[0].metrics == result.metrics
    assert "Nothing to train" in bia(*RUN, "--repair").err


def test_groups_are_made_again_under_the_first_way_of_scoring():
    (first,) = load_recipe(
        TINY, {"method": method("cms"), "evaluate": {"restarts": 2, "mean_shift": "synchronous"}}
    ).runs
    (other,) = load_recipe(TINY, {"method": method("cms"), "evaluate.restarts": 7}).runs
    for run, wanted in ((other, first), (first, other)):
        assert run.with_scoring(wanted.scorings()["known"]).scorings() == wanted.scorings()


def test_a_limit_on_file_sizes_is_no_failure_of_the_run(tmp_path):
    (paused,) = train(tmp_path, pause_at=1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (record_of(tmp_path, paused).checkpoint.stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(DiskFullError, match="limit"), explaining_full_disk(tmp_path):
            train(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "failed" not in [entry["event"] for entry in record_of(tmp_path, paused).events()]
    assert train(tmp_path)[0].status == "finished"


def test_a_report_removes_what_a_killed_one_left(bia):
    Store("runs").create()
    bia("report", "tiny.yaml")
    ours, theirs = Path("reports/tiny/tables/main.tex.0123abcd.partial"), Path("reports/tiny/mine.1.partial")
    ours.touch(), theirs.touch()
    bia("report", "tiny.yaml")
    assert (ours.exists(), theirs.exists()) == (False, True)


def test_a_run_that_diverges_in_its_last_step_names_that_epoch_and_awaits_no_scoring(tmp_path):
    (result,) = train(tmp_path, {"train": {"lr": 1e30, "epochs": 1, "batch_size": 60}, "dataset.max_per_class": 6})
    assert "trained" in [entry["event"] for entry in record_of(tmp_path, result).events()]
    assert (result.status, "in epoch 1;" in result.message, result.needs_scoring) == ("diverged", True, False)
