"""The same training on a GPU, where there is one."""

import pytest
import torch

from harness.recipe.components import built_in
from tests.tiny import forms, interrupted_at, train

DEVICES = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs MPS")),
]
REGULARIZERS = {"regularizer": ["none", *built_in("regularizer")]}
EVERYTHING = [{key: [value] for key, value in form.items()} | REGULARIZERS for form in forms().values()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.02), ("bf16", 0.2), ("fp16", 0.5)])
def test_every_method_resumes_there_and_follows_the_cpu(device, precision, tolerance, tmp_path):
    overrides = {"train.epochs": 2, "evaluate": {"k_max": 12, "restarts": 1}}
    overrides["grid"] = [grid | ({} if "dataset.task" in grid else {"evaluate.k": ["both"]}) for grid in EVERYTHING]
    on_device = overrides | {"train.precision": precision}
    with interrupted_at(0.7):
        train(tmp_path / device, on_device, device=device)
    there = train(tmp_path / device, on_device, device=device, loaders=2)
    assert [result.message for result in there if result.status != "finished"] == []
    for result, expected in zip(there, train(tmp_path / "cpu", overrides), strict=True):
        if result.run.epochs:
            assert result.curves[1]["loss"] == pytest.approx(expected.curves[1]["loss"], abs=tolerance)
