"""The machine that a worker trains on. None of this is part of a run's identity."""

import logging
import math
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel

from harness.errors import InputError, Problem
from harness.runtime import cgroups
from harness.runtime.gpus import Gpus
from harness.runtime.precision import allows_tf32
from harness.runtime.processor import processor
from harness.runtime.products import prefers_onednn, unrounded_products
from harness.utils.text import count

log = logging.getLogger(__name__)
MOST_LOADERS = 12
_PACKAGES = ("bia-harness", "torch", "timm", "numpy", "scipy", "scikit-learn", "pillow")


@dataclass(frozen=True)
class Machine:
    """Unless it is `exact`, like runs step as one batch, and eigenvalues give way to matrix iterations."""

    device: torch.device
    loaders: int = 0
    exact: bool = True

    @classmethod
    def choose(cls, device: str = "auto", loaders: int | None = None, exact: bool = False) -> "Machine":
        """On a CPU the cores are better spent on the model, so there images load in the same process."""
        chosen = _device(device.lower())
        if loaders is None:
            loaders = 0 if chosen.type == "cpu" else min(usable_cores() - 1, MOST_LOADERS)
        return cls(chosen, loaders, exact or chosen.type != "cuda")

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return f"{self.device.type} ({platform.machine()})"

    @property
    def arithmetic(self) -> str:
        """This describes, for a person to read, what decides the rounding of the trunk's output."""
        cpu = [torch.backends.cpu.get_cpu_capability(), count(torch.get_num_threads(), "thread")]
        cpu += ["oneDNN"] * prefers_onednn()
        libraries = [f"{package} {version(package)}" for package in ("torch", "timm", "pillow")]
        return ", ".join([self.name, *(cpu if self.device.type == "cpu" else []), *libraries])

    def environment(self) -> dict[str, Any]:
        versions = {"python": platform.python_version()} | {package: version(package) for package in _PACKAGES}
        hardware = {"device": self.name, "processor": processor(), "threads": torch.get_num_threads()}
        return {
            "versions": versions,
            **hardware,
            "exact": self.exact,
            "tf32": self.device.type == "cuda" and allows_tf32(),
        }

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Within this, float32 is not rounded, and an `exact` GPU takes kernels that sum in a fixed order."""
        with unrounded_products(self.device), ExitStack() as stack:
            if self.exact and self.device.type == "cuda":
                cudnn = torch.backends.cudnn
                for name, value in (("deterministic", True), ("benchmark", False)):
                    stack.callback(setattr, cudnn, name, getattr(cudnn, name))
                    setattr(cudnn, name, value)
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            yield

    def synchronize(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with threadpool_limits(threads):
            yield
    finally:
        torch.set_num_threads(before)


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *map(math.ceil, cgroups.core_limits())])


def _device(name: str) -> torch.device:
    """A GPU that cannot be used is an error where it was asked for, and a warning where it is passed over."""
    if name == "cpu":
        return torch.device(name)
    gpus = Gpus.find()
    available = gpus.usable + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    chosen = {"auto": available[0], "cuda": next(iter(gpus.usable), "cuda:0")}.get(name, name)
    if chosen not in available:
        if chosen.startswith("cuda") and (obstacle := gpus.obstacles.get(chosen, gpus.obstacles.get("cuda"))):
            raise InputError(replace(obstacle, key="--device"))
        raise InputError(
            Problem(f"this machine has no device '{chosen}'", f"It has: {', '.join(available)}.", "--device")
        )
    for obstacle in gpus.obstacles.values() if name in ("auto", "cuda") else ():
        outcome = "That GPU is left out" if gpus.usable else "The CPU is used instead, and is far slower"
        log.warning("%s", replace(obstacle, message=f"{obstacle.message}. {outcome}."))
    return torch.device(chosen)
