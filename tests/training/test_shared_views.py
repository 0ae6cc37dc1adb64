"""One pool of fresh views for every seed, method, split and trunk."""

from collections import Counter
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness import InputError
from harness.backbones.parts import Trunk
from harness.data.sampling import epoch_draws
from harness.execution.resources import Resources
from harness.planning.cohorts import form_cohorts
from harness.published.departures import departures, published_but_for_savings
from harness.published.figures import published_for
from harness.recipe import load_recipe
from harness.reporting.cells import make_cells
from harness.reporting.tables.captions import of_view_bank
from harness.runtime.devices import Machine
from harness.training.trainer import Trainer
from harness.training.view_pool import _seated
from tests.tiny import RESNET, TINY, each, identical, method, signalled_at, train, weights
from tests.training.devices import inexact

SHARED = {"train.shared_views": True, "train.epochs": 2, "evaluate.restarts": 1}
POOLS = {"whole": {}, "windows": {"train.window": 40}, "renewed by halves": {"train.refresh": 0.5, "train.epochs": 3}}
COMPANY = [
    {},
    {"train.batch_size": [20]},
    {"method": [method("selex")], "dataset.imbalance": [2]},
    {"method": [method("cms")], "dataset.label_noise": [0.2], "dataset.split_seed": [1]},
]


def seen_by_steps(folder, overrides):
    """For each run's seed and epoch, the images of its batches and their views' class tokens."""
    seen, step = {}, Trainer.step

    def noting(trainer, batch):
        views = batch.inputs.current().class_tokens.unflatten(0, (2, -1)).transpose(0, 1)
        seen.setdefault((trainer.run.seed, batch.epoch), []).extend(zip(batch.indices.tolist(), views, strict=True))
        return step(trainer, batch)

    with patch.object(Trainer, "step", noting):
        assert {result.status for result in train(folder, SHARED | overrides)} == {"finished"}
    return seen


@pytest.mark.parametrize("pool", each(POOLS, quick=["windows"]))
def test_a_run_ends_alike_alone_in_any_company_and_after_a_stop(pool, tmp_path):
    overrides = SHARED | POOLS[pool] | {"regularizer": "bia"}
    whole = overrides | {"grid": COMPANY, "seeds": [0, 1]}
    assert len(form_cohorts(load_recipe(TINY, whole).runs)) == 1
    with signalled_at(0.7):
        train(tmp_path, whole)
    together = {result.run.key: result for result in train(tmp_path, whole)}
    for number, grid in enumerate(COMPANY):
        (alone,) = train(tmp_path / "alone", overrides | {"grid": [grid], "seeds": [number % 2]})
        assert identical(weights(tmp_path / "alone", alone), weights(tmp_path, together[alone.run.key]))


@pytest.mark.parametrize("window", [pytest.param(8192, marks=pytest.mark.slow), 40])
def test_the_draws_are_the_usual_ones_and_their_views_are_fresh_in_each_epoch(window, tmp_path):
    # Larger images have so many crops that two views are seldom the same by chance.
    overrides = {"seeds": [0, 1], "train.window": window, "backbone.image_size": 160, "train.flip": True}
    seen = seen_by_steps(tmp_path, overrides | {"dataset.max_per_class": 8})
    run = load_recipe(TINY, {"dataset.max_per_class": 8}).runs[0]
    labelled = Resources(Machine.choose("cpu")).split(run).training.labels >= 0
    views = [{}, {}]
    for (seed, epoch), drawn in seen.items():
        usual = epoch_draws(labelled, "half_labelled", seed, epoch)[:64].tolist()
        assert sorted(image for image, _ in drawn) == sorted(usual)
        assert ([image for image, _ in drawn] == usual) == (window > 80)
        assert all(torch.equal(views[epoch].setdefault(image, own), own) for image, own in drawn)
    in_both = views[0].keys() & views[1].keys()
    distinct = [len({tuple(view.tolist()) for epoch in views for view in epoch[image]}) for image in in_both]
    assert len(in_both) > 20
    assert np.mean(distinct) > 3.9


def test_the_pool_has_the_trunks_output_for_the_right_image_and_passes_read_it(monkeypatch, tmp_path):
    """With nothing left to chance in a view, shared views must train exactly as a run's own do."""
    monkeypatch.setattr("harness.data.cropping.CROP_SHARE", 1.0)
    grid = {"train.shared_views": [False, True], "backbone.trainable_blocks": [1, 2]}
    overrides = {"method": method("cms"), "train.epochs": 2, "evaluate.restarts": 1, "train.flip": False, "grid": grid}
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "cache"))
    results = train(tmp_path, overrides)
    for own, shared in zip(results[:2], results[2:], strict=True):
        assert (own.run.shares_views, shared.run.shares_views) == (False, True)
        torch.testing.assert_close(weights(tmp_path, shared), weights(tmp_path, own), rtol=0, atol=1e-5)


def test_a_pass_through_windows_gives_each_image_its_own_features(monkeypatch, tmp_path):
    features, begin = {}, Trainer.begin_epoch
    monkeypatch.setattr(
        Trainer,
        "begin_epoch",
        lambda one, *given: begin(one, *given) or features.update({one.run.train.window: given[1]}),
    )
    train(tmp_path, SHARED | {"method": method("cms"), "train.epochs": 1, "grid.train.window": [40, 8192]})
    torch.testing.assert_close(features[40], features[8192], rtol=0, atol=1e-5)


def test_a_share_of_the_images_is_renewed_in_each_epoch(tmp_path):
    overrides = {"train.refresh": 0.25, "train.epochs": 5, "train.sampler": "shuffled", "train.batch_size": 20}
    overrides |= {"dataset.max_per_class": 8, "backbone.image_size": 96}
    epochs = [dict(drawn) for drawn in seen_by_steps(tmp_path, overrides).values()]
    renewed = [
        [image for image in now if not torch.equal(now[image], before[image])] for before, now in pairwise(epochs)
    ]
    assert [len(images) for images in renewed] == [20] * 4
    assert Counter(image for images in renewed for image in images) == Counter(range(80))


def test_everyone_shares_one_pass_through_the_common_blocks(monkeypatch, tmp_path):
    calls, at_depths = [], Trunk.at_depths
    monkeypatch.setattr(Trunk, "at_depths", lambda *given: calls.append(given[2]) or at_depths(*given))
    grid = {"method": [method(name) for name in ("simgcd", "cms", "selex")]}
    train(tmp_path, SHARED | {"grid": grid, "seeds": [0, 1]})
    assert calls.count([4, 5]) == 2 * 2 * 3  # epochs × views × chunks
    assert len(calls) - calls.count([4, 5]) <= 2 * 3  # each trunk's evaluation cache, unless it was there


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_gpus_path_ends_within_rounding(precision, tmp_path):
    overrides = SHARED | {"grid.regularizer": ["none", "bia"], "train.precision": precision}
    for fast, exact in zip(
        train(tmp_path / "a", overrides, resources=inexact), train(tmp_path, overrides), strict=True
    ):
        torch.testing.assert_close(weights(tmp_path / "a", fast), weights(tmp_path, exact), rtol=0, atol=2e-3)


@given(st.sets(st.integers(0, 300), min_size=1), st.sampled_from([1, 8]))
def test_every_place_has_its_own_seat(places, seats):
    seated = _seated(np.array(sorted(places)), seats, 8)
    assert (sorted(seated[seated >= 0]), len(seated) % 8) == (sorted(places), 0)
    assert all(place % seats == position % seats for position, place in enumerate(seated) if place >= 0)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"train.view_bank": 2}, "Keep one"), (RESNET, "has none"), ({"backbone.trainable_blocks": "all"}, "has none")],
)
def test_what_cannot_be_shared_is_refused(overrides, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path, SHARED | overrides)


def test_idle_settings_and_a_pool_that_cannot_fit_are_named(monkeypatch, caplog, tmp_path):
    train(tmp_path, {"train.epochs": 1, "train.refresh": 0.5})
    assert "train.refresh does nothing without" in caplog.text
    monkeypatch.setattr("harness.execution.worker.device_memory", lambda device: 1000)
    (result,) = train(tmp_path, SHARED | {"train.refresh": 0.5, "train.window": 100})
    assert (result.status, "lower train.window" in result.message) == ("failed", True)
    assert "train.refresh saves no time" in caplog.text


def test_the_caption_and_the_comparison_with_a_paper_name_what_sharing_changes(tmp_path):
    def caption(overrides):
        return of_view_bank(make_cells(train(tmp_path, {"train.epochs": 1} | overrides), []))

    assert caption({}) == "No view bank."
    assert caption({"train.shared_views": True}).endswith(
        "same crops, and an image drawn twice in an epoch repeats them."
    )
    found = caption({"train": {"shared_views": True, "refresh": 0.5, "window": 100}})
    assert ("Only 50% of the images" in found, "windows of at most 100." in found) == (True, True)
    start, second = load_recipe({"dataset": "cub", "method": "sptnet", "train.shared_views": True}).runs
    assert published_but_for_savings(start) == published_for(load_recipe({"dataset": "cub"}).runs[0]) is not None
    assert [text[:18] for text in departures(second) if "seeds share" in text] == ["in the first stage"]
