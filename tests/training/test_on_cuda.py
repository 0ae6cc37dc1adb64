"""What test_stacking.py shows by counting operators, asked of a real GPU."""

import warnings
from contextlib import contextmanager

import pytest
import torch

from harness.runtime.devices import Machine
from harness.runtime.precision import full_float32
from tests.tiny import RESNET, identical, method, train, weights
from tests.training.devices import GPU, ON_A_GPU, during_the_steps, exact, inexact
from tests.training.test_shared_views import POOLS, SHARED
from tests.training.test_stacking import REGULARIZERS, SHORT, STRONG_BIA, TRAINED, skip_no_step

pytestmark = ON_A_GPU


@pytest.mark.skipif(GPU != "cuda", reason="only CUDA reports its waits")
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
    results = train(tmp_path, overrides, device=GPU, resources=inexact)
    for result, expected in zip(
        results, train(tmp_path / "exact", overrides, device=GPU, resources=exact), strict=True
    ):
        torch.testing.assert_close(
            weights(tmp_path, result), weights(tmp_path / "exact", expected), rtol=0, atol=tolerance
        )


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("pool", POOLS)
def test_shared_views_end_within_rounding_of_the_cpus(pool, precision, tmp_path):
    grid = {"method": [*map(method, ("simgcd", "cms"))], "regularizer": ["none", "bia"]}
    overrides = SHARED | POOLS[pool] | {"grid": grid, "seeds": [0, 1]}
    results = train(tmp_path, overrides | {"train.precision": precision}, device=GPU, resources=inexact, loaders=1)
    for result, expected in zip(results, train(tmp_path / "cpu", overrides), strict=True):
        assert result.metrics["final_loss"] == pytest.approx(expected.metrics["final_loss"], rel=0.01)


@pytest.mark.parametrize("settings", [{}, {"backbone.trainable_blocks": 2}, RESNET], ids=["one", "two", "resnet"])
def test_the_exact_path_repeats_itself_in_any_company(settings, tmp_path):
    def first(name, rates):
        results = train(tmp_path / name, SHORT | settings | {"grid.train.lr": rates}, device=GPU, resources=exact)
        return weights(tmp_path / name, results[0])

    assert identical(first("alone", [0.01]), first("together", [0.01, 0.02]))


@pytest.mark.parametrize("operator", [torch.nn.functional.linear, torch.nn.functional.conv2d])
def test_float32_keeps_its_digits_though_the_caller_allows_tf32(operator):
    """TF32 keeps ten bits, and would be wrong here by some 3e-4."""
    shape = (256, 64, 3, 3) if operator is torch.nn.functional.conv2d else (256, 576)
    values, kernels = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    with full_float32():  # which takes the caller's setting back afterwards
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.allow_tf32 = True
        with Machine.choose(GPU).computing():
            found = operator(values.to(GPU), kernels.to(GPU)).cpu()
    expected = operator(values.double(), kernels.double())
    assert (found - expected).norm() / expected.norm() < 2e-5
