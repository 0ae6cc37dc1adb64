"""How much memory a worker may count on, found without torch."""

import os
import subprocess
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


def host_memory() -> float:
    """The machine's, or less under a container's or a batch job's limit."""
    return min([psutil.virtual_memory().total, *_cgroup_limits()])


def _cgroup_limits() -> list[int]:
    own = Path("/proc/self/cgroup")
    files = []
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controllers, group = line.split(":", 2)
        root, name = (_CGROUPS / "memory", "memory.limit_in_bytes") if controllers else (_CGROUPS, "memory.max")
        if controllers in ("", "memory"):
            relative = Path(group.lstrip("/"))
            files += [root / folder / name for folder in (relative, *relative.parents)]
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text.isdigit()]


def gpu_memories() -> list[float]:
    """Of each visible NVIDIA GPU."""
    query = ["nvidia-smi", "--query-gpu=index,uuid,memory.total", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, check=True, timeout=20).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    rows = [[field.strip() for field in line.split(",")] for line in lines]
    return [
        int(row[-1]) * 2**20
        for row in rows
        if row[-1].isdigit() and (visible is None or set(row[:2]) & set(visible.split(",")))
    ]
