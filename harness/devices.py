"""The machine that a worker trains on. None of this is part of a run's identity."""

import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from harness.errors import InputError, Problem
from harness.text import count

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
        libraries = [f"{package} {version(package)}" for package in ("torch", "timm", "pillow")]
        return ", ".join([self.name, *(cpu if self.device.type == "cpu" else []), *libraries])

    def environment(self) -> dict[str, Any]:
        versions = {"python": platform.python_version()} | {package: version(package) for package in _PACKAGES}
        hardware = {"device": self.name, "processor": _processor(), "threads": torch.get_num_threads()}
        return {"versions": versions, **hardware, "exact": self.exact}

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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _processor() -> str:
    """The CPU's model, which also decides how fast a GPU is fed."""
    with suppress(OSError):
        if found := re.search(r"^model name\s*:(.*)", Path("/proc/cpuinfo").read_text(errors="replace"), re.MULTILINE):
            return " ".join(found[1].split())
    return platform.processor()


def _device(name: str) -> torch.device:
    available = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = {"auto": available[0], "cuda": "cuda:0"}.get(name, name)
    if name not in available:
        raise InputError(
            Problem(f"this machine has no device '{name}'", f"It has: {', '.join(available)}.", "--device")
        )
    return torch.device(name)
