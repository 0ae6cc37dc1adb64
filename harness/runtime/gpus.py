"""Which of the machine's NVIDIA GPUs torch can really use, and why not the others."""

import re
import warnings
from dataclasses import dataclass

import torch

from harness.errors import Problem
from harness.runtime import nvidia

_OLDER_BUILD = "install torch and torchvision with --index-url https://download.pytorch.org/whl/cu126"


@dataclass(frozen=True)
class Gpus:
    """`obstacles` is keyed by a device's name, or by "cuda" where none can be reached."""

    usable: list[str]
    obstacles: dict[str, Problem]

    @classmethod
    def find(cls) -> "Gpus":
        """torch's count of devices is the driver's, and does not show that CUDA works."""
        with warnings.catch_warnings(action="ignore"):  # torch's own say the same, and stop nothing
            names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
            if not names and not nvidia.has_gpu():
                return cls([], {})
            if problem := _why_cuda_fails():
                return cls([], {"cuda": problem})
            obstacles = {name: problem for name in names if (problem := _missing_kernels(name))}
        return cls([name for name in names if name not in obstacles], obstacles)


def _why_cuda_fails() -> Problem | None:
    opening = f"this machine has an NVIDIA GPU, but torch {torch.__version__}"
    if not torch.backends.cuda.is_built():
        return Problem(f"{opening} was built without CUDA", "Install a CUDA build of torch and torchvision.")
    try:
        torch.cuda.init()
    except RuntimeError as error:
        cause = re.split(r"\.\s|\n", str(error).strip())[0]
        fix = (
            f"Check nvidia-smi and CUDA_VISIBLE_DEVICES. This torch needs a driver for CUDA {torch.version.cuda}: "
            f"update an older one, or {_OLDER_BUILD}"
        )
        return Problem(f"{opening} cannot use it: {cause}", fix)
    return None


def _missing_kernels(name: str) -> Problem | None:
    """Machine code (sm) runs on later GPUs of its generation, and PTX (compute) on any later GPU."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    built = [(kind, (int(major), int(minor))) for kind, major, minor in builds]
    own = torch.cuda.get_device_capability(name)
    if not built or any(needs <= own and (kind == "compute" or needs[0] == own[0]) for kind, needs in built):
        return None  # a build for AMD's GPUs lists none of these
    gpu = f"{name}, a {torch.cuda.get_device_name(name)} of compute capability {own[0]}.{own[1]}"
    is_older = own < max(needs for _, needs in built)
    fix = f"For an older GPU, {_OLDER_BUILD}" if is_older else "Install a build of torch for a later CUDA."
    return Problem(f"torch {torch.__version__} has no kernels for {gpu}", fix)
