"""`bia search`, as a user meets it, with real MLflow."""

import json
import shutil
from pathlib import Path
from statistics import median_high

import pytest
import timm
import torch

import harness
from harness.recipe import load_recipe
from harness.store.history import History
from harness.store.store import Store
from harness.tracking.connection import connect
from tests.search.searches import SEARCH, rows, trials_in, write
from tests.tiny import method

OUT = Path("reports/s")
ONE_CELL = SEARCH | {"grid": None, "seeds": [0]}


@pytest.fixture(autouse=True)
def store(new_store):
    new_store()


def journals():
    return {record.name: record.events() for record in Store("runs").records()}


def choices(**space):
    return {"search": {"trials": 8, "space": {key.replace("__", "."): values for key, values in space.items()}}}


def test_a_search_from_its_first_round_to_a_larger_budget(bia, project, monkeypatch, tmp_path):
    done = bia("search", write("s.yaml", SEARCH))
    assert done.status == 0, done.err
    assert "12 to train, in 1 cohort" in done.err
    assert "oracle" not in done.out.lower() + (OUT / "best.yaml").read_text() + (OUT / "results.csv").read_text()
    trials, results = rows(OUT / "trials.csv"), rows(OUT / "results.csv")
    records = {record.run_id: record for record in Store("runs").records()}
    client = connect(Store("runs"))
    for name in ("none", "bia"):
        own = [row for row in trials if row["regularizer"] == name]
        assert [row["trial"] for row in own] == [*"12345678"]
        assert {bool(row["regularizer.weight"]) for row in own} == {name == "bia"}
        middle = median_high(float(row["score_rung_1"]) for row in own[:6])
        assert [row["epochs"] == "1" for row in own[:6]] == [float(row["score_rung_1"]) < middle for row in own[:6]]
        (winner,) = (row for row in own if row["winner"] == "True")
        assert float(winner["score"]) == max(float(row["score"]) for row in own if row["status"] == "finished")
        confirmed = [row for row in results if row["regularizer"] == name]
        assert [row["seed"] for row in confirmed] == ["0", "1"]
        for row in confirmed:
            about = records[row["run_id"]].description
            assert (about["settings"]["train.lr"], about["data"]["labelled"]) == (float(winner["train.lr"]), 30)
            assert client.get_run(row["run_id"]).data.tags["bia.confirms_trial"] == winner["trial"]
    assert "pruned" in {row["status"] for row in trials}
    for row in trials:
        record, run = records[row["run_id"]], client.get_run(row["run_id"])
        assert (History.of(record).epochs_done, record.checkpoint.exists()) == (int(row["epochs"]), False)
        tags = [run.data.tags[f"bia.{name}"] for name in ("study", "trial", "status", "objective")]
        assert tags == [row["study"], row["trial"], row["status"], "neighbours"]
        assert (run.data.metrics["cohesion"], run.data.params["seed"]) == (float(row["score"]), "1000")
        assert "acc_all" not in run.data.metrics
    (delta,) = (row for row in rows(OUT / "comparisons.csv") if row["metric"] == "acc_all")
    means = [
        sum(float(row["acc_all"]) for row in results if row["regularizer"] == name) / 2 for name in ("none", "bia")
    ]
    assert (delta["n"], float(delta["delta"])) == ("2", pytest.approx(means[1] - means[0]))
    images = harness.load(winner["run_id"]).images
    assert images["class"].notna().sum() == 30 == images["labelled"].sum()

    before, files = journals(), {name: (OUT / name).read_bytes() for name in ("trials.csv", "results.csv", "best.yaml")}
    assert bia("search", "s.yaml").status == 0
    shutil.rmtree(OUT)
    assert "Winners" in bia("report", "s.yaml").out
    assert files == {name: (OUT / name).read_bytes() for name in files}
    monkeypatch.chdir(tmp_path)
    assert bia("run", project / OUT / "best.yaml", "--store", project / "runs", "--out", project / OUT).status == 0
    monkeypatch.chdir(project)
    assert (rows(OUT / "results.csv"), (OUT / "best.yaml").read_bytes()) == (results, files["best.yaml"])
    assert journals() == before

    assert "has not ended" in bia("report", "s.yaml", "search.trials=10").err
    assert not (OUT / "best.yaml").exists()
    assert bia("search", "s.yaml", "search.trials=10").status == 0
    extended = rows(OUT / "trials.csv")
    assert len({row["run_id"] for row in extended}) == 20
    assert [row | {"winner": ""} for row in extended if row["round"] != "3"] == [row | {"winner": ""} for row in trials]
    assert journals().items() >= before.items()
    assert bia("search", "s.yaml").status == 0
    assert rows(OUT / "trials.csv") == trials


def test_a_search_that_began_on_held_out_labels_goes_on_with_them(bia):
    torch.save(timm.create_model("test_vit", img_size=32).state_dict(), "vit.pt")
    write(
        "s.yaml", ONE_CELL | choices(train__lr=[0.01, 0.1]) | {"backbone": SEARCH["backbone"] | {"weights": "vit.pt"}}
    )
    assert load_recipe("s.yaml").search.settings.objective == "neighbours"
    assert bia("search", "s.yaml", "search.objective=held_out").status == 0
    trials, before = rows(OUT / "trials.csv"), journals()
    assert [row["score"] for row in trials] == [row["held_out_acc_all"] for row in trials]
    for command in ("report", "search"):
        shutil.rmtree(OUT)
        assert bia(command, "s.yaml").status == 0
        assert (rows(OUT / "trials.csv"), journals()) == (trials, before)
    assert bia("search", "s.yaml", "search.objective=neighbours").status == 0
    assert {row["objective"] for row in rows(OUT / "trials.csv")} == {"neighbours"}


def test_a_changed_space_starts_a_new_study_and_keeps_the_old(bia):
    write("s.yaml", ONE_CELL | choices(train__lr=[0.01, 0.1]))
    first = bia("search", "s.yaml")
    trials = rows(OUT / "trials.csv")
    assert "all 2" in first.out
    assert [row["status"] for row in trials] == ["finished"] * 2
    changed = bia("search", "s.yaml", "search.space.train.lr=[0.01, 0.02]")
    assert "new study, because of a change in search.space.train.lr. Its 2 earlier trials are kept" in changed.err
    assert {row["train.lr"] for row in rows(OUT / "trials.csv")} == {"0.01", "0.02"}
    assert "warning" not in bia("search", "s.yaml").err
    assert rows(OUT / "trials.csv") == trials

    before = journals()
    for path in Path("runs/searches").glob("*.json"):
        path.write_text("{")
    refused = bia("search", "s.yaml")
    assert (refused.status, "is damaged" in refused.err) == (2, True)
    shutil.rmtree("runs/searches")
    bia("search", "s.yaml")
    assert (rows(OUT / "trials.csv"), journals()) == (trials, before)


def test_a_diverged_trial_does_not_end_the_study(bia):
    write("s.yaml", ONE_CELL | choices(train__lr=[1e30, 0.01, 1e31]))
    assert bia("search", "s.yaml", "search.round=1").status == 0
    found = {row["train.lr"]: (row["status"], row["winner"]) for row in rows(OUT / "trials.csv")}
    assert found == {"1e+30": ("diverged", "False"), "1e+31": ("diverged", "False"), "0.01": ("finished", "True")}
    hopeless = bia("search", "s.yaml", "search.space.train.lr=[1e30, 1e31]")
    assert (hopeless.status, "has no winner" in hopeless.err, (OUT / "best.yaml").exists()) == (1, True, False)
    assert [row["status"] for row in rows(OUT / "trials.csv")] == ["diverged"] * 2


@pytest.mark.slow
def test_a_failed_trial_is_tried_again_by_the_next_command(bia):
    Path("own.py").write_text(
        "import os, torch\n"
        "class Own(torch.nn.Module):\n"
        "    def __init__(self, needs: str = 'own.py'):\n"
        "        super().__init__()\n"
        "        self.needs = needs\n"
        "    def forward(self, features, context):\n"
        "        context.epoch and os.stat(self.needs)\n"
        "        return features.mean()\n"
    )
    write("s.yaml", ONE_CELL | {"regularizer": "own.py:Own"} | choices(regularizer__needs=["own.py", "=late"]))
    failed = bia("search", "s.yaml")
    assert (failed.status, "1 trial failed (FileNotFoundError" in failed.err) == (1, True)
    assert {row["regularizer.needs"]: row["status"] for row in rows(OUT / "trials.csv")} == {
        "own.py": "finished",
        "'=late": "failed",
    }
    Path("=late").touch()
    assert bia("search", "s.yaml").status == 0
    assert [row["status"] for row in rows(OUT / "trials.csv")] == ["finished"] * 2


@pytest.mark.slow
def test_points_that_cannot_be_run_are_passed_over(bia):
    write("s.yaml", ONE_CELL | choices(train__view_bank={"low": 0, "high": 2}))
    assert bia("search", "s.yaml", "train.epochs=1").status == 0
    assert sorted(row["train.view_bank"] for row in rows(OUT / "trials.csv")) == ["0", "2"]


@pytest.mark.slow
def test_a_method_of_two_stages_beside_one_with_nothing_to_tune(bia):
    grid = {"method": ["kmeans", method("sptnet", hidden_dim=32)]}
    write("s.yaml", ONE_CELL | {"grid": grid} | choices(method__start__train__lr=[0.01, 1e30]))
    done = bia("search", "s.yaml", "train.epochs=1")
    assert (done.status, "Nothing in the space applies to Digits, k-means" in done.err) == (0, True), done.err
    found = {(row["method"], row["method.start.train.lr"], row["status"]) for row in trials_in(OUT)}
    assert found == {("kmeans", "", "finished"), ("sptnet", "0.01", "finished"), ("sptnet", "1e+30", "diverged")}


@pytest.mark.slow
def test_a_trial_that_is_another_trials_first_stage_does_not_keep_it_waiting(bia):
    grid = {"method": [method(name, hidden_dim=32) for name in ("simgcd", "sptnet")]}
    write("s.yaml", ONE_CELL | {"grid": grid} | choices(train__lr={"low": 1e-3, "high": 0.1}))
    done = bia("search", "s.yaml", "search.trials=2", "method.start.train.epochs=3")
    assert done.status == 0, done.err
    assert {row["status"] for row in trials_in(OUT)} == {"finished", "pruned"}


@pytest.mark.slow
def test_the_oracle_is_marked_wherever_it_shows(bia):
    write("s.yaml", SEARCH | {"seeds": [0]} | choices(train__lr=[0.01, 0.1]))
    done = bia("search", "s.yaml", "search.objective=oracle")
    assert "oracle search" in done.err
    again = bia("run", OUT / "best.yaml", "seeds=[7]", "--out", "again")
    for text in (done.out, again.out):
        assert "‡" in text
        assert "oracle search" in " ".join(text.split())
    assert "ORACLE" in (OUT / "best.yaml").read_text().splitlines()[0]
    for folder in (OUT, Path("again")):
        for path in folder.glob("*.csv"):
            assert {row["uses_hidden_labels"] for row in rows(path)} == {"True"}, path
        assert [
            path for path in [folder / "index.html", *folder.glob("tables/*")] if "oracle" not in path.read_text()
        ] == []
    client = connect(Store("runs"))
    for row in rows(OUT / "trials.csv") + rows(OUT / "results.csv") + rows("again/results.csv"):
        run = client.get_run(row["run_id"]).data
        marks = run.tags["bia.objective"], run.params["tuned_by"], run.tags["bia.uses_hidden_labels"]
        assert marks == ("oracle", "oracle", "true")


def test_bad_input_is_refused_before_anything_is_written(bia):
    write("s.yaml", SEARCH)
    cases = {
        "has no search section": ["tiny.yaml"],
        "the command line also sets it": ["s.yaml", "train.lr=0.1"],
        "only 120 images": ["s.yaml", "search.space.train.batch_size=[8, 500]"],
        "at least two known classes": ["s.yaml", "dataset.known_classes=1", "search.objective=held_out"],
        "cannot compare trials outside GCD": ["s.yaml", "dataset.task=ncd", "search.objective=neighbours"],
    }
    for message, arguments in cases.items():
        refused = bia("search", *arguments, "--store", "unmade")
        assert (refused.status, message in refused.err) == (2, True), refused.err
    assert not Path("unmade").exists()
    assert "`bia search` tunes" in json.loads(bia("plan", "s.yaml", "--json").out)["warnings"][0]
