"""Whatever is reused, from a store or a cache, belongs to the files as they are now."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import harness
from harness import InputError
from harness.caches.token_cache import Maker, TokenCache, tag_of
from harness.discovery.gallery import _thumbnail
from harness.inference.mlflow_model import open_model, save_model
from harness.inference.rebuilding import open_run
from harness.runtime.devices import Machine
from harness.runtime.faults import DamagedCacheError
from harness.store.store import Store
from tests.tiny import RESNET, image_tree, method, record_of, train

PLUGIN = """\
from pathlib import Path
import torch

class Constant(torch.nn.Module):
    def __init__(self, table: str = ""):
        super().__init__()
        file = Path(table) if table else Path(__file__).parent / "../k.txt"
        self.k = int(file.read_text()) if file.exists() else 1

    def forward(self, features, context):
        return features.sum() * 0 + self.k
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "cache"))


def on_folder(root="images"):
    return {"dataset": {"name": "folder", "root": root, "max_per_class": None}, "method": "kmeans"}


@pytest.mark.parametrize("is_from_first_release", [False, True])
def test_opening_a_run_under_an_edited_config_spoils_no_cache(is_from_first_release):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 2, "intermediate_size": 8}
    transformers.ViTModel(transformers.ViTConfig(image_size=32, initializer_range=0.3, **sizes)).save_pretrained("hf")
    Path("hf/preprocessor_config.json").write_text(json.dumps({"image_mean": 0.5, "image_std": 0.5}))
    overrides = {"method": "kmeans", "backbone": {"name": "me/mine", "weights": "hf"}, "dataset.max_per_class": 4}
    (truth,) = train("runs", overrides)
    shutil.rmtree("cache")
    config = Path("hf/config.json").read_text()
    Path("hf/config.json").write_text(json.dumps(json.loads(config) | {"num_attention_heads": 8}))
    if is_from_first_release:
        record = record_of("runs", truth)
        del record.description["data"]["levels"]
        record.describe(record.description)
        assert len(harness.load(truth.run_id, store="runs").features) == 40
    else:
        with pytest.raises(InputError, match="their configuration"):
            harness.load(truth.run_id, store="runs").features  # noqa: B018
    Path("hf/config.json").write_text(config)
    assert train("another", overrides)[0].eigenvalues == truth.eigenvalues


def plugin_run(project, **settings):
    Path(project, "code").mkdir(parents=True, exist_ok=True)
    Path(project, "code/reg.py").write_text(PLUGIN)
    regularizer = {"name": f"{project}/code/reg.py:Constant"} | settings
    (result,) = train(f"{project}/runs", {"train.epochs": 1, "dataset.max_per_class": 4, "regularizer": regularizer})
    return result.curves[1]["loss/Constant"], result.run_id


def test_a_plugins_file_counts_when_it_appears_and_follows_a_copy_or_a_move():
    without = plugin_run("first")
    Path("first/k.txt").write_text("2")
    with_file = plugin_run("first")
    shutil.copytree("first", "copy")
    Path("copy/k.txt").write_text("500")
    assert (without[0], with_file[0], plugin_run("copy")[0]) == (1, 2, 500)
    Path("deeper").mkdir()
    shutil.move("first", "deeper/moved")
    assert plugin_run("deeper/moved") == with_file
    Path("deeper/moved/k.txt").unlink()
    assert plugin_run("deeper/moved") == without


def test_a_file_that_a_setting_names_counts_only_for_that_setting(monkeypatch):
    plain, absent = plugin_run("first"), plugin_run("first", table="table.txt")
    Path("table.txt").write_text("2")
    assert (absent[0], plugin_run("first", table="table.txt")[0], plugin_run("first")) == (1, 2, plain)
    shutil.copytree("first", "elsewhere/first")
    monkeypatch.chdir("elsewhere")
    Path("table.txt").write_text("3")
    assert plugin_run("first", table="table.txt")[0] == 3


def test_a_reader_is_never_given_another_makers_rows_in_place_of_its_own():
    tags, row = [tag_of("image")], np.empty((1, 4), "float32")

    def fill(maker, value):
        cache = TokenCache("name", (4,), "float32")
        cache.refresh()
        with cache.lock(), cache.appending(Maker(maker, "")) as append:
            append(tags, np.full((1, 4), value))
        cache.read(tags, list(row))
        assert (row == value).all()
        return cache

    reader = fill("first", 1)
    for maker in ("first", "nobody"):
        TokenCache("name", (4,), "float32").forget_rows_of(maker)
    fill("second", 9)
    reader.read(tags, list(row))
    assert (row == 1).all()
    reader.path.unlink()
    fill("third", 5)
    with pytest.raises(DamagedCacheError):
        reader.read(tags, list(row))


def test_a_run_says_who_made_its_evaluation_cache(monkeypatch):
    overrides = {"method": "kmeans", "dataset.max_per_class": 3}
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(Machine, "arithmetic", "a large GPU")
        train("there", overrides)
    assert train("here", overrides)[0].notes["evaluation_cache_made_by"] == "a large GPU"


def test_deep_images_are_prepared_and_shown_by_the_runs_levels():
    random = np.random.default_rng(0)
    for label in range(2):
        Path(f"images/{label}").mkdir(parents=True)
        for index in range(3):
            Image.fromarray(random.random((8, 8), "float32") + 300 + label).save(f"images/{label}/{index}.tif")
    (result,) = train("runs", on_folder())
    run = harness.load(result.run_id, store="runs")
    pixels = run.model.prepare(Image.open(f"images/{name}") for name in run.images.name)
    np.testing.assert_allclose(run.model(pixels).detach(), run.features, atol=1e-4)
    shown = (_thumbnail(f"images/{label}/0.tif", 1, result.data["levels"]).content for label in range(2))
    assert [np.mean(Image.open(io.BytesIO(one))) for one in shown] == pytest.approx([64, 192], abs=16)


@pytest.mark.parametrize("reader", ["folder", "partly_labelled"])
def test_a_loaded_or_saved_run_has_a_renamed_folders_name(reader, caplog):
    image_tree(Path("images"), 4, 4), image_tree(Path("pile"), 4, 2, seed=1)
    more = {"unlabelled": "pile", "total_classes": 4} if reader == "partly_labelled" else {}
    (result,) = train("runs", {"dataset": {"name": reader, "root": "images"} | more, "method": "kmeans"})

    def group(run):
        return run.predict("pile/class0/0.png").group[0]

    shutil.move("images/class0", "images/a cat")
    assert group(harness.load(result.run_id, store="runs")) == "a cat"
    save_model(open_run(result.run_id, "runs", "cpu"), Path("model"))
    shutil.move("images/a cat", "images/zebra")  # which changes the classes' order
    assert group(harness.load(result.run_id, store="runs")) == "class0"
    assert "has no class 'class0' now" in caplog.text
    shutil.rmtree("images")
    assert (group(open_model(Path("model"), "cpu")), group(harness.load(result.run_id, store="runs"))) == (
        "a cat",
        "class0",
    )


def test_heat_maps_take_a_renamed_folders_name():
    image_tree(Path("images"), 2, 6)
    overrides = on_folder() | RESNET | {"method": method("rapl"), "train": {"epochs": 1, "batch_size": 2}}
    assert train("runs", overrides)[-1].heat_maps[1] == ["class0", "class1 (new)"]
    records = Store("runs").records()
    shutil.move("images/class1", "images/dog")
    assert train("runs", overrides)[-1].heat_maps[1] == ["class0", "dog (new)"]
    assert Store("runs").records() == records
