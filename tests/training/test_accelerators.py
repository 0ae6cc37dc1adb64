"""The same training on a GPU, where there is one."""

import pytest
import torch

from harness.recipe.components import built_in
from tests.tiny import forms, interrupted_at, train
from tests.training.devices import GPU, ON_A_GPU

DEVICES = [
    pytest.param(GPU, marks=ON_A_GPU),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs MPS")),
]
FORMS, TRAINED = forms(), forms(trained=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FORMS)
def test_every_method_resumes_there_and_follows_the_cpu(device, name, tmp_path):
    overrides = FORMS[name] | {"train.epochs": 2, "grid.regularizer": ["none", *built_in("regularizer")]}
    overrides |= {"evaluate.k_max": 12, "evaluate.restarts": 1}
    overrides |= {} if "dataset.task" in overrides else {"evaluate.k": "both", "dataset.scored_on": "unlabelled"}
    on_the_cpu = train(tmp_path / "expected", overrides)
    for precision, tolerance in (("fp32", 0.02), ("bf16", 0.2), ("fp16", 0.5)):
        on_device = overrides | {"train.precision": precision}
        if name in TRAINED:
            with interrupted_at(0.7):
                train(tmp_path / precision, on_device, device=device)
        there = train(tmp_path / precision, on_device, device=device, loaders=2)
        assert [result.message for result in there if result.status != "finished"] == [], precision
        for result, expected in zip(there, on_the_cpu, strict=True):
            if result.run.epochs:
                assert result.curves[1]["loss"] == pytest.approx(expected.curves[1]["loss"], abs=tolerance), precision
