"""How much memory a worker may count on, found without torch."""

import os

import psutil

from harness.runtime import cgroups
from harness.runtime.nvidia import gpu_memories

__all__ = ["gpu_memories", "host_memory"]


def host_memory() -> float:
    """This is the machine's main memory, or less under a container's or a batch job's limit."""
    return min([psutil.virtual_memory().total, *cgroups.memory_limits(), *_slurm_limits()])


def _slurm_limits() -> list[int]:
    """Slurm may enforce its limit by watching the job, with no control group. To Slurm, 0 means the whole node."""
    per_node, per_cpu, cpus = (
        int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdigit() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return [mebibytes * 2**20 for mebibytes in [per_node or per_cpu * cpus] if mebibytes]
