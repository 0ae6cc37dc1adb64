"""Against real MLflow."""

import json
import sys
from pathlib import Path

import pytest

import harness
from harness.store.store import Store
from harness.tracking.connection import connect
from harness.tracking.tracker import Tracker
from tests.commands.servers import fetch, free_port, started, wait_for
from tests.tiny import method, train

ONE = {"seeds": [0], "regularizer": "bia"}


def test_mlflow_holds_the_settings_every_loss_term_and_the_results(project):
    (row,) = harness.run("tiny.yaml", ONE | {"evaluate.every": 1}).itertuples()
    client = connect(Store("runs"))
    run = client.get_run(row.run_id)
    assert (run.info.status, client.get_experiment(run.info.experiment_id).name) == ("FINISHED", "tiny")
    assert run.data.params.items() >= {"regularizer.weight": "0.004", "method.name": "simgcd", "seed": "0"}.items()
    assert run.data.tags.keys() >= {f"bia.{name}" for name in ("key", "data", "split", "weights", "versions", "device")}
    assert all(run.data.metrics[name] == getattr(row, name) for name in ("acc_all", "vne", "final_loss", "seconds"))
    trained = sum(one.numel() for one in harness.load(row.run_id).model.parameters() if one.requires_grad)
    assert run.data.metrics["trainable_parameters"] == row.trainable_parameters == trained
    terms = ["loss/info_nce", "loss/sup_con", "loss/sup_ce", "loss/distill", "loss/mean_entropy", "loss/bia"]
    for name in ("loss", *terms, "acc_all", "eigenvalue_1"):
        assert [entry.step for entry in client.get_metric_history(row.run_id, name)] == [1, 2, 3]
    assert json.loads(Path("runs/artifacts", row.run_id, "artifacts/settings.json").read_text())["train.epochs"] == 3

    (record,) = Store("runs").records()
    record.note_delivery("local", None)  # as after a crash between sending and noting it
    Tracker(Store("runs")).deliver(record)
    assert (record.run_id, len(client.get_metric_history(row.run_id, "loss"))) == (row.run_id, 3)


def test_another_way_of_scoring_does_not_overwrite_the_first(project):
    overrides = ONE | {"method": method("gcd"), "train.epochs": 1, "grid.evaluate.restarts": [1, 20]}
    first, second = harness.run("tiny.yaml", overrides).itertuples()
    metrics = connect(Store("runs")).get_run(first.run_id).data.metrics
    assert metrics["acc_all"] == first.acc_all
    assert [value for name, value in metrics.items() if name.endswith("/acc_all")] == [second.acc_all]


def test_a_deleted_run_is_trained_again_and_so_is_a_deleted_experiment(project):
    (first,) = harness.run("tiny.yaml", ONE).itertuples()
    client = connect(Store("runs"))
    client.delete_run(first.run_id)
    (second,) = harness.run("tiny.yaml", ONE).itertuples()
    assert (second.run_id != first.run_id, second.acc_all) == (True, first.acc_all)
    assert len(list(project.glob("runs/deleted/*/weights.pt"))) == 1
    client.delete_experiment(client.get_run(second.run_id).info.experiment_id)
    (third,) = harness.run("tiny.yaml", ONE).itertuples()
    run = client.get_run(third.run_id)
    assert (client.get_experiment(run.info.experiment_id).name, run.data.metrics["acc_all"]) == (
        "tiny (2)",
        first.acc_all,
    )
    assert harness.run("tiny.yaml", ONE).run_id[0] == third.run_id


@pytest.mark.slow
def test_training_goes_on_without_its_server_which_is_fed_later(bia, project, monkeypatch):
    port = free_port()
    Store("server").create()
    with started([sys.executable, "-m", "harness", "ui", "--store", "server", "--port", str(port)]) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
        down = bia("run", "tiny.yaml", "seeds=[0]")
        assert (down.status, "has not received everything" in down.err) == (0, True)
        wait_for(lambda: b"<html" in fetch(port, "/"), server)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        for row in harness.run("tiny.yaml", {"seeds": [0]}).itertuples():
            history = json.loads(
                fetch(port, f"/api/2.0/mlflow/metrics/get-history?run_id={row.run_id}&metric_key=loss")
            )
            assert [entry["step"] for entry in history["metrics"]] == [1, 2, 3]
    assert not (project / "runs" / "mlflow.db").exists()


def test_status_sends_what_jobs_wrote_past_deleted_runs_and_only_to_their_tracker(bia, monkeypatch):
    rates = {"grid.train.lr": [0.01, 0.02, 0.03, 0.04]}
    train("runs", rates, pause_at=1)
    bia("status")
    client, (*deleted, kept) = connect(Store("runs")), Store("runs").records()
    for record in deleted:
        client.delete_run(record.run_id)
    train("runs", rates)
    with monkeypatch.context() as launch:
        launch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
        train("runs", {"seeds": [1]})
    assert (bia("status").err, client.get_run(kept.run_id).info.status) == ("", "FINISHED")
    assert [record.description["seed"] for record in Store("runs").records() if not record.deliveries()] == [1]


def test_a_file_store_is_refused(bia, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "./mlruns")
    assert "not a server or database" in bia("run", "tiny.yaml").err
