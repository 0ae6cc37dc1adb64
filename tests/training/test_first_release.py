"""A project as the first release left it, with a paused banked run, and the numbers that that version gave."""

import json
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import harness
from harness.execution.executors.local import ThisProcess
from harness.execution.payload import Packer
from harness.execution.remote import carry_out
from harness.inference.mlflow_model import open_model, save_model
from harness.inference.rebuilding import open_run
from harness.recipe import load_recipe
from harness.reporting.cautions import _of_records, _unlike
from harness.store.results import read_results
from harness.store.store import Store
from tests.tiny import TINY, train

BANKED = {"dataset.max_per_class": 8, "backbone.trainable_blocks": 0, "method.hidden_dim": 4}
BANKED |= {"train.epochs": 2, "train.view_bank": 3}
TWIN = BANKED | {"regularizer": "bia", "backbone.trainable_blocks": 1}


@pytest.fixture
def released(tmp_path, monkeypatch, archived_random_weights):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(Path(__file__).with_name("first_release.tar.xz")) as archive:
        archive.extractall(filter="data")
    for path in Path("runs").rglob("run.json"):
        path.write_text(path.read_text().replace("PROJECT", tmp_path.as_posix()))
    return json.loads(Path("expected.json").read_text())


def losses(result):
    return pytest.approx([result.curves[epoch]["loss"] for epoch in (1, 2)], abs=2e-5)


def on_folder(name):
    dataset = {"name": "folder", "root": str(Path(name).absolute()), "max_per_class": None}
    return {"dataset": dataset, "method": "kmeans", "backbone.trainable_blocks": 0}


def bank_cautions(*results):
    return [text for text in _unlike(SimpleNamespace(results=results)) if "view banks" in text]


def test_every_run_of_its_bank_has_its_crops_and_no_other_run_has(released, caplog):
    (fresh,) = train("another", BANKED)
    (resumed,) = train("runs", BANKED)
    (twin,) = train("runs", TWIN)
    (other_split,) = train("runs", BANKED | {"dataset.split_seed": 5})
    assert released["baseline"] == losses(resumed)
    assert released["twin"] == losses(twin)
    assert released["other split"] == losses(other_split)
    assert "another view bank" not in caplog.text
    assert released["baseline"] != losses(fresh)
    assert train("a third", BANKED)[0].notes == fresh.notes
    for change in ({"train.view_bank": 2}, {"train.flip": True}, {"dataset.max_per_class": 7}):
        assert "view_bank_crops" not in train("runs", BANKED | change)[0].notes
    unrecorded = SimpleNamespace(**vars(resumed) | {"notes": {}, "counts": True})
    assert (len(bank_cautions(unrecorded, resumed)), len(bank_cautions(unrecorded, fresh))) == (0, 1)


def test_a_worker_is_told_which_crops_to_take(released, monkeypatch):
    def elsewhere(self, works, wait):
        assert all(carry_out(Packer(Store("runs")).pack(work, "cpu", 1, 0)) for work in works)

    monkeypatch.setattr(ThisProcess, "train", elsewhere)
    assert released["twin"] == losses(train("runs", TWIN)[0])


@pytest.mark.parametrize("name", ["drawings", "floats"])
def test_its_runs_open_with_the_pixels_that_they_had(released, name):
    train("another", on_folder(name))  # whose rows in the cache are of other pixels
    run = harness.load(released[name]["id"], store="runs")
    np.testing.assert_allclose(run.features[:, :4], released[name]["features"], atol=1e-4)
    save_model(open_run(released[name]["id"], "runs", "cpu"), Path("model"))
    for model in (run.model, open_model(Path("model"), "cpu").model):
        again = model(model.prepare(Image.open(Path(name, file)) for file in run.images.name))
        np.testing.assert_allclose(again.detach(), run.features, atol=1e-4)


def test_so_does_its_run_on_a_plugins_images(released):
    features = harness.load(released["plug-in"]["id"], store="runs").features
    np.testing.assert_allclose(features[:, :4], released["plug-in"]["features"], atol=1e-4)


@pytest.mark.parametrize(("name", "kind"), [("floats", "deep"), ("drawings", "transparent"), ("photos", None)])
def test_a_report_doubts_just_the_runs_whose_images_it_misread(released, name, kind):
    def cautions():
        results = read_results(load_recipe(TINY, on_folder(name)).runs, Store("runs"))
        assert results[0].status == "finished"
        return list(_of_records(SimpleNamespace(results=results, cells=[])))

    assert [f"it has {kind}" in text for text in cautions()] == [True] * bool(kind)
    train("runs", on_folder(name))
    assert not cautions()


def test_its_groups_take_a_renamed_folders_name(released):
    shutil.move("photos/c0", "photos/c")
    run = harness.load(released["photos"]["id"], store="runs")
    assert {*run.predict(Path("photos").glob("*/*.png")).group} == {"c", "new_1"}
