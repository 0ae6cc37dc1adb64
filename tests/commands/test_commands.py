import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import harness
from harness.metrics.accuracy import matched_accuracy
from harness.store.history import History
from harness.store.store import Store
from harness.tracking.connection import connect
from tests.commands.servers import started, wait_for
from tests.tiny import identical, image_tree, interrupted_at, method, train, weights


def journals(store="runs"):
    return [record.events() for record in Store(store).records()]


def test_run_reports_and_a_second_call_trains_nothing(bia, project):
    first = bia("run", "tiny.yaml", "report.figures=[spectrum]")
    assert first.status == 0
    assert "+ BIA" in first.out
    report = project / "reports" / "tiny"
    rows, before = pd.read_csv(report / "results.csv"), journals()
    assert list(zip(rows.regularizer, rows.seed, strict=True)) == [("none", 0), ("none", 1), ("bia", 0), ("bia", 1)]
    assert rows[["acc_all", "acc_old", "acc_new", "vne", "rank99", "final_loss", "seconds"]].notna().all(axis=None)
    assert all(list(report.glob(pattern)) for pattern in ("index.html", "tables/*.tex", "figures/*.pdf"))
    assert {path.name for path in project.iterdir()} == {"tiny.yaml", "runs", "reports"}

    assert "Nothing to train" in bia("run", "tiny.yaml").err
    assert journals() == before
    assert "tiny: 4 finished" in bia("status").out
    assert "Nothing is left to train" in bia("plan", "tiny.yaml").out

    shutil.move("runs", "moved")
    assert bia("report", "tiny.yaml", "seeds=[0, 1, 2]", "--store", "moved", "--out", "again").status == 0
    again = pd.read_csv("again/results.csv")
    assert again.status.tolist() == ["finished", "finished", "pending"] * 2
    assert again.acc_all.dropna().tolist() == rows.acc_all.tolist()


def test_a_failed_run_gives_status_1_and_its_reason(bia):
    assert bia("run", "tiny.yaml", "seeds=[0]", "regularizer=none", "grid.train.lr=[0.01, 1e30]").status == 1
    assert "diverged, 0/3 epochs saved: its loss" in bia("status").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "tiny.yaml", "train.epoch=1"], "command line: train.epoch: unknown key\n    Did you mean 'epochs'?"),
        (["run", "tiny.yaml", "train.epochs"], "is not an override"),
        (["run", "missing.yaml"], "no recipe file"),
        (["run", "tiny.yaml", "dataset=folder"], "set BIA_DATA"),
        (["run", "tiny.yaml", "dataset=folder", "dataset.root=[red]"], "dataset.root"),
        (["run", "tiny.yaml", "dataset=folder", "dataset.root=x[red]"], "x[red] does not exist"),
        (["run", "tiny.yaml", "--device", "cuda:99"], "no device 'cuda:99'"),
        (["run", "tiny.yaml", "--out", "tiny.yaml/report"], "cannot write the report"),
        (["run", "tiny.yaml", "--store", "tiny.yaml"], "is a file"),
        (["report", "tiny.yaml"], "there is no store"),
        (["list", "method"], "Did you mean 'methods'?"),
    ],
)
def test_bad_input_gives_status_2_and_writes_nothing(bia, project, arguments, message):
    result = bia(*arguments)
    assert (result.status, message in result.err, "Traceback" in result.err) == (2, True, False), result.err
    assert [path.name for path in project.iterdir()] == ["tiny.yaml"]


def test_a_newer_store_is_refused(bia, project):
    (project / "store.json").write_text('{"format": 99}')
    assert "Upgrade" in bia("status", "--store", ".").err


def test_plan_needs_no_data_and_shows_overrides_and_missing_baselines(bia):
    arguments = ("plan", "tiny.yaml", "dataset=folder", "regularizer=bia")
    shown = bia(*arguments)
    assert (shown.status, "train.epochs: 200 -> 3" in shown.out, "No baseline" in shown.err) == (0, True, True)
    plan = json.loads(bia(*arguments, "--json").out)
    assert [(run["settings"]["seed"], run["settings"]["regularizer"]["weight"]) for run in plan["runs"]] == [
        (0, 0.004),
        (1, 0.004),
    ]
    assert [(cohort["runs"], cohort["seconds"]) for cohort in plan["cohorts"]] == [([0], None), ([1], None)]
    assert all(cohort["seconds"] > 0 for cohort in json.loads(bia("plan", "tiny.yaml", "--json").out)["cohorts"])


def test_list_names_what_a_recipe_can_use(bia):
    assert all(word in bia("list").out for word in ("simgcd", "iso_frob", "folder", "quickstart"))
    assert "variance: 25" in bia("list", "regularizers").out


@pytest.mark.slow
def test_a_run_killed_and_resumed_ends_as_an_unbroken_one(bia, project):
    overrides = {"train.epochs": 50, "seeds": [0], "regularizer": "bia"}
    arguments = ["run", "tiny.yaml", "--threads", "1", *(f"{key}={value}" for key, value in overrides.items())]
    (unbroken,) = train("unbroken", overrides)
    # This also does the command's imports, during which the other process could finish.
    assert "finished" in bia("status", "--store", "unbroken").out
    with started([sys.executable, "-m", "harness", *arguments], stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: any(History.of(record).epochs_done for record in Store("runs").records()), process)
        assert "running" in bia("status").out
    assert "cut off" in bia("status").out
    assert bia(*arguments).status == 0
    assert identical(weights("runs", unbroken), weights("unbroken", unbroken))
    (record,) = Store("runs").records()
    assert [row.step for row in connect(Store("runs")).get_metric_history(record.run_id, "loss")] == list(range(1, 51))


def test_python_runs_a_recipe_and_loads_its_runs(project):
    root = image_tree(project / "images")
    overrides = {"dataset": {"name": "folder", "root": root}, "train.batch_size": 8, "seeds": [0]}
    results = harness.run("tiny.yaml", overrides | {"method": method("sptnet"), "regularizer": "bia"})
    assert results.run_id.tolist() == pd.read_csv("reports/tiny/results.csv").run_id.tolist()
    for row in results.itertuples():
        run = harness.load(row.run_id)
        scored = ~run.images.labelled
        truth = pd.factorize(run.images["class"])[0]
        assert 100 * matched_accuracy(truth[scored], run.predictions[scored]) == pytest.approx(row.acc_all)
        assert run.images.name[1] == "class0/1.png"
        with torch.no_grad():
            features = run.model(run.model.prepare([Image.open(root / name) for name in run.images.name]))
            assert run.model.trained.prototypes(features).argmax(1).tolist() == run.predictions.tolist()
        np.testing.assert_allclose(features, run.features, atol=1e-4)
    with pytest.raises(harness.InputError, match="has no run"):
        harness.load("unknown")


def test_a_run_that_was_cut_off_cannot_be_loaded(project):
    with interrupted_at(0.5):
        train("runs")
    with pytest.raises(harness.InputError, match="pending, not finished"):
        harness.load(Store("runs").records()[0].name)


def test_a_recipes_name_cannot_lead_out_of_the_reports_folder(project):
    harness.run("tiny.yaml", {"name": "../up", "train.epochs": 1, "seeds": [0]})
    assert {path.name for path in (project / "reports").iterdir()} == {"up", "index.html"}


@pytest.mark.slow
def test_a_run_ends_well_when_the_reader_of_its_output_has_left(project):
    """As with `bia run … 2>&1 | head`."""
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "harness", "run", "tiny.yaml", "seeds=[0]"]
    done = subprocess.run(command, stdout=writing, stderr=writing, check=False)
    os.close(writing)
    assert done.returncode == 0
    assert pd.read_csv("reports/tiny/results.csv").status.tolist() == ["finished"] * 2
