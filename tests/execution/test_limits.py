"""The limits that a machine sets on a process."""

import resource

import pytest

from harness.faults import DiskFullError, explaining_full_disk, is_out_of_memory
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
