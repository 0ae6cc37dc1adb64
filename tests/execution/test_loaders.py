"""Loader processes, however the platform starts them."""

import subprocess
import sys

import pytest

from tests.manual import ROOT

# It has no guard for __main__, like the manual's example.
SCRIPT = """\
import multiprocessing, sys
from pathlib import Path
from harness.data import loader
from tests.tiny import identical, image_tree, train, weights

with open("starts", "a") as starts:
    starts.write("once ")
multiprocessing.set_start_method(sys.argv[1])
loader._START_METHOD = sys.argv[2] or loader._START_METHOD
files = {"dataset": {"name": "folder", "root": str(image_tree(Path("images")))}, "train.batch_size": 8}
for name, data in (("arrays", {"dataset.max_per_class": 7}), ("files", files)):
    found = [
        weights(store, *train(store, data | {"train.epochs": 2}, loaders=count))
        for count, store in enumerate([Path(f"{name}-alone"), Path(f"{name}-loaded")])
    ]
    assert identical(*found)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("default", "forced"), [("forkserver", ""), ("spawn", "spawn")], ids=["python 3.14", "macos"])
def test_a_script_without_a_guard_runs_once_and_its_loaders_change_no_bit(default, forced, monkeypatch, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command = [sys.executable, "script.py", default, forced]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert ((tmp_path / "starts").read_text(), ended.returncode) == ("once ", 0), ended.stderr
