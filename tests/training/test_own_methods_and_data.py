"""A user's own method and data set. The manual's examples serve wherever they can."""

import json
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest

import harness
from harness import InputError
from harness.execution.remote import carry_out
from harness.recipe import load_recipe
from harness.recipe.plugins.importing import forget
from harness.store.results import read_results
from harness.store.store import Store
from tests.commands.conftest import bia, project  # noqa: F401
from tests.execution.launches import assert_same_results
from tests.execution.test_plugin_copies import assigned
from tests.manual import write_files_of
from tests.tiny import TINY, identical, image_tree, interrupted_at, train, weights

OWN = {"dataset": {"name": "by_prefix.py:ByPrefix", "root": "flat"}, "method": "prototypes.py:Prototypes"}
OWN |= {"train.batch_size": 8}
ODD = """\
from dataclasses import dataclass

import numpy as np
from PIL import Image

from harness.methods import Method, Step
from harness.methods.simgcd import SimGCD


class Drawn:
    needs_root = False

    def __init__(self, flaw: str = ""):
        self.flaw = flaw

    def read(self, root):
        for index in range(40):
            pixels = np.full((9 + index, 9, 3), 6 * index, dtype=np.uint8)
            image = {"float": pixels / 255, "mixed": "a.png" if index else pixels}.get(self.flaw, pixels)
            label = {"none": None, "one": 0}.get(self.flaw, 3 * (index // 8))
            yield (Image.fromarray(image) if not self.flaw and index % 2 else image), label
        if self.flaw == "raises":
            raise KeyError("my mistake")


class Mine(SimGCD):
    pass


class Neighbours(Method):
    def __init__(self, k=5): ...


class Forgetful(Method):
    def __init__(self): ...


@dataclass
class Equal(Method):
    size: int = 1


class BareLoss(Method):
    def step(self, batch):
        return self.features(batch.inputs).sum()


class OddTerm(Method):
    def __init__(self, heads=2, hidden_dim=None):
        super().__init__()
        self.register_buffer("last", None)

    def step(self, batch):
        features = self.features(batch.inputs)
        self.last = features.detach()
        terms = {"|f|² (mean)": features.mean(), "labelled": (batch.labels >= 0).sum(), "plain": 0.5}
        return Step(features.square().mean(), terms, features)
"""


@pytest.fixture(autouse=True)
def own_files(project):  # noqa: F811
    write_files_of("extending.md", project)
    Path("odd.py").write_text(ODD, encoding="utf-8")
    Path("flat").mkdir()
    for file in image_tree(project / "tree").glob("*/*"):
        shutil.copy(file, f"flat/{file.parent.name}_{file.stem}.jpg")


@pytest.mark.slow
def test_they_work_in_a_grid_and_its_report_under_their_own_names(project):  # noqa: F811
    Path("other").mkdir()
    shutil.copy("prototypes.py", "other")
    Path("other/prototypes.py").write_text(Path("prototypes.py").read_text().replace("0.1", "0.2"))
    methods = ["simgcd", "prototypes.py:Prototypes", "other/prototypes.py:Prototypes"]
    grid = {"method": methods, "regularizer": ["none", "spread.py:Spread"]}
    overrides = {key: value for key, value in OWN.items() if key != "method"} | {"grid": grid, "report.figures": []}
    results = harness.run(TINY, overrides, out="out")
    assert set(results.status) == {"finished"}
    assert (set(results.dataset), results.method.unique().tolist()) == ({"ByPrefix"}, ["simgcd", "Prototypes"])
    main, page = (Path("out", name).read_text(encoding="utf-8") for name in ("tables/main.md", "index.html"))
    assert (main.count("Prototypes ("), main.count("+ Spread"), "ByPrefix" in main) == (2, 3, True)
    assert project.name not in page.replace(f"{project.name}/prototypes.py", "")
    assert pd.read_csv("out/comparisons.csv").query("metric == 'acc_all'").n.tolist() == [1] * 3


def test_a_worker_a_resumed_run_and_a_search_have_them_too(bia):  # noqa: F811
    (expected,) = train("expected", OWN)
    assert carry_out(assigned(Path("worker"), OWN))
    assert_same_results(Store("worker"), Store("expected"))
    with interrupted_at(0.5):
        train("resumed", OWN)
    assert identical(weights("resumed", train("resumed", OWN)[0]), weights("expected", expected))
    search = {"search": {"space": {"method.temperature": [0.05, 0.2]}}, "seeds": [0], "report": {"figures": []}}
    Path("s.yaml").write_text(json.dumps(TINY | OWN | search | {"train": {"epochs": 1}}))
    done = bia("search", "s.yaml")
    assert done.status == 0, done.err
    assert pd.read_csv("reports/s/trials.csv").method.tolist() == ["Prototypes"] * 2
    assert "Nothing to train" in bia("run", "reports/s/best.yaml").err


@pytest.mark.slow
@pytest.mark.parametrize("file", ["prototypes.py", "by_prefix.py"])
def test_an_edit_makes_the_runs_stale_and_they_still_load_as_they_were(file, bia):  # noqa: F811
    (result,) = train("runs", OWN)
    before = harness.load(result.run_id).predict(sorted(Path("flat").iterdir()))
    Path(file).write_text(f"{Path(file).read_text()}EDITED = True\n")
    assert read_results(load_recipe(TINY, OWN).runs, Store("runs"))[0].status == "stale"
    Path(file).unlink()
    assert harness.load(result.run_id).features.shape == (32, 64)
    assert bia("export", result.run_id, "model").status == 0
    assert not [path for path in Path("model").rglob("*.json") if str(Path.cwd()) in path.read_text()]
    shutil.rmtree("runs"), Path("prototypes.py").unlink(missing_ok=True)
    assert bia("predict", "model", "flat", "--out", "found.csv").status == 0
    assert pd.read_csv("found.csv").group.tolist() == before.group.tolist()


def test_moving_them_or_installing_them_changes_no_key(project, monkeypatch):  # noqa: F811
    package = project / "site-packages/my_lab"
    package.mkdir(parents=True)
    for name in ("prototypes.py", "by_prefix.py"):
        shutil.copy(name, package)
    monkeypatch.syspath_prepend(package.parent)
    installed = {
        "dataset": {"name": "my_lab.by_prefix:ByPrefix", "root": "flat"},
        "method": "my_lab.prototypes:Prototypes",
    }
    try:
        (result,) = train("runs", OWN | installed)
    finally:
        forget("my_lab")
    assert (result.status, result.run.key) == ("finished", load_recipe(TINY, OWN).runs[0].key)


def test_a_package_that_is_edited_in_a_session_trains_its_new_code_and_loads_its_old(project, monkeypatch):  # noqa: F811
    Path("my_edits").mkdir()
    source, overrides = Path("prototypes.py").read_text(), OWN | {"method": "my_edits.own:Prototypes"}
    monkeypatch.syspath_prepend(project)
    try:
        runs = []
        for text in (source, source.replace("/ self.temperature", "/ self.temperature / 100")):
            Path("my_edits/own.py").write_text(text)
            runs += train("runs", overrides)
        assert runs[0].metrics["final_loss"] != runs[1].metrics["final_loss"]
        old, new = (harness.load(one.run_id).predict(Path("flat").iterdir()).confidence.mean() for one in runs)
        assert old > new + 0.05
        assert load_recipe(TINY, overrides).runs[0].key == runs[1].run.key
    finally:
        forget("my_edits")


def test_a_notebooks_class_goes_stale_when_it_is_redefined_and_cannot_be_saved(monkeypatch, bia):  # noqa: F811
    notebook, overrides = ModuleType("__main__"), OWN | {"method": "__main__:Prototypes"}
    monkeypatch.setitem(sys.modules, "__main__", notebook)

    def key_after(cell):
        exec(cell, vars(notebook))
        return load_recipe(TINY, overrides).runs[0].key

    source = Path("prototypes.py").read_text().replace("(2 *", "(SHARPNESS *")
    first = key_after(f"SHARPNESS = 2\n{source}")
    assert key_after(f"\n\n{source}\nlabels = 3") == first
    assert len({first, key_after("SHARPNESS = 3"), key_after(source.replace("sum(terms", "max(terms"))}) == 3
    assert "script or notebook" in bia("export", train("runs", overrides)[0].run_id, "model").err


def test_a_model_that_would_not_load_elsewhere_is_not_saved(bia):  # noqa: F811
    Path("prototypes.py").write_text(f"open(__file__ + '.json').close()\n{Path('prototypes.py').read_text()}")
    Path("prototypes.py.json").touch()
    done = bia("export", train("runs", OWN)[0].run_id, "model")
    assert (done.status, "would not load" in done.err, Path("model").exists()) == (2, True, False)


def test_a_subclass_of_a_built_in_method_has_its_presets_and_gives_its_weights():
    assert load_recipe({"dataset": "cub", "method": "odd.py:Mine"}).runs[0].settings["method.entropy_weight"] == 2
    ours, theirs = train("runs", {"grid.method": ["simgcd", "odd.py:Mine"]})
    assert (theirs.run.method.title, identical(weights("runs", ours), weights("runs", theirs))) == ("Mine", True)


def test_images_in_memory_and_numbered_classes_work_under_ncd():
    (result,) = train("runs", OWN | {"dataset": "odd.py:Drawn", "dataset.task": "ncd"})
    assert harness.load(result.run_id).images["class"].unique().tolist() == ["0", "3", "6", "9", "12"]
    assert "task-agnostic" in result.protocol


def test_data_check_reads_one(bia):  # noqa: F811
    done = bia("data", "check", "by_prefix.py:ByPrefix", "--root", "flat")
    assert (done.status, "Ready to use" in done.out) == (0, True), done.err


@pytest.mark.slow
def test_any_name_of_a_term_reaches_mlflow_and_a_wrong_step_fails_alone(bia):  # noqa: F811
    done = bia(
        "run", "tiny.yaml", "seeds=[0]", "regularizer=none", "grid.method=[odd.py:OddTerm, odd.py:BareLoss, gcd]"
    )
    assert pd.read_csv("reports/tiny/results.csv").status.tolist() == ["finished", "failed", "finished"]
    assert ("step must return Step(" in done.err, "has not received" in done.err) == (True, False)
    assert harness.load(pd.read_csv("reports/tiny/results.csv").run_id[0]).model.trained.last.shape == (64, 64)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"method": "odd.py"}, "Name the class too: odd.py:MyMethod"),
        ({"method": "odd.py:Drawn"}, "Derive it from harness.methods.Method"),
        ({"method": "odd.py:Neighbours"}, "has an argument 'k'"),
        ({"method": "odd.py:Forgetful"}, r"must call super\(\).__init__"),
        ({"method": "odd.py:Equal"}, "Equal cannot be hashed.*\n.*Remove @dataclass"),
        ({"method": {"name": "prototypes.py:Prototypes", "temprature": 1}}, "Did you mean 'temperature'"),
        ({"dataset": "odd.py:Mine"}, "has no read method"),
        ({"dataset": "by_prefix.py:ByPrefix"}, "the folder that holds ByPrefix/"),
        (
            {"dataset": {"name": "odd.py:Drawn", "flaw": "raises"}},
            r"Drawn.read failed: KeyError: 'my mistake' \(line 23",
        ),
        ({"dataset": {"name": "odd.py:Drawn", "flaw": "float"}}, "a float64 array of shape"),
        ({"dataset": {"name": "odd.py:Drawn", "flaw": "mixed"}}, "gave 'a.png' as an image"),
        ({"dataset": {"name": "odd.py:Drawn", "flaw": "one"}}, "gave 1 classes"),
        ({"dataset": {"name": "odd.py:Drawn", "flaw": "none"}}, "its class's name or number"),
    ],
)
def test_mistakes_are_found_before_training(overrides, message):
    with pytest.raises(InputError, match=message):
        train("runs", overrides)
