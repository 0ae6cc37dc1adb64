"""The file that says what to ask of a cluster, and the options beside it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness import InputError
from harness.execution.executors.config import ClusterConfig, read_config
from harness.execution.executors.requests import Request
from harness.execution.executors.slurm_queue import Submission, queued
from harness.execution.options import Options
from tests.tiny import TINY


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "cluster.yaml"

    def read(text, executor="slurm", encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_config(path, executor)

    return read


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_values_stay_as_they_are_written(read, newline, encoding):
    lines = ["account: 007", "time-limit: 04:00:00", "memory: 1.5 GB", "setup: |", "  module load cuda", "  cd ${WORK}"]
    lines += ["env: {VERSION: 1.10}", "sbatch: {--qos: long, exclusive: true, mail_type: END, nice: false}"]
    assert read(newline.join(lines), encoding=encoding) == ClusterConfig(
        account="007",
        time_limit=240,
        memory=3 * 2**29,
        setup=["module load cuda", "cd ${WORK}"],
        env={"VERSION": "1.10"},
        sbatch={"qos": "long", "exclusive": True, "mail-type": "END"},
    )


@given(st.integers(0, 14), st.integers(0, 23), st.integers(3, 59))
def test_every_way_to_write_a_time_limit_agrees(read, days, hours, minutes):
    total = (days * 24 + hours) * 60 + minutes
    forms = (total, f"{total} min", f"{days}-{hours}:{minutes}", f"{days * 24 + hours:02}:{minutes:02}:00")
    assert {read(f"time_limit: {form}").time_limit for form in forms} == {total}


@given(st.sampled_from(["time_limit", "memory", "setup", "env", "sbatch", "gpus", "cpus"]), st.text(max_size=12))
def test_any_text_is_read_or_refused_with_its_place(read, key, text):
    try:
        assert isinstance(read(f"{key}: {text}"), ClusterConfig)
    except InputError as error:
        assert "cluster.yaml" in str(error)  # noqa: PT017


def test_every_mistake_is_named_at_once(read):
    with pytest.raises(InputError) as refused:
        read("partion: gpu\ntime_limit: 4:00\nmem: 32G\nmemory: 32\nautoscaling: true\nqos: x\nsbatch: {time: 5}\n")
    expected = ["'partition'", "04:00:00", "'memory'", "its unit", "for ray", "under sbatch", "'time_limit'"]
    assert [problem.origin.line for problem in refused.value.problems] == list(range(1, 8))
    assert all(words in problem.fix for words, problem in zip(expected, refused.value.problems, strict=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"executor": "slrum"}, "Did you mean 'slurm'"),
        ({"address": "127.0.0.1:6379"}, "Add --executor ray"),
        ({"executor": "ray"}, "needs the address of a running cluster"),
        ({"executor": "slurm"}, "not on the PATH"),
        ({"executor": "slurm", "executor_config": "absent.yaml"}, "absent.yaml"),
        ({"workers": 0}, "at least 1"),
    ],
)
def test_an_executor_that_cannot_be_used_trains_nothing(options, message, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with pytest.raises(InputError, match=message):
        harness.run(TINY, store=tmp_path / "runs", out=tmp_path / "report", **options)
    assert not list(tmp_path.iterdir())


def test_a_cluster_with_gpus_is_asked_for_one_and_for_cores_to_load_images():
    assert Request.of(Options(), ClusterConfig(), True, 8) == Request(8, 1, "cuda", 8, 7)
    assert Request.of(Options(), ClusterConfig(gpus=0.5), True, 8) == Request(4, 0.5, "cuda", 4, 3)
    assert Request.of(Options(), ClusterConfig(gpus=0, cpus=4), True, 8) == Request(4, 0, "cpu", 4, 0)
    assert Request.of(Options(threads=2), ClusterConfig(), False, 8) == Request(2, 0, "cpu", 2, 0)


def test_a_job_on_another_slurm_cluster_is_looked_for_there(monkeypatch, tmp_path):
    """Several clusters need an accounting database, so a script stands in for squeue."""
    answers = "*--clusters=far*) echo 'CLUSTER: far'; echo 7 bia-a RUNNING ;; *) echo 8 bia-a PENDING ;;"
    (tmp_path / "squeue").write_text(f'#!/bin/sh\ncase "$*" in {answers} esac\n')
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert queued([Submission("7", "bia-a", "far"), Submission("8", "bia-a")]) == {"7": "RUNNING", "8": "PENDING"}
    assert queued([Submission("7", "bia-a"), Submission("8", "bia-a", "far")]) == {}
