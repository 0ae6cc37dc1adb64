"""The trunk's output on disk: whole or absent, within a budget, and never all in memory."""

import math
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from harness.errors import InputError, Problem
from harness.files import cache_folder, remove_partials, replacing
from harness.text import size

DEFAULT_BUDGET_GB = 50.0
_DISK_RESERVE = 1e9


def budget_bytes() -> float:
    text = os.environ.get("BIA_CACHE_GB") or str(DEFAULT_BUDGET_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(Problem(f"BIA_CACHE_GB is '{text}'", "Set it to a number of gigabytes.")) from None


@dataclass(frozen=True)
class TokenCache:
    """`shape` is images × views × tokens × width."""

    key: str
    shape: tuple[int, ...]
    dtype: str

    @property
    def path(self) -> Path:
        return cache_folder() / "tokens" / f"{self.key[:32]}.{self.dtype}"

    @property
    def byte_count(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def is_whole(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size == self.byte_count

    def obstacle(self, promised: int = 0) -> str | None:
        """Why it cannot be kept, if it cannot. `promised` bytes are about to go to other caches."""
        budget = budget_bytes()
        if self.is_whole:
            return None
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            return f"{cache_folder()} cannot be written ({error.strerror})"
        used = promised + sum(path.stat().st_size for path in self.path.parent.glob("*.float??"))
        if used + self.byte_count > budget:
            return f"the budget of {cache_folder()} is {size(budget)}, of which {size(used)} is taken"
        free = shutil.disk_usage(self.path.parent).free - promised
        if self.byte_count + _DISK_RESERVE > free:
            return f"the disk of {cache_folder()} has {size(free)} free, and {size(_DISK_RESERVE)} must stay free"
        return None

    def fill(self, chunks: Iterable[torch.Tensor]) -> None:
        """Write the chunks in order, unless another process has done so meanwhile."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock"):
            if self.is_whole:
                return
            remove_partials(self.path.parent, self.path.name)
            with replacing(self.path) as partial, partial.open("wb") as file:
                for chunk in chunks:
                    stored = chunk.to(getattr(torch, self.dtype)).cpu().contiguous()
                    if not stored.isfinite().all():
                        raise OverflowError(f"the backbone's output is not finite in {self.dtype}")
                    file.write(stored.numpy().data)

    def read(self, images: np.ndarray, views: np.ndarray) -> torch.Tensor:
        """The tokens of one view of each image. Plain reads, since mapped pages would count as our memory."""
        rows = np.empty((len(images), *self.shape[2:]), dtype=self.dtype)
        with self.path.open("rb", buffering=0) as file:
            for row, place in zip(rows, images * self.shape[1] + views, strict=True):
                file.seek(int(place) * row.nbytes)
                if file.readinto(row.data) != row.nbytes:
                    with suppress(OSError):
                        self.path.unlink()
                    raise OSError(f"the cache {self.path} was cut short, and has been removed; run again")
        return torch.from_numpy(rows)
