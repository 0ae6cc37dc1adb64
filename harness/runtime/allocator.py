"""Host memory without page faults, which can cost a CPU as much as the arithmetic that follows them."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The options of mallopt(3), and the highest values that glibc gives them by itself.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_USUAL_TRIM, _USUAL_MMAP, _USUAL_MMAP_MAX = 64 * 2**20, 32 * 2**20, 2**16
_KEPT_BYTES = 2**30
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Otherwise glibc gives each step's memory back to the system, and faults it in again for the next."""
    if _GLIBC is None:
        yield
        return
    _GLIBC.mallopt(_MMAP_THRESHOLD, _USUAL_MMAP)
    _GLIBC.mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
    _GLIBC.mallopt(_MMAP_MAX, 0)
    try:
        yield
    finally:
        _GLIBC.mallopt(_TRIM_THRESHOLD, _USUAL_TRIM)
        _GLIBC.mallopt(_MMAP_MAX, _USUAL_MMAP_MAX)
        release_freed_memory()


def release_freed_memory() -> None:
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)
