"""How fast this machine is, found in a fifth of a second and without torch."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from harness.planning.estimates import LAUNCH_SECONDS, Cost
from harness.runtime.nvidia import gpu_memories
from harness.runtime.processor import processor_flags

_GPU_FLOPS = {"fp32": 15e12, "bf16": 100e12, "fp16": 100e12}
_GPU_LOADERS = 8
# A CPU runs a transformer at about this share of its speed on one large matrix product.
_CPU_EFFICIENCY = 0.85
# A guess at half precision's speed beside float32's, with no instructions for it.
_EMULATED = 0.3
# What `_interpret` takes on the machine where the estimates' seconds were measured.
_REFERENCE_SECONDS = 0.0031


@dataclass(frozen=True)
class Speed:
    """`slowness` is how many times longer Python takes here than on that machine."""

    flops: dict[str, float]
    slowness: float
    is_gpu: bool

    @classmethod
    def of(cls, device: str, threads: int | None = None) -> "Speed":
        slowness = _typical_seconds(_interpret, 0.04) / _REFERENCE_SECONDS
        if device.startswith("cuda") or (device == "auto" and gpu_memories()):
            return cls(_GPU_FLOPS, slowness, is_gpu=True)
        flops = _CPU_EFFICIENCY * _matrix_product_speed(threads)
        gain = _bfloat16_gain(processor_flags())
        return cls({"fp32": flops, "bf16": gain * flops, "fp16": _EMULATED * flops}, slowness, is_gpu=False)

    @property
    def description(self) -> str:
        if self.is_gpu:
            speeds = "15 TFLOP/s in float32 and 100 in half precision"
            return f"a GPU assumed to sustain {speeds}, about an A100, with {_GPU_LOADERS} loaders"
        return f"this CPU, at about {self.flops['fp32'] / 1e9:.0f} GFLOP/s"

    @property
    def launch_seconds(self) -> float:
        return LAUNCH_SECONDS * self.slowness

    def seconds(self, cost: Cost, precision: str, workers: int) -> float:
        """A GPU computes while its host and loaders go on. On a CPU they take turns, and workers share the cores."""
        arithmetic = (cost.flops - cost.float32_flops) / self.flops[precision] + cost.float32_flops / self.flops["fp32"]
        host, loading = cost.host_seconds * self.slowness, cost.loading_seconds * self.slowness
        return max(arithmetic, host, loading / _GPU_LOADERS) if self.is_gpu else arithmetic * workers + host + loading


def _bfloat16_gain(flags: list[str]) -> float:
    """Its speed beside float32's. The gain with AMX is a guess, and those with AVX-512 were measured."""
    if "amx_bf16" in flags:
        return 3.0
    if "avx512_bf16" in flags:
        is_amd = "sse4a" in flags
        return 2.0 if is_amd else 0.55
    return _EMULATED


def _typical_seconds(work: Callable[[], object], budget: float) -> float:
    """The first call is left out, as it wakes threads and touches new memory."""
    work()
    timings: list[float] = []
    while len(timings) < 3 or sum(timings) < budget:
        started = time.perf_counter()
        work()
        timings.append(time.perf_counter() - started)
    return statistics.median(timings)


def _interpret() -> object:
    return sorted({f"{number * 7919 % 10007}": [number] for number in range(8000)})


def _matrix_product_speed(threads: int | None) -> float:
    import numpy as np
    from threadpoolctl import threadpool_info, threadpool_limits

    matrix, product = np.ones((2, 768, 768), dtype=np.float32)
    # NumPy's OpenBLAS may take a Zen 5, which has this flag, for an older processor with units half as wide.
    kernels = {library.get("architecture") for library in threadpool_info()}
    width = 2 if "avx512_vp2intersect" in processor_flags() and kernels & {"Haswell", "Zen"} else 1
    with threadpool_limits(threads):
        return width * 2 * 768**3 / _typical_seconds(lambda: np.matmul(matrix, matrix, out=product), 0.15)
