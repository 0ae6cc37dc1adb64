"""Host memory without page faults, which can cost a CPU as much as the arithmetic that follows them."""

import ctypes
import math
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

# The options of mallopt(3), and the highest values that glibc gives them by itself.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_USUAL_TRIM, _USUAL_MMAP = 64 * 2**20, 32 * 2**20
_KEPT_BYTES = 2**30
_ALIGNMENT = 64
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Otherwise glibc gives each step's memory back to the system, and faults it in again for the next."""
    if _GLIBC is None:
        yield
        return
    _GLIBC.mallopt(_MMAP_THRESHOLD, _USUAL_MMAP)
    _GLIBC.mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
    try:
        yield
    finally:
        _GLIBC.mallopt(_TRIM_THRESHOLD, _USUAL_TRIM)
        release_freed_memory()


def release_freed_memory() -> None:
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)


def large_empty(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """NumPy asks for huge pages, and torch does not. Aligned as torch's are, since rounding can depend on that."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + _ALIGNMENT, dtype=np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return torch.from_numpy(raw[start : start + size]).view(dtype).view(shape)
