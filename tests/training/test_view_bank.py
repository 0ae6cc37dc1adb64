"""What is computed once, and what a bank or cache must never change."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from scipy.stats import kstest

from harness.backbones.parts import Trunk
from harness.caches.stored_views import StoredViews, fixed_draws
from harness.caches.token_cache import Maker, TokenCache, tag_of
from harness.execution.resources import Resources
from harness.planning.plan import make_plan
from harness.recipe import load_recipe
from harness.runtime.devices import Machine
from harness.store.store import Store
from tests.commands.conftest import bia, project  # noqa: F401
from tests.search.searches import write
from tests.tiny import TINY, identical, image_tree, signalled_at, train, weights

THROUGH_THE_TRUNK = Trunk.__call__
BANKED = {"train.view_bank": 2, "train.epochs": 2}
IMAGES = 150


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def computed(monkeypatch):
    """Call it for the number of rows that were added to the caches since the last call."""
    added, fill = [], StoredViews.fill

    def counting(self, compute, *arguments):
        def counted(view, images):
            for rows in compute(view, images):
                added.append(len(rows))
                yield rows

        fill(self, counted, *arguments)

    def take():
        total = sum(added)
        added.clear()
        return total

    monkeypatch.setattr(StoredViews, "fill", counting)
    return take


def outcome(folder, overrides):
    (result,) = train(folder, overrides)
    return weights(folder, result), result.eigenvalues, result.notes["view_bank_checksum"]


def assert_as_from_an_empty_cache(folder, overrides, cache):
    found = outcome(folder / "warm", overrides)
    shutil.rmtree(cache)
    expected = outcome(folder / "cold", overrides)
    assert identical(found[0], expected[0])
    assert found[1:] == expected[1:]


@pytest.mark.parametrize(("task", "left"), [("Filling the view bank", 3 * IMAGES - 214), ("Caching the", IMAGES - 128)])
def test_a_fill_that_was_cut_off_goes_on_where_it_was(task, left, computed, cache, tmp_path):
    with signalled_at(0.6, task=task):
        train(tmp_path / "warm", BANKED)
    computed()
    train(tmp_path / "warm", BANKED)
    assert computed() == left
    assert_as_from_an_empty_cache(tmp_path, BANKED, cache)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "rows"),
    [
        ({"train.view_bank": 3}, IMAGES),
        ({"dataset.max_per_class": 17}, 3 * 20),
        ({"dataset.max_per_class": 9, "dataset.split_seed": 3, "dataset.known_classes": 4, "seeds": [2]}, 0),
        ({"dataset.imbalance": 4, "dataset.label_noise": 0.3}, 0),
        ({"train.flip": True}, 2 * IMAGES),
        ({"vary": ["view_bank"], "seeds": [1]}, 2 * IMAGES),
        ({"backbone.trainable_blocks": 2}, 3 * IMAGES),
    ],
    ids=str,
)
def test_only_rows_that_no_run_has_needed_are_computed(change, rows, computed, cache, tmp_path):
    train(tmp_path / "first", BANKED | {"train.epochs": 1})
    assert computed() == 3 * IMAGES
    train(tmp_path / "warm", BANKED | change)
    assert computed() == rows
    assert_as_from_an_empty_cache(tmp_path, BANKED | change, cache)


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["neighbours", "held_out"])
def test_a_searchs_trials_and_its_winner_compute_each_row_once(objective, computed, bia):  # noqa: F811
    search = {"trials": 2, "objective": objective, "space": {"train.lr": [0.01, 0.1]}}
    recipe = write("search.yaml", TINY | {"search": search, "report": {"figures": []}})
    assert bia("search", recipe, "train.view_bank=2", "train.epochs=2").status == 0
    assert computed() == 3 * IMAGES


def test_another_machines_caches_are_read_and_the_run_says_whose(computed, cache, tmp_path, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(Machine, "arithmetic", "a large GPU")
        (there,) = train(tmp_path / "there", BANKED)
    monkeypatch.setenv("BIA_CACHE", str(shutil.move(cache, tmp_path / "copied")))
    computed()
    (here,) = train(tmp_path / "here", BANKED)
    assert (computed(), here.notes["view_bank_made_by"]) == (3, "a large GPU")  # a sample of each view
    assert here.notes["view_bank_checksum"] == there.notes["view_bank_checksum"]


def test_caches_that_other_libraries_computed_differently_are_made_again(cache, tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(Machine, "arithmetic", "a faulty library")
        elsewhere.setattr(Trunk, "__call__", lambda self, pixels: THROUGH_THE_TRUNK(self, pixels.flip(2)))
        train(tmp_path / "there", BANKED)
    assert_as_from_an_empty_cache(tmp_path, BANKED, cache)
    assert caplog.text.count("a faulty library") == 3


def test_a_run_that_resumes_on_other_bits_says_so(cache, tmp_path, monkeypatch, caplog):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(Trunk, "__call__", lambda self, pixels: THROUGH_THE_TRUNK(self, pixels) * 1.001)
        (paused,) = train(tmp_path, BANKED, pause_at=1)
    shutil.rmtree(cache)
    (resumed,) = train(tmp_path, BANKED)
    assert resumed.notes["view_bank_checksum"].startswith(f"{paused.notes['view_bank_checksum']}, then ")
    assert "began on another view bank" in caplog.text


def test_a_bank_that_overflows_float16_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(Trunk, "__call__", lambda self, pixels: THROUGH_THE_TRUNK(self, pixels) * 1e8)
    (result,) = train(tmp_path, BANKED)
    assert (result.status, "set train.view_bank: 0" in result.message) == ("failed", True)


def test_a_second_process_takes_the_view_that_is_free():
    views = StoredViews([TokenCache(f"view{view}", (2,), "float16") for view in range(2)], [tag_of("image")])
    other_process, order = views.caches[0].lock(), []
    other_process.acquire()

    def compute(view, images):
        order.append(view)
        other_process.release()
        yield torch.ones(1, 2)

    views.fill(compute, Maker("a test", ""), "Filling")
    assert order == [1, 0]


def test_fixed_draws_are_uniform_and_independent():
    tags = [tag_of(str(image)) for image in range(2000)]
    draws = np.hstack([fixed_draws(tags, seed, view) for seed, view in ((0, 0), (0, 1), (1, 0))])
    assert min(kstest(column, "uniform").pvalue for column in draws.T) > 1e-3
    assert np.abs(np.corrcoef(draws.T) - np.eye(12)).max() < 0.09


def test_the_plan_charges_only_for_rows_that_are_missing(tmp_path):
    def planned(views):
        recipe = load_recipe(TINY, {"train.view_bank": views})
        return make_plan(recipe, Store(tmp_path / "empty"), "cpu", 64).cohorts[0].cost

    cold = planned(2)
    train(tmp_path / "runs", BANKED)
    warm, grown = planned(2), planned(3)
    assert cold.disk_bytes - warm.disk_bytes == pytest.approx(4 * (grown.disk_bytes - warm.disk_bytes))
    assert cold.flops - warm.flops == pytest.approx(3 * (grown.flops - warm.flops))
    assert cold.flops > warm.flops


@pytest.mark.parametrize("loaders", [0, 1])
def test_images_overwritten_during_a_run_fail_it_and_spoil_nothing(loaders, cache, tmp_path):
    root = image_tree(tmp_path / "images")
    overrides = {"dataset": {"name": "folder", "root": root}, "train": {"batch_size": 8, "view_bank": 2}}
    victim = root / "class1" / "3.png"
    original = victim.read_bytes()

    class Overwriting(Resources):
        def feed(self, *arguments):
            ImageOps.invert(Image.open(root / "class0" / "0.png")).save(victim)
            return super().feed(*arguments)

    (failed,) = train(tmp_path / "warm", overrides, resources=Overwriting, loaders=loaders)
    assert (failed.status, failed.metrics) == ("failed", {})
    assert f"{victim} has changed" in failed.message
    victim.write_bytes(original)
    assert_as_from_an_empty_cache(tmp_path, overrides, cache)
