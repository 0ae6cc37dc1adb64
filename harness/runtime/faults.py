"""Telling the machine's faults from a run's own. The former are nobody's failure, and are tried again."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.utils.files import cache_folder
from harness.utils.text import size

# What torch says where it raises a plain RuntimeError: on a CPU, on MPS, and from cuBLAS and cuDNN.
_NO_MEMORY = (
    "can't allocate memory",
    "not enough memory",
    "out of memory",
    "Invalid buffer size",
    "_ALLOC_FAILED",
    "_ALLOCATION_FAILED",
)


class DamagedCacheError(OSError):
    """A cache did not hold what was written to it, and has been removed."""


class ChangedImageError(OSError):
    """An image file is no longer the one that the run's fingerprint was taken from."""


class DiskFullError(OSError):
    """Nothing more can be saved, so nothing more is trained."""


class WorkerLostError(Exception):
    """The worker ended before its work did."""


class DeviceTakenError(Exception):
    """Other programs leave a worker no room on its device, so it gives its work back untouched."""


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(words in str(error) for words in _NO_MEMORY)
    )


def _has_errno(error: BaseException, *numbers: int) -> bool:
    """torch.save reports the system's error as the context of one of its own."""
    return any(getattr(one, "errno", None) in numbers for one in _chain(error))


def is_disk_full(error: BaseException) -> bool:
    """A limit on one file's size counts too, since it also keeps runs from being saved."""
    is_explained = any(isinstance(one, DiskFullError) for one in _chain(error))
    return is_explained or _has_errno(error, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def explaining_full_disk(store: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, DiskFullError) or not is_disk_full(error):
            raise
        if _has_errno(error, errno.EFBIG):
            cause = f"a limit on the size of files stopped a write to the store {store} or the cache {cache_folder()}"
            fix = "Raise `ulimit -f`, or use a file system that takes larger files (FAT32 stops at 4 GB)."
            raise DiskFullError(f"{cause}\n    {fix} The same command then resumes.") from None
        places = {"the store": store, "the cache": cache_folder()}
        free = " and ".join(
            f"{name} {place} has {size(shutil.disk_usage(place).free)} free"
            for name, place in places.items()
            if place.exists()
        )
        fix = "Earlier checkpoints are whole. Make room (`bia clean` may help), and the same command resumes."
        raise DiskFullError(f"a disk or quota is full: {free}\n    {fix}") from None
