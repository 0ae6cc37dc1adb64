"""Ctrl-C and SIGTERM save between any two steps, and pausing saves after an epoch."""

import signal

import pytest

from harness.recipe.components import built_in
from harness.store.history import History
from harness.training import checkpoints
from harness.training.trainer import Trainer
from tests.tiny import each, forms, identical, record_of, signalled_at, train, weights

TRAINED = forms(trained=True)


def assert_as_unbroken(folder, results, overrides):
    for result, unbroken in zip(results, train(folder / "unbroken", overrides), strict=True):
        assert identical(weights(folder, result), weights(folder / "unbroken", unbroken))
        assert [row | {"seconds": 0} for row in result.curves.values()] == [
            row | {"seconds": 0} for row in unbroken.curves.values()
        ]


@pytest.mark.parametrize("name", each(TRAINED, quick=["cms"]))
def test_a_signal_within_an_epoch_repeats_no_step(name, tmp_path, monkeypatch):
    steps, step = [], Trainer.step

    def counting(self, batch):
        steps.append((self.run.key, batch.epoch, batch.step))
        return step(self, batch)

    monkeypatch.setattr(Trainer, "step", counting)
    overrides = TRAINED[name] | {"regularizer": "corinfomax", "evaluate.restarts": 1, "train.epochs": 2}
    # A pre-training sees only the labelled images, so it takes more of them to stop within an epoch.
    overrides |= {"dataset.max_per_class": 30} if name.endswith(("_pretrain", "maskcov")) else {}
    overrides |= {"grid.train.batch_size": [24, 32]}
    is_second = built_in("method")[name.split()[0]].declared.start
    with signalled_at(0.7, task="Cohort 2/" if is_second else "Cohort 1/"):
        train(tmp_path, overrides)
    saved = [checkpoints.read(path) for path in tmp_path.glob("records/*/checkpoint.pt")]
    assert [(state["epoch"], state["step"] > 0) for state in saved] == [(1, True)] * 2
    results = train(tmp_path, overrides)
    assert len(steps) == len(set(steps))
    assert_as_unbroken(tmp_path, results, overrides)


@pytest.mark.parametrize("task", ["Computing features", "Filling the view bank", "Caching the evaluation"])
def test_ctrl_c_outside_the_steps_loses_nothing(task, tmp_path, monkeypatch):
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "cache"))
    overrides = {"evaluate.every": 1, "train.view_bank": 2}
    with signalled_at(0.5, signal.SIGINT, task):
        train(tmp_path, overrides)
    assert bool(list(tmp_path.glob("records/*/checkpoint.pt"))) == ("bank" not in task)
    assert not list(tmp_path.glob("**/*.partial"))
    assert_as_unbroken(tmp_path, train(tmp_path, overrides), overrides)


def test_a_second_ctrl_c_does_not_save_half_a_step(tmp_path, monkeypatch):
    step = Trainer.step

    def impatient(self, *arguments):
        step(self, *arguments)
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(Trainer, "step", impatient)
        train(tmp_path)
    assert not list(tmp_path.glob("records/*/checkpoint.pt"))
    assert_as_unbroken(tmp_path, train(tmp_path), {})


def test_a_paused_run_is_evaluated_and_later_ends_as_an_unbroken_one(tmp_path):
    (paused,) = train(tmp_path, pause_at=2)
    assert (paused.status, list(paused.curves), "acc_all" in paused.curves[2]) == ("pending", [1, 2], True)
    train(tmp_path, pause_at=2)
    assert len(History.of(record_of(tmp_path, paused)).all("started")) == 1
    assert_as_unbroken(tmp_path, train(tmp_path), {"evaluate.every": 2})
