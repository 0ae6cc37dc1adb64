"""Through submitit, on a real Slurm, with no launcher and no server while the jobs run."""

import os
import signal
import sys

import pytest

from harness.execution.executors.slurm_queue import Submission
from harness.store.history import History
from harness.tracking.connection import connect
from tests.cluster.slurm import ask, one_node_slurm
from tests.execution.launches import (
    WATCHED,
    Project,
    assert_a_search_ends_as_a_local_one,
    assert_logged_once,
    assert_same_results,
    finished,
)
from tests.tiny import method

pytestmark = pytest.mark.slow
STAGES = [method("simgcd"), method("sptnet")]
CONFIG = """\
partition: short
account: my-lab
time_limit: 30m
cpus: 1
memory: 2G
env: {GREETING: "it's $HOME"}
setup:
  - echo "set up, and $GREETING"
sbatch: {comment: two words, gres-flags: disable-binding}
"""


@pytest.fixture
def slurm(monkeypatch):
    with one_node_slurm(monkeypatch) as daemon:
        yield daemon


def submit(project, *options, config=f"{CONFIG}gpus: 1\n", status=0, **variables):
    (project.folder / "slurm.yaml").write_text(config)
    where = ("--executor", "slurm", "--executor-config", "slurm.yaml", "--device", "cpu")
    return finished(project.launch(*where, *options, **variables), status)


def queue(columns="%i"):
    return ask("squeue", "--noheader", "--sort=i", f"--format={columns}")


def test_stages_wait_and_requeued_jobs_run_the_code_of_their_launch(slurm, tmp_path):
    project = Project.make(tmp_path / "my project", seeds=[0], regularizer=WATCHED, grid={"method": STAGES})
    expected, source = project.undisturbed(), (project.folder / "watched.py").read_text()
    project.hold()
    ask("scontrol", "update", "PartitionName=short", "State=DOWN")
    assert "`bia status` shows" in submit(project)
    first, second = queue()
    log = Submission(first, "").log(project.store.folder)
    assert queue("%E")[1].startswith(f"afterok:{first}")
    assert queue("%P,%a,%l,%m,%b")[0].replace("/", ":") == "short,my-lab,30:00,2G,gres:gpu:1"
    assert ("Slurm already has 3 runs" in submit(project), queue()) == (True, [first, second])
    assert f"Slurm job {second} is pending" in finished(project.command("status"))
    ask("scontrol", "update", "PartitionName=short", "State=UP")
    slurm.wait_for(lambda: len(project.held) == 1)
    assert f"epochs saved: Slurm job {first}\n" in finished(project.command("status"))

    (project.folder / "watched.py").write_text(source.replace("square()", "abs()"))
    ask("scontrol", "update", f"JobId={first}", "TimeLimit=2")  # so Slurm itself warns that the time is nearly up
    slurm.wait_for(lambda: "Saved." in log.read_text())
    ask("scontrol", "update", f"JobId={first}", "TimeLimit=30")
    slurm.wait_for(lambda: len(project.held) == 2)
    ask("scontrol", "requeue", first)  # as pre-emption does
    slurm.wait_for(lambda: len(project.held) == 3)
    project.release()
    slurm.wait_for(lambda: not queue())
    (project.folder / "watched.py").write_text(source)

    assert sorted(len(History.of(record).all("started")) for record in project.store.records()) == [1, 3, 3]
    assert set(project.steps.values()) == {2}  # once for each method
    assert_same_results(project.store, expected)
    assert "set up, and it's $HOME" in log.read_text()
    assert {sent["status"] for one in project.store.records() for sent in one.deliveries().values()} == {"running"}
    assert "Report:" in finished(project.command("report", "grid.yaml"))
    assert_logged_once(connect(project.store), project.store)


def test_a_job_in_a_container_without_slurms_programs_queues_again(slurm, tmp_path):
    project = Project.make(tmp_path, seeds=[0], grid={"regularizer": [WATCHED]})
    project.hold()
    submit(project, config=f"{CONFIG}python: env PATH=/nowhere {sys.executable}\n")
    (job,) = queue()
    slurm.wait_for(lambda: len(project.held) == 1)
    ask("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    slurm.wait_for(lambda: "Saved." in Submission(job, "").log(project.store.folder).read_text())
    ask("scontrol", "update", f"JobId={job}", "TimeLimit=30")
    slurm.wait_for(lambda: len(project.held) == 2 or not queue())
    project.release()
    slurm.wait_for(lambda: not queue())
    (history,) = map(History.of, project.store.records())
    assert (history.status(), len(history.all("started"))) == ("finished", 2)


def test_cancelled_and_killed_jobs_are_explained_and_resume(slurm, tmp_path):
    project = Project.make(tmp_path)
    project.hold()
    submit(project, SLURM_JOB_ID="99", SLURM_MEM_PER_CPU="1000")  # as under salloc
    slurm.wait_for(lambda: len(project.held) == 2)
    killed = project.held[0]
    os.kill(killed, signal.SIGKILL)
    slurm.wait_for(lambda: len(queue()) == 1)
    ask("scancel", *queue())
    slurm.wait_for(lambda: not queue())
    assert finished(project.command("status", "grid.yaml")).count("has ended; its log is") == 6
    project.release()
    assert "Report:" in submit(project, "--wait")
    assert_same_results(project.store, project.undisturbed())
    assert_logged_once(connect(project.store), project.store)


def test_a_search_waits_for_the_jobs_of_each_rung(slurm, tmp_path):
    assert_a_search_ends_as_a_local_one(tmp_path, submit)


def test_slurms_refusal_is_passed_on(slurm, tmp_path):
    output = submit(Project.make(tmp_path), config="partition: nowhere", status=2)
    assert ("invalid partition" in output, "Traceback" in output, queue()) == (True, False, [])
