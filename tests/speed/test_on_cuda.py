"""What test_stacking.py shows by counting operators, asked of a real GPU."""

import warnings
from contextlib import contextmanager

import pytest
import torch

from tests.speed.devices import during_the_steps, exact
from tests.speed.test_stacking import REGULARIZERS, SHORT, STRONG_BIA, TRAINED, skip_no_step
from tests.tiny import train, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("settings", [{}, {"train.view_bank": 2}, {"train.precision": "fp16"}])
@pytest.mark.parametrize("name", TRAINED)
def test_the_host_waits_twice_an_epoch_and_in_no_step(name, settings, caplog, tmp_path):
    waits = []

    @contextmanager
    def counting():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield
            finally:
                torch.cuda.set_sync_debug_mode("default")
        waits.append([f"{one.filename}:{one.lineno}" for one in caught if "synchronizing CUDA" in str(one.message)])

    overrides = (
        SHORT | settings | TRAINED[name] | {"train.batch_size": 16, "train.epochs": 2, "grid.regularizer": REGULARIZERS}
    )
    with during_the_steps(counting):
        results = train(tmp_path, overrides, device="cuda", loaders=1)
    assert {result.status for result in results} == {"finished"}
    assert len(waits[-1]) == 2, waits[-1]  # to send the epoch's draws
    assert "could not step together" not in caplog.text


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 5e-4), ("bf16", 2e-3)])
@pytest.mark.parametrize("name", TRAINED)
def test_the_default_path_ends_within_rounding_of_the_exact_one(name, precision, tolerance, monkeypatch, tmp_path):
    skip_no_step(monkeypatch)
    overrides = SHORT | TRAINED[name] | {"train.batch_size": 16, "train.precision": precision}
    overrides["grid.regularizer"] = [*REGULARIZERS, STRONG_BIA]
    results = train(tmp_path, overrides, device="cuda")
    for result, expected in zip(
        results, train(tmp_path / "exact", overrides, device="cuda", resources=exact), strict=True
    ):
        torch.testing.assert_close(
            weights(tmp_path, result), weights(tmp_path / "exact", expected), rtol=0, atol=tolerance
        )
