"""A worker runs the plug-in that was launched, whatever has become of its files since."""

import pickle
import sys

import pytest

from harness.devices import Machine
from harness.execution.assignment import Packer
from harness.execution.launching import enrol
from harness.execution.remote import carry_out
from harness.execution.resources import Resources
from harness.execution.work import Work
from harness.recipe import load_recipe
from harness.store.history import History
from harness.store.store import Store
from harness.training.member import Job
from tests.execution.launches import assert_same_results
from tests.tiny import TINY, image_tree, train

PLUGIN = """\
# coding: latin-1
import torch
from strength_of_pull import STRENGTH


class Pull(torch.nn.Module):
    '''Naïve.'''

    def forward(self, features, context):
        return STRENGTH * features.square().mean()
"""


def assigned(folder, overrides):
    recipe, store = load_recipe(TINY, overrides), Store(folder)
    store.create()
    jobs = [Job([run], record) for run, record in enrol(recipe, store, Resources(Machine.choose("cpu"))).items()]
    return pickle.loads(pickle.dumps(Packer(store).pack(Work(jobs, 1), "cpu", 1, 0)))


@pytest.mark.parametrize("edit", [lambda path: path.write_text("STRENGTH = 900"), lambda path: path.unlink()])
def test_an_edit_after_the_launch_reaches_no_worker(edit, tmp_path):
    (tmp_path / "pull.py").write_text(PLUGIN, encoding="latin-1")
    (tmp_path / "strength_of_pull.py").write_text("STRENGTH = 3")
    overrides = {"regularizer": f"{tmp_path}/pull.py:Pull"}
    train(tmp_path / "expected", overrides)
    assignment = assigned(tmp_path / "runs", overrides)
    edit(tmp_path / "strength_of_pull.py")
    sys.modules.pop("strength_of_pull", None)  # as in a new process
    assert carry_out(assignment)
    assert_same_results(Store(tmp_path / "runs"), Store(tmp_path / "expected"))


def test_a_worker_with_other_images_refuses(tmp_path):
    root = image_tree(tmp_path / "images", per_class=16)
    assignment = assigned(tmp_path / "runs", {"dataset": {"name": "folder", "root": str(root)}})
    (root / "class0/0.png").unlink()
    carry_out(assignment)
    (history,) = map(History.of, Store(tmp_path / "runs").records())
    assert (history.status(), history.epochs_done) == ("failed", 0)
    assert "differ from those that the launcher saw" in history.message
