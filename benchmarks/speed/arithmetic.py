"""The trunk's speed in each arithmetic, and how far each moves the features."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from benchmarks.speed.findings import Finding
from benchmarks.speed.processes import in_own_process
from benchmarks.speed.sizes import Measurements, Settings
from benchmarks.speed.timed_steps import Laps
from harness.backbones.inputs import Inputs
from harness.data.views import centre_crops
from harness.execution.resources import Resources
from harness.recipe import load_recipe
from harness.runtime.allocator import keeping_freed_memory
from harness.runtime.devices import Machine
from harness.runtime.precision import DTYPES, autocast, full_float32
from harness.training.view_feed import CHUNK

_STOCK, _COMPILED = "stock fp32", "compiled bf16"


def trunk_speeds(settings: Settings, device: str) -> Measurements:
    names = [_STOCK, "fp32", "bf16", *(["tf32", "fp16"] if device.startswith("cuda") else []), _COMPILED]
    return {name: partial(in_own_process, _measure, settings, device, name) for name in names}


@contextmanager
def _computing(machine: Machine, name: str) -> Iterator[None]:
    precision = name.split()[-1]
    with (
        full_float32() if name == _STOCK else machine.computing(),
        autocast(machine.device, precision if precision in DTYPES else "fp32"),
    ):
        if name == "tf32":
            torch.set_float32_matmul_precision("high")
        yield


@torch.no_grad()
def _measure(settings: Settings, device: str, name: str) -> Settings:
    machine, run = Machine.choose(device), load_recipe(settings).runs[0]
    resources, is_cpu = Resources(machine), machine.device.type == "cpu"
    trunk, images = resources.trunk(run), resources.split(run).training.images
    model = trunk.backbone.model.to(machine.device)
    crops = centre_crops(map(images.open, range(8 if is_cpu else CHUNK)), run.backbone.image_size)
    pixels, tail = trunk.backbone.normalised(crops.to(machine.device)), trunk.tail(run.backbone)
    with machine.computing():
        expected = tail(Inputs(trunk(pixels)))
    if name == _COMPILED:
        for block in model.blocks:
            block.compile()
    laps = Laps(machine)
    with keeping_freed_memory(), _computing(machine, name):
        for _ in range(3 if is_cpu else 9):
            try:
                tokens = (
                    model.blocks[: trunk.depth](trunk.backbone.embedded(pixels)[0]) if name == _STOCK else trunk(pixels)
                )
            except torch._dynamo.exc.TorchDynamoException as error:  # such as for lack of a C compiler
                return {"fault": str(error)[:500]}
            laps.lap()
    with machine.computing():
        errors = (tail(Inputs(tokens)) - expected).norm(dim=1) / expected.norm(dim=1)
    return {
        "views_a_second": len(pixels) / min(laps.seconds),
        "first_seconds": laps.seconds[0],
        "error": errors.mean().item(),
    }


def arithmetic_findings(measured: Settings) -> list[Finding]:
    findings = []
    for name, row in measured.items():
        if "fault" not in row:
            findings.append(Finding(f"Views a second through the trunk: {name}", row["views_a_second"], ""))
            findings.append(Finding("  the features' error", 100 * row["error"], "%"))
    if "first_seconds" in measured[_COMPILED]:
        findings.append(Finding("Compiling", measured[_COMPILED]["first_seconds"], " s"))
    return findings
