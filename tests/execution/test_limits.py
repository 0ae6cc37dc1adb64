"""The limits that a machine sets on a process."""

import os
import resource

import pytest

from harness.planning.memory import host_memory
from harness.runtime import cgroups
from harness.runtime.devices import usable_cores
from harness.runtime.faults import DiskFullError, explaining_full_disk, is_out_of_memory
from tests.tiny import train


def test_a_limit_on_the_size_of_files_is_named_and_is_no_failure_of_the_run(tmp_path):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, before[1]))
    try:
        with pytest.raises(DiskFullError, match=r"(?s)size of files.*ulimit -f"), explaining_full_disk(tmp_path):
            train(tmp_path, {"train.epochs": 1})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(tmp_path.glob("records/*/error.txt"))
    assert [result.status for result in train(tmp_path, {"train.epochs": 1})] == ["finished"]


@pytest.mark.parametrize(
    ("status", "expected"),
    [("ALLOC_FAILED", True), ("INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True), ("BAD_PARAM", False)],
)
def test_each_cudnns_lack_of_memory_is_known(status, expected):
    assert is_out_of_memory(RuntimeError(f"cuDNN error: CUDNN_STATUS_{status}")) == expected


VERSION_1 = {"cpu/job/cpu.cfs_quota_us": "250000", "cpu/job/cpu.cfs_period_us": "100000"}
VERSION_1 |= {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": "4096"}
VERSION_2 = {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000", "job/step/memory.max": "4096"}


@pytest.mark.parametrize(
    ("membership", "files"), [("4:cpu,cpuacct:/job\n3:memory:/job\n2:cpuset:/", VERSION_1), ("0::/job/step", VERSION_2)]
)
def test_a_containers_quotas_bound_the_cores_and_the_memory(membership, files, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    assert usable_cores() == 64
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (usable_cores(), host_memory()) == (3, 4096)


@pytest.mark.parametrize("variables", [{"MEM_PER_NODE": "12"}, {"MEM_PER_CPU": "3", "CPUS_ON_NODE": "4"}])
def test_a_slurm_jobs_memory_is_known_without_a_control_group(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert host_memory() == 12 * 2**20
