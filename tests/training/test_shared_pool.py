"""What the pool of shared views holds, and what it costs, for runs that differ in more than their batches."""

import multiprocessing

import pytest
import torch

from harness.reporting.cells import make_cells
from harness.reporting.tables.captions import of_view_bank
from harness.runtime.faults import is_out_of_memory
from harness.training.trainer import Trainer
from harness.training.view_pool import ViewPool
from tests.tiny import identical, image_tree, method, signalled_at, train, weights
from tests.training.test_shared_views import SHARED

FEW = SHARED | {"dataset.max_per_class": 8, "train.batch_size": 16, "train.epochs": 1}
ONE_LOOK = """
from harness.methods import Batches, Pass
from harness.methods.simgcd import SimGCD

class OneLook(SimGCD):
    trains_on = Batches(before_epoch=Pass(views=3, once=True))

    def begin_epoch(self, epoch):
        if len(epoch.features) != 3:
            raise ValueError(f"got {len(epoch.features)} views")
        return super().begin_epoch(epoch)
"""
UNUSUAL = {
    "strong views": {"train.views": ["strong", "crop_upend"], "train.window": 30},
    "two stages under NCD": {"method": method("uno"), "dataset.task": "ncd", "backbone.trainable_blocks": 1},
    "fp16": {"train.precision": "fp16", "train.refresh": 0.5},
    "duplicates": {"train.window": 10},
}


def test_each_seeds_k_is_estimated_from_its_own_noisy_labels(monkeypatch, tmp_path):
    told = []
    monkeypatch.setattr(
        "harness.training.source.estimate_k_by_kmeans", lambda x, labels, *_, k_max: told.append(labels) or 10
    )
    train(tmp_path, FEW | {"method.k": "estimated", "grid.dataset.label_noise": [0, 0.5], "seeds": [0, 1], "vary": []})
    assert len({tuple(labels.tolist()) for labels in told}) == len(told) == 3


def test_a_pass_that_is_made_once_gets_all_its_views(tmp_path):
    (tmp_path / "mine.py").write_text(ONE_LOOK)
    (result,) = train(tmp_path / "store", FEW | {"method.name": f"{tmp_path / 'mine.py'}:OneLook"})
    assert result.status == "finished", result.message


def test_a_second_stage_does_not_repeat_the_first_stages_views(monkeypatch, tmp_path):
    crops, of_rows = {}, ViewPool._crops

    def noting(pool, view, rows, renewals):
        found = of_rows(pool, view, rows, renewals)
        crops.setdefault(pool, set()).update(found[:, 0, 0].tolist())
        return found

    monkeypatch.setattr(ViewPool, "_crops", noting)
    train(tmp_path, FEW | {"method": method("uno")})
    first, second = crops.values()
    assert first.isdisjoint(second)


def test_a_pool_that_cannot_fit_fails_only_the_runs_that_need_all_of_it(monkeypatch, tmp_path):
    def statuses(overrides, memory):
        monkeypatch.setattr("harness.execution.worker.device_memory", lambda device: memory)
        return [result.status for result in train(tmp_path, FEW | overrides)]

    one_trunk = 2 * 81 * 5 * 64 * 4  # views × places × tokens × width × bytes
    assert statuses({"grid.backbone.trainable_blocks": [1, 2]}, one_trunk) == ["finished"] * 2
    assert statuses({"evaluate.restarts": 2, "seeds": [0, 1]}, one_trunk - 1) == ["finished", "failed"]
    assert is_out_of_memory(RuntimeError("Invalid buffer size: 9.25 GiB"))


def test_the_caption_names_windows_that_a_long_tail_alone_would_not_need(tmp_path):
    results = train(tmp_path, FEW | {"dataset.imbalance": 4, "train.window": 60})
    assert results[0].data["images"] < 60
    assert "windows of at most 60" in of_view_bank(make_cells(results, []))


@pytest.mark.slow
def test_only_the_pools_loaders_stay(monkeypatch, tmp_path):
    before, alive, step = len(multiprocessing.active_children()), [], Trainer.step
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Trainer, "step", lambda *given: alive.append(multiprocessing.active_children()) or step(*given))
    overrides = {"train.epochs": 2, "evaluate.every": 1, "grid.backbone.trainable_blocks": [1, 2, 3]}
    train(tmp_path, FEW | overrides, loaders=1)
    assert max(map(len, alive)) <= before + 1


@pytest.mark.slow
@pytest.mark.parametrize("case", UNUSUAL)
def test_an_unusual_run_ends_alike_alone_and_in_a_company_that_was_stopped(case, tmp_path):
    overrides = FEW | {"train.epochs": 2} | UNUSUAL[case]
    if case == "duplicates":
        root = image_tree(tmp_path / "images")
        for name in ("class0/1.png", "class3/2.png"):
            (root / name).write_bytes((root / "class0/0.png").read_bytes())
        overrides = {"dataset": {"name": "folder", "root": str(root)}} | overrides
    whole = overrides | {"seeds": [0, 1], "vary": ["split"]}
    with signalled_at(0.6):
        train(tmp_path / "all", whole)
    together, alone = train(tmp_path / "all", whole)[-1], train(tmp_path / "one", whole | {"seeds": [1]})[-1]
    ours = weights(tmp_path / "one", alone)
    assert identical(ours, weights(tmp_path / "all", together))
    assert all(torch.isfinite(value).all() for value in ours.values())


@pytest.mark.slow
def test_a_pause_changes_nothing_although_the_kept_views_are_lost(tmp_path):
    overrides = FEW | {"method": method("cms"), "train.epochs": 3, "train.refresh": 0.3}
    train(tmp_path / "paused", overrides, pause_at=2)
    assert identical(*(weights(tmp_path / name, *train(tmp_path / name, overrides)) for name in ("paused", "whole")))
