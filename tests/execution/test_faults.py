"""No memory, no disk, and files that are not as they were written."""

import os
import subprocess

import pytest

from harness.runtime.faults import DiskFullError, explaining_full_disk
from harness.store.history import History
from harness.store.store import Store
from tests.execution.launches import assert_same_results
from tests.tiny import record_of, train

GREEDY = """\
import weakref

import torch

ALIVE = weakref.WeakSet()


class Greedy(torch.nn.Module):
    def __init__(self, room: int):
        super().__init__()
        self.room = room

    def forward(self, features, context):
        ALIVE.add(self)
        if context.epoch == 1 and len(ALIVE) > self.room:
            torch.empty(2**60, dtype=torch.uint8)
        return features.square().mean()
"""
BANKED = {"train.view_bank": 2, "evaluate.every": 1, "regularizer": "bia"}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def assert_as_unbroken(folder, overrides, **options):
    train(folder.with_name("unbroken"), overrides, **options)
    assert_same_results(Store(folder), Store(folder.with_name("unbroken")))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def greedy(folder, room):
    (folder / "greedy.py").write_text(GREEDY)
    return {"name": f"{folder}/greedy.py:Greedy", "room": room}


@pytest.mark.slow
def test_a_cohort_that_runs_out_of_memory_is_halved_until_it_fits(tmp_path, caplog):
    overrides = {"regularizer": greedy(tmp_path, 2), "grid.train.lr": [0.01, 0.02, 0.03, 0.04, 0.05]}
    train(tmp_path / "runs", overrides)
    attempts = [History.of(record).all("started") for record in Store(tmp_path / "runs").records()]
    assert sorted([one["cohort"] for one in own] for own in attempts) == [[5, 2]] * 2 + [[5, 3, 1]] + [[5, 3, 2]] * 2
    assert "A cohort of 5 runs ran out of memory" in caplog.text
    assert_as_unbroken(tmp_path / "runs", overrides, max_cohort=1)


def test_a_run_that_does_not_fit_even_alone_fails_alone(tmp_path):
    results = train(tmp_path / "runs", {"grid.regularizer": ["none", greedy(tmp_path, 0)]})
    assert [result.status for result in results] == ["finished", "failed"]
    assert "lower train.batch_size" in results[1].message


@pytest.mark.parametrize("damage", [flip_a_bit, cut_short])
def test_a_damaged_checkpoint_is_set_aside_and_no_metric_repeats(damage, tmp_path, caplog):
    (paused,) = train(tmp_path / "runs", BANKED, pause_at=2)
    damage(record_of(tmp_path / "runs", paused).checkpoint)
    train(tmp_path / "runs", BANKED)
    assert "checkpoint.pt is damaged" in caplog.text
    assert_as_unbroken(tmp_path / "runs", BANKED)


def test_a_checkpoint_that_cannot_be_read_for_now_is_kept(tmp_path):
    (paused,) = train(tmp_path / "runs", BANKED, pause_at=2)
    checkpoint = record_of(tmp_path / "runs", paused).checkpoint
    kept = checkpoint.rename(tmp_path / "kept.pt")
    checkpoint.mkdir()  # so the system refuses to read it
    assert (train(tmp_path / "runs", BANKED)[0].status, checkpoint.exists()) == ("failed", True)
    checkpoint.rmdir()
    kept.rename(checkpoint)
    train(tmp_path / "runs", BANKED)
    assert_as_unbroken(tmp_path / "runs", BANKED)


@pytest.mark.parametrize("kind", ["float16", "float32"])
@pytest.mark.parametrize("damage", [flip_a_bit, cut_short])
def test_a_damaged_cache_is_made_again(damage, kind, cache, tmp_path, caplog):
    train(tmp_path / "unbroken", BANKED)
    path = min(cache.glob(f"tokens/*.{kind}"))
    damage(path)
    train(tmp_path / "runs", BANKED)
    assert f"{path} is damaged" in caplog.text
    assert_as_unbroken(tmp_path / "runs", BANKED)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [b'{"event": "epo', b"\0\0", b"\0\0\n"])
def test_a_journal_that_was_cut_off_is_completed_from_the_checkpoint(ending, tmp_path):
    train(tmp_path / "runs", {"evaluate.every": 1}, pause_at=1)
    (journal,) = tmp_path.glob("runs/records/*/journal.jsonl")
    *earlier, first_epoch = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(earlier) + ending)
    train(tmp_path / "runs", {"evaluate.every": 1})
    assert first_epoch in journal.read_bytes()
    assert_as_unbroken(tmp_path / "runs", {"evaluate.every": 1})


@pytest.fixture
def small_disk(tmp_path):
    """Yields its folder, and a function that gives it a size."""
    folder = tmp_path / "runs"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield folder, lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_stops_the_launch_and_spoils_nothing(small_disk):
    folder, resize = small_disk
    (paused,) = train(folder, {"evaluate.every": 1}, pause_at=1)
    checkpoint = record_of(folder, paused).checkpoint
    saved = checkpoint.read_bytes()
    resize(len(saved) * 5 // 4)
    with pytest.raises(DiskFullError, match=r"the store .* has .* free"), explaining_full_disk(folder):
        train(folder, {"evaluate.every": 1})
    assert (checkpoint.read_bytes() == saved, list(folder.glob("**/*.partial"))) == (True, [])
    resize("20m")
    train(folder, {"evaluate.every": 1})
    assert_as_unbroken(folder, {"evaluate.every": 1})
