"""A run computes in the precision that its recipe names."""

from contextlib import suppress

import pytest
import torch
from PIL import Image

import harness
from harness.runtime import products
from harness.runtime.devices import Machine
from harness.runtime.precision import full_float32
from tests.tiny import record_of, train

SHORT = {"train.epochs": 1, "dataset.max_per_class": 7, "evaluate.restarts": 1}


@pytest.mark.parametrize("blocks", [1, 2, "all"])
def test_a_view_bank_in_bfloat16_follows_float32(blocks, tmp_path):
    overrides = {"train.view_bank": 2, "backbone.trainable_blocks": blocks, "grid.train.precision": ["fp32", "bf16"]}
    full, half = train(tmp_path, SHORT | overrides)
    assert (full.status, half.status) == ("finished", "finished"), half.message
    assert half.curves[1]["loss"] == pytest.approx(full.curves[1]["loss"], abs=0.02)


BACKENDS = torch.backends
OPERATORS = (BACKENDS.cuda.matmul, BACKENDS.cudnn.conv, BACKENDS.mkldnn.matmul, BACKENDS.mkldnn.conv)
CALLERS = {
    "defaults": lambda: None,
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "older switch": lambda: setattr(BACKENDS.cuda.matmul, "allow_tf32", True),
    "newer switch": lambda: setattr(BACKENDS.cuda.matmul, "fp32_precision", "tf32"),
    "everything": lambda: setattr(BACKENDS, "fp32_precision", "tf32"),
}


@pytest.fixture
def own_settings():
    with full_float32():  # which puts back whatever the test changes
        for operator in OPERATORS:
            operator.fp32_precision = "none"
        BACKENDS.cudnn.allow_tf32 = True
        yield
        BACKENDS.fp32_precision = "none"


def switches():
    found = [operator.fp32_precision for operator in OPERATORS]
    for older in (torch.get_float32_matmul_precision, lambda: BACKENDS.cudnn.allow_tf32):
        with suppress(RuntimeError):
            found.append(older())
    return found


@pytest.mark.parametrize("caller", CALLERS)
def test_float32_is_not_rounded_and_the_callers_settings_return(caller, own_settings):
    CALLERS[caller]()
    before = switches()
    with full_float32():
        assert switches() == [*["ieee"] * 4, "highest", False]
    assert switches() == before


def keeps_every_bit():
    values = torch.rand(64, 64, generator=torch.Generator().manual_seed(0))
    return torch.equal(values @ torch.eye(64), values)


def test_every_layer_of_a_run_computes_in_full_float32_and_the_run_says_so(own_settings, monkeypatch, tmp_path):
    monkeypatch.setenv("BIA_CACHE", str(tmp_path / "cache"))
    CALLERS["medium"]()
    seen = set()

    def note(module, inputs):
        if isinstance(module, torch.nn.Linear | torch.nn.Conv2d) and len(inputs[0]) > 1:  # and no probe of shapes
            seen.add(BACKENDS.mkldnn.conv.fp32_precision)
            seen.add("ieee" if keeps_every_bit() else "rounded")

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        (result,) = train(tmp_path, SHORT | {"train.view_bank": 2})
        loaded = harness.load(record_of(tmp_path, result).name, store=tmp_path)
        assert (len(loaded.predict([Image.new("RGB", (8, 8))] * 2)), len(loaded.features)) == (2, len(loaded.images))
    assert (seen, result.environment["tf32"]) == ({"ieee"}, False)


@pytest.mark.parametrize(("processor", "rounds"), [("AMD EPYC", False), ("AMD EPYC", True), ("Intel Xeon", False)])
def test_onednn_is_taken_only_where_it_pays_and_does_not_round(processor, rounds, monkeypatch):
    monkeypatch.setattr(products, "processor", lambda: processor)
    monkeypatch.setattr(products, "prefers_onednn", products.prefers_onednn.__wrapped__)
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: a.bfloat16().float() if rounds else a)
    with products.unrounded_products(torch.device("cpu")):
        assert (BACKENDS.mkldnn.matmul.fp32_precision == "bf16") == ("AMD" in processor and not rounds)
    with products.unrounded_products(torch.device("cuda")):
        assert switches() == [*["ieee"] * 4, "highest", False]


@pytest.mark.parametrize("exact", [True, False])
def test_an_exact_gpu_takes_kernels_that_repeat_themselves(exact):
    def repeats():
        return BACKENDS.cudnn.deterministic, not BACKENDS.cuda.mem_efficient_sdp_enabled()

    with Machine(torch.device("cuda"), exact=exact).computing():
        assert repeats() == (exact, exact)
    assert repeats() == (False, False)
