"""MLflow's database, artifacts and login going wrong."""

import logging
import os
import re
import shlex
import shutil
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.store.store import Store
from harness.tracking.connection import connect
from harness.tracking.passwords import redacted, without_login
from harness.tracking.tracker import experiment_names

RUN = ("run", "tiny.yaml", "seeds=[0]", "regularizer=none", "train.epochs=1")
SECRET = "MADEUPSECRET"


def reported_id():
    return pd.read_csv("reports/tiny/results.csv", dtype=str).run_id[0]


def losses(run_id, store="runs"):
    return [entry.step for entry in connect(Store(store)).get_metric_history(run_id, "loss")]


def test_an_id_outlives_its_database_its_delivery_and_a_copy_of_its_record(bia):
    bia(*RUN)
    held, database, (record,) = reported_id(), Path("runs/mlflow.db"), Store("runs").records()
    os.truncate(database, database.stat().st_size // 2)
    assert "mlflow.db was damaged, and is built again" in bia("status").err
    assert (losses(held), Path("runs/mlflow.db.damaged").exists()) == ([1], True)

    for name in ("tracking.json", "ids.txt"):
        os.truncate(record.folder / name, 9)
        assert harness.load(held).run_id == held
        assert (bia(*RUN).status, reported_id(), losses(held)) == (0, held, [1])

    Store("other").create()
    Path("other/mlflow.db").touch()
    shutil.copytree(record.folder, Path("other/records", record.name))
    assert "Nothing to train" in bia(*RUN, "--store", "other").err
    assert (reported_id(), losses(held, "other")) == (held, [1])
    assert Path("other/artifacts", held, "artifacts/settings.json").is_file()


def test_an_unwritable_artifact_store_loses_no_metric_and_is_tried_again(bia):
    Store("runs").create()
    Path("runs/artifacts").touch()
    done = bia(*RUN)
    assert (done.status, "artifact store cannot be written" in done.err, "not received" in done.err) == (0, True, False)
    assert (losses(reported_id()), connect(Store("runs")).get_run(reported_id()).info.status) == ([1], "FINISHED")
    Path("runs/artifacts").unlink()
    assert "warning" not in bia(*RUN).err
    assert Path("runs/artifacts", reported_id(), "artifacts/settings.json").is_file()


def test_a_database_of_another_version_is_kept_and_the_command_to_upgrade_it_is_whole(bia):
    Store("first").create()
    connect(Store("first"))
    shutil.copytree("first", "runs")
    with closing(sqlite3.connect("runs/mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '451aebb31d03'")
    done = bia(*RUN)
    (uri,) = shlex.split(re.search(r"`mlflow db upgrade (.*?)`", done.err)[1])
    assert (done.status, uri.endswith("/runs/mlflow.db"), "cannot be reached" in done.err) == (0, True, False)
    Path("runs/mlflow.db").unlink()
    assert (bia(*RUN).status, losses(reported_id())) == (0, [1])


@pytest.fixture(params=[("refuses this login", 401), ("cannot be reached", None)])
def faulty_server(request):
    """Yields its port, and what must be said of it. Without a status it drops the connection."""
    words, status = request.param

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if status:
                self.send_error(status)

        def log_message(self, *arguments): ...

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, words
        server.shutdown()


def test_the_password_is_neither_printed_nor_stored(faulty_server, bia, project, monkeypatch, capsys):
    port, words = faulty_server
    uri = f"http://me:{SECRET}@127.0.0.1:{port}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    done = bia(*RUN)
    assert (done.status, words in done.err, SECRET in done.err + done.out) == (0, True, False)
    assert not [path for path in project.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    logging.getLogger("mlflow.store").error("at %s", uri, exc_info=ValueError(uri))
    assert capsys.readouterr().err.count(f"http://127.0.0.1:{port}") == 2


@given(
    st.text("XYZ@/:#%", min_size=1).filter(lambda text: text.strip("@/:#%")),
    st.sampled_from(
        ["http://me:{}@host:5000", "postgresql://me:{}@host/db", "me:{}@host", "mysql://host/db?password={}"]
    ),
    st.booleans(),
)
def test_any_password_is_taken_out_of_an_address(password, form, is_escaped):
    uri = form.format(quote(password, safe="") if is_escaped else password)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        shown = without_login(uri) + redacted(f"request to {uri}/api failed")
    assert (shown.count("host"), {*"XYZ"} & {*shown}) == (2, set())


def test_experiments_have_names_that_the_tracker_takes():
    assert next(experiment_names("birds", "databricks://profile")) == "/Shared/bia-birds"
    assert next(experiment_names("/Users/me/birds", "databricks")) == "/Users/me/birds"
    assert [*islice(experiment_names("x" * 300, "local"), 2)] == ["x" * 250, "x" * 246 + " (2)"]
