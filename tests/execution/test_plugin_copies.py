"""A worker runs the plug-in that was launched, whatever has become of its files since."""

import pickle
import sys
from importlib.util import module_from_spec, spec_from_file_location

import pytest

import harness
from harness.data.opening import read_pool
from harness.execution import checked_images
from harness.execution.launching import enrol
from harness.execution.payload import Packer
from harness.execution.remote import carry_out
from harness.execution.resources import Resources
from harness.execution.work import Work
from harness.recipe import load_recipe
from harness.runtime.devices import Machine
from harness.store.history import History
from harness.store.store import Store
from harness.training.job import Job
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


def test_workers_refuse_a_class_of_the_running_script_before_training(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(
        "import torch\nclass Mine(torch.nn.Module):\n    def forward(self, z, c): ...\n"
    )
    script = module_from_spec(spec_from_file_location("__main__", tmp_path / "script.py"))
    script.__loader__.exec_module(script)
    monkeypatch.setitem(sys.modules, "__main__", script)
    with pytest.raises(harness.InputError, match="workers cannot import __main__:Mine"):
        harness.run(TINY, {"regularizer": "__main__:Mine"}, store=tmp_path / "runs", out=tmp_path, workers=2)


def test_a_node_with_its_own_cache_decodes_no_image_to_check_it(tmp_path, monkeypatch):
    overrides = {"dataset": {"name": "folder", "root": str(image_tree(tmp_path / "images", per_class=16))}}
    assignment, (run,) = assigned(tmp_path / "runs", overrides), load_recipe(TINY, overrides).runs
    images = read_pool(run).images
    checked_images.leave_in(Store(tmp_path / "runs"), [images])
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "node"))
    monkeypatch.setattr(
        "harness.data.checked_files.write_json", lambda *_: pytest.fail("the images were checked again")
    )
    assert carry_out(assignment)


def test_a_worker_with_other_images_refuses(tmp_path):
    root = image_tree(tmp_path / "images", per_class=16)
    assignment = assigned(tmp_path / "runs", {"dataset": {"name": "folder", "root": str(root)}})
    (root / "class0/0.png").unlink()
    carry_out(assignment)
    (history,) = map(History.of, Store(tmp_path / "runs").records())
    assert (history.status(), history.epochs_done) == ("failed", 0)
    assert "differ from those that the launcher saw" in history.message
