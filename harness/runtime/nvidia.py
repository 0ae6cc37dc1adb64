"""What NVIDIA's driver says of this machine's GPUs, asked without torch."""

import os
import re
import subprocess
from pathlib import Path

_DEVICE_FILES = Path("/dev")


def gpu_memories() -> list[float]:
    """This gives the bytes of each GPU, or MIG slice of one, that CUDA_VISIBLE_DEVICES leaves, in its order."""
    query = _ask("--query-gpu=index,uuid,memory.total", "--format=csv,noheader,nounits")
    gpus = re.findall(r"^(\d+), *(\S+), *(\d+) *$", query, re.MULTILINE)
    if (visible := _visible()) is None:
        return [int(mebibytes) * 2**20 for *_, mebibytes in gpus]
    by_index = {index: int(mebibytes) * 2**20 for index, _, mebibytes in gpus}
    by_uuid = {uuid: by_index[index] for index, uuid, _ in gpus}
    if any(name.startswith("MIG-") for name in visible):
        slices = re.findall(r"MIG \S*?(\d+)gb.*UUID: (MIG-[^)]+)", _ask("--list-gpus"))
        by_uuid |= {uuid: int(gigabytes) * 10**9 for gigabytes, uuid in slices}
    memories: list[float] = []
    for name in visible:
        found = [by_index[name]] if name in by_index else [by_uuid[uuid] for uuid in by_uuid if uuid.startswith(name)]
        if not name or len(found) != 1:  # CUDA stops at the first name that it cannot resolve
            break
        memories += found
    return memories


def has_gpu() -> bool:
    """A container may have a GPU's device file and not the driver's programs. A hidden GPU does not count."""
    if (visible := _visible()) is not None and (not visible[0] or visible[0].startswith("-")):
        return False
    return any(_DEVICE_FILES.glob("nvidia[0-9]*")) or bool(gpu_memories())


def _visible() -> list[str] | None:
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    return None if names is None else [name.strip() for name in names.split(",")]


def _ask(*options: str) -> str:
    try:
        return subprocess.run(["nvidia-smi", *options], capture_output=True, text=True, check=True, timeout=20).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
