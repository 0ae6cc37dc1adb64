"""The limits that a container or a batch job sets on this process, under either version of Linux's control groups."""

import os
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def memory_limits() -> list[int]:
    """Each is in bytes."""
    found = (_words(folder, "memory.max", "memory.limit_in_bytes") for folder in _folders("memory"))
    return [int(words[0]) for words in found if words and words[0].isdigit()]


def core_limits() -> list[float]:
    """Each is a quota of CPU time, as a number of cores."""
    found = (_words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for folder in _folders("cpu"))
    return [int(words[0]) / int(words[1]) for words in found if len(words) == 2 and words[0].isdigit()]


def _folders(controller: str) -> Iterator[Path]:
    """A group is bound by its own limit and by those of the groups above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, relative = _ROOT / controller if controllers else _ROOT, Path(group.lstrip("/"))
            yield from (root / folder for folder in (relative, *relative.parents))


def _words(folder: Path, *names: str) -> list[str]:
    return [word for name in names if os.access(folder / name, os.R_OK) for word in (folder / name).read_text().split()]
