"""The measurements of `train.profile`, for a run that has the device to itself."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch

from harness.runtime.allocator import release_freed_memory
from harness.runtime.devices import Machine


class Profile:
    """Seconds by purpose within one epoch, with the device synchronised around each, and the peak memory."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.seconds = {"epoch": 0.0, "steps": 0.0, "forward": 0.0, "backward": 0.0, "shares": 0.0}
        if machine.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(machine.device)
        elif sys.platform == "linux":
            release_freed_memory()  # or the runs before would count
            with suppress(OSError):
                Path("/proc/self/clear_refs").write_text("5")

    @contextmanager
    def timing(self, purpose: str) -> Iterator[None]:
        self.machine.synchronize()
        started = time.perf_counter()
        yield
        self.machine.synchronize()
        self.seconds[purpose] += time.perf_counter() - started

    def metrics(self) -> dict[str, float]:
        """The totals leave out the extra passes that time the regularizer's backward pass and log its gradient."""
        seconds, extra = self.seconds, self.seconds["backward"] + self.seconds["shares"]
        share = (seconds["forward"] + seconds["backward"]) / (seconds["steps"] - extra)
        return {
            "epoch_seconds": seconds["epoch"] - extra,
            "regularizer_share": 100 * share,
        } | self._peak()

    def _peak(self) -> dict[str, float]:
        """Of the GPU's allocator, or of the whole process on Linux. Elsewhere no peak can be reset."""
        if self.machine.device.type == "cuda":
            return {"peak_memory_mb": torch.cuda.max_memory_allocated(self.machine.device) / 2**20}
        if sys.platform == "linux" and (found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())):
            return {"peak_memory_mb": int(found[1]) / 1024}
        return {}
