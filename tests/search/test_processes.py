"""Searches in processes of their own: killed, side by side, and with workers."""

import json
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from harness.store.history import History
from harness.store.store import Store
from harness.tracking.connection import connect
from tests.search.searches import SEARCH, trials_in, write

pytestmark = pytest.mark.slow


@contextmanager
def started(folder, *arguments):
    command = [sys.executable, "-m", "harness", "search", "s.yaml", "--threads", "1", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(folder, *arguments):
    with started(folder, *arguments) as process:
        assert process.wait(600) == 0


def outcome(folder):
    return trials_in(folder), (folder / "best.yaml").read_text()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    write(folder / "s.yaml", SEARCH)
    finish(folder)
    return outcome(folder / "reports/s")


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "s.yaml", SEARCH)
    return tmp_path


def test_a_killed_search_goes_on_to_the_same_trials(folder, undisturbed):
    store = Store(folder / "runs")

    def saved_trials():
        ledgers = (json.loads(path.read_text()) for path in store.folder.glob("searches/*.json"))
        return [trial for ledger in ledgers for trial in ledger["trials"]]

    moments = [
        lambda: any(store.folder.glob("records/*/checkpoint.pt")),
        lambda: any(History.of(record).last("pruned") for record in store.records()),
        lambda: any(trial["round"] == 2 for trial in saved_trials()),
        lambda: any(record.description["seed"] == 0 and record.journal_size() for record in store.records()),
    ]
    for has_come in moments:
        with started(folder) as process:
            while not has_come() and process.poll() is None:
                time.sleep(0.01)
            process.kill()
            assert process.wait() == -signal.SIGKILL
    finish(folder)
    assert outcome(folder / "reports/s") == undisturbed
    histories = [History.of(record) for record in store.records()]
    assert len(histories) == 16 + 4
    for history in histories:
        assert [entry["step"] for entry in history.all("epoch")] == list(range(1, history.epochs_done + 1))
        assert not history.record.checkpoint.exists()
    client = connect(store)
    runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    assert Counter(run.data.tags["bia.status"] for run in runs) == Counter(row["status"] for row in undisturbed[0])
    assert len({run.info.run_name for run in runs}) == len(runs)


def test_searches_on_one_store_do_not_collide(folder, undisturbed):
    """The second has the first's studies. The third has studies of its own, whose first trials are the same runs."""
    with (
        started(folder, "--out", "first") as first,
        started(folder, "--out", "second") as second,
        started(folder, "--out", "third", "search.prune=false", "search.trials=6") as third,
    ):
        assert [process.wait(900) for process in (first, second, third)] == [0, 0, 0]
    assert outcome(folder / "first") == outcome(folder / "second") == undisturbed
    unpruned, pruned = trials_in(folder / "third"), [row for row in undisturbed[0] if row["round"] == "1"]
    assert [row["score_rung_1"] for row in unpruned] == [row["score_rung_1"] for row in pruned]
    assert {row["status"] for row in unpruned} == {"finished"}


def test_workers_give_the_same_trials(folder, undisturbed):
    finish(folder, "--workers", "2", "--max-cohort", "5")
    assert outcome(folder / "reports/s") == undisturbed
