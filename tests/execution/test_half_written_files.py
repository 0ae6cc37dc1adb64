import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from harness.store.record import Record
from harness.training.checkpoints import restore
from harness.utils.files import read_json, replacing, write_json

WRITER = """
import platform, sys
from pathlib import Path
from harness.utils.files import replacing

if machine := sys.argv[2]:
    platform.node = lambda: machine
with replacing(Path(sys.argv[1])) as partial:
    partial.write_text('"theirs"')
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def halfway_through(path, machine=""):
    """Another process, which finishes writing `path` when the block ends."""
    command = [sys.executable, "-c", WRITER, str(path), machine]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        yield writer


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("name", ["tracking.json", "results [2].json"])
def test_the_next_writer_removes_what_a_killed_one_left(tmp_path, name):
    with halfway_through(tmp_path / name) as writer:
        writer.kill()
    assert len(names(tmp_path)) == 1
    write_json(tmp_path / name, "ours")
    assert names(tmp_path) == [name]


def test_a_killed_writer_that_nobody_has_waited_for_counts_as_ended(tmp_path):
    with halfway_through(tmp_path / "run.json") as writer:
        writer.kill()
        while psutil.Process(writer.pid).status() != psutil.STATUS_ZOMBIE:
            pass
        write_json(tmp_path / "run.json", "ours")
        assert names(tmp_path) == ["run.json"]


def test_a_living_writer_is_not_disturbed(tmp_path):
    with halfway_through(tmp_path / "run.json") as writer:
        write_json(tmp_path / "run.json", "ours")
    assert (writer.returncode, read_json(tmp_path / "run.json"), names(tmp_path)) == (0, "theirs", ["run.json"])


def test_a_process_id_says_nothing_of_a_writer_on_another_machine(tmp_path):
    with halfway_through(tmp_path / "run.json", machine="another") as writer:
        writer.kill()
    write_json(tmp_path / "run.json", "ours")
    assert len(names(tmp_path)) == 2


def test_resuming_removes_any_machines_half_written_checkpoint_but_not_what_the_launcher_is_writing(tmp_path):
    record = Record(tmp_path)
    with halfway_through(record.checkpoint, machine="another") as writer:
        writer.kill()
    with replacing(tmp_path / "tracking.json") as partial:
        partial.write_text("{}")
        assert restore(record) is None
    assert names(tmp_path) == ["tracking.json"]
