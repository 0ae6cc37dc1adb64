"""Worker processes on this machine, and launchers that are signalled, killed or doubled."""

import os
import random
import signal
import time

import psutil
import pytest

from harness.store.history import History
from harness.tracking.connection import connect
from tests.execution.launches import WATCHED, Project, assert_logged_once, assert_same_results, finished
from tests.tiny import method

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    return Project.make(tmp_path / "my #1 100% project")


def test_two_workers_share_one_cohort_outlive_a_kill_and_respect_stages(tmp_path):
    methods = [method("simgcd"), method("sptnet")]
    project = Project.make(tmp_path, seeds=[0], grid={"method": methods, "regularizer": ["none", WATCHED]})
    project.hold()
    with project.launch("--workers", 2) as launch:
        launch.wait_for(lambda: project.held)
        os.kill(project.held[0], signal.SIGKILL)
        project.release()
        output = finished(launch)
    assert ("with 2 workers" in output, output.count("lost its worker (killed)")) == (True, 1)
    assert {entry["cohort"] for record in project.store.records() for entry in History.of(record).all("started")} == {1}
    assert_same_results(project.store, project.undisturbed())
    assert_logged_once(connect(project.store), project.store)


@pytest.mark.parametrize(
    ("options", "number", "to_whole_group"),
    [
        (["--loaders", 1], signal.SIGINT, True),
        (["--loaders", 1], signal.SIGTERM, True),
        (["--workers", 2], signal.SIGINT, True),
        (["--workers", 2], signal.SIGTERM, False),
        (["--workers", 2], signal.SIGKILL, False),
    ],
    ids=["ctrl-c", "sigterm", "ctrl-c, workers", "sigterm, workers", "launcher killed, workers"],
)
def test_a_signal_saves_and_stops_and_no_step_is_taken_twice(project, options, number, to_whole_group):
    project.hold()
    with project.launch(*options) as launch:
        launch.wait_for(lambda: len(project.held) == (2 if "--workers" in options else 1))
        family = launch.family
        (os.killpg if to_whole_group else os.kill)(launch.process.pid, number)
        output = finished(launch, -number if number == signal.SIGKILL else 128 + number)
        psutil.wait_procs(family, 60)
        assert not [one for one in family if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]
    assert ("Stopped." in output, "Traceback" in launch.output) == (number != signal.SIGKILL, False), launch.output
    project.resume()
    assert set(project.steps.values()) == {2}  # once for each seed
    assert_same_results(project.store, project.undisturbed())


def test_two_launchers_never_train_the_same_run(project):
    project.hold()
    with project.launch() as first, project.launch("--max-cohort", 2) as second:
        second.wait_for(lambda: len(project.held) == 2 or "Waiting for another" in first.output + second.output)
        project.release()
        assert all("Report:" in finished(launch) for launch in (first, second))
    assert [len(History.of(record).all("started")) for record in project.store.records()] == [1] * 6
    assert_same_results(project.store, project.undisturbed())
    assert_logged_once(connect(project.store), project.store)


def test_a_run_that_crashes_its_worker_fails_alone(tmp_path):
    project = Project.make(tmp_path, seeds=[0], grid={"regularizer": ["none", "crash.py:Crash"]})
    (tmp_path / "crash.py").write_text(
        "import os, torch\n"
        "class Crash(torch.nn.Module):\n"
        "    def forward(self, features, context):\n"
        "        print('a plug-in may print')\n"
        "        return features.mean() if context.step < 2 else os._exit(7)\n"
    )
    assert "4 times in a row (exit status 7)" in finished(project.launch("--workers", 1), 1)
    assert sorted(History.of(record).status() for record in project.store.records()) == ["failed", "finished"]


GPU_TROUBLE = """\
import os, sys, torch
from harness.execution import remote

def is_first(name):
    return not os.path.exists(name) and open(name, "x")

if sys.argv[0].endswith("local_worker.py") and is_first("taken"):
    remote.usable_memory = lambda device: 0

class Asserting(torch.nn.Module):
    def forward(self, features, context):
        if sys.argv[0].endswith("local_worker.py") and context.epoch == 1 and is_first("broken"):
            remote.lasting_fault = lambda device: "device-side assert"
            raise RuntimeError("device-side assert")
        return features.mean()
"""


def test_a_full_gpu_gets_no_work_and_a_failed_one_a_new_process(tmp_path):
    """The plug-in makes the workers' probes of their device give a GPU's answers."""
    project = Project.make(tmp_path, grid={"regularizer": ["trouble.py:Asserting"]})
    (tmp_path / "trouble.py").write_text(GPU_TROUBLE)
    output = finished(project.launch("--workers", 2))
    assert ("its worker is not used" in output, "lost its worker (device-side assert)" in output) == (True, True)
    assert_same_results(project.store, project.undisturbed())


def test_twenty_kills_at_random_moments_give_the_same_results_as_none(tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "cache"))
    train = {"epochs": 40, "batch_size": 32, "lr": 0.01, "view_bank": 2}
    project = Project.make(tmp_path / "project", train=train, evaluate={"every": 5, "restarts": 1})
    chance, kills, attempts = random.Random(0), 0, []

    def taken():
        return sum(project.steps.values()) if (project.folder / "watch/steps").exists() else 0

    def kill_soon_after(condition, launch, victim):
        nonlocal kills
        launch.wait_for(condition)
        time.sleep(chance.uniform(0, 0.15))
        assert launch.process.poll() is None, "the grid is too short for twenty kills"
        victim()
        kills += 1

    def has_stepped():
        target = taken() + chance.randint(1, 8)
        return lambda: taken() >= target

    # While the store, MLflow's database and the view bank are being made.
    for pattern in ("project/runs/store.json", "project/runs/mlflow.db*", "cache/tokens/*"):
        with project.launch() as launch:
            kill_soon_after(lambda pattern=pattern: any(tmp_path.glob(pattern)), launch, launch.kill)
    while kills < 19:
        with project.launch("--workers", 1) as launch:
            kill_soon_after(has_stepped(), launch, lambda: launch.family[1].kill())
            kill_soon_after(has_stepped(), launch, launch.kill)
        attempts.append(sum(History.of(record).epochs_done for record in project.store.records()))
    # While the results are being sent to MLflow.
    with project.launch() as launch:
        kill_soon_after(
            lambda: all(History.of(record).scores for record in project.store.records()), launch, launch.kill
        )
    finished(project.launch())
    assert (kills, len(set(attempts)) > 4) == (20, True)
    assert_same_results(project.store, project.undisturbed())
    assert_logged_once(connect(project.store), project.store)
    assert not list(tmp_path.glob("**/*.partial"))
