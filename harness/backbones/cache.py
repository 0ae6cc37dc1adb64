"""The trunk's output on disk: whole or absent, checked, within a budget, and never all in memory."""

import logging
import math
import os
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import FileIO
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from harness.errors import InputError, Problem
from harness.faults import DamagedCacheError
from harness.files import cache_folder, remove_partials, replacing
from harness.text import size

log = logging.getLogger(__name__)
DEFAULT_BUDGET_GB = 50.0
_DISK_RESERVE = 1e9
_CHECKSUM_BYTES = 4


def budget_bytes() -> float:
    text = os.environ.get("BIA_CACHE_GB") or str(DEFAULT_BUDGET_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(Problem(f"BIA_CACHE_GB is '{text}'", "Set it to a number of gigabytes.")) from None


@dataclass(frozen=True)
class TokenCache:
    """`shape` is images × views × the trunk's output. The file has each view's values, and then each view's CRC-32."""

    key: str
    shape: tuple[int, ...]
    dtype: str

    @property
    def path(self) -> Path:
        return cache_folder() / "tokens" / f"{self.key[:32]}.{self.dtype}"

    @property
    def byte_count(self) -> int:
        return self._token_bytes + _CHECKSUM_BYTES * math.prod(self.shape[:2])

    @property
    def _token_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @cached_property
    def _checked(self) -> np.ndarray:
        """Each view is checked the first time only, so that later epochs pay nothing."""
        return np.zeros(math.prod(self.shape[:2]), dtype=bool)

    @property
    def is_whole(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size == self.byte_count

    def obstacle(self, promised: int = 0, was_granted: bool = False) -> str | None:
        """Why it cannot be kept, if it cannot. `promised` bytes are about to go to other caches.

        One that `was_granted` room by a launcher keeps it, whatever other caches have been made since.
        """
        budget = budget_bytes()
        if self.is_whole:
            return None
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            return f"{cache_folder()} cannot be written ({error.strerror})"
        others = (path for path in self.path.parent.glob("*.float??") if path != self.path)
        used = promised + sum(path.stat().st_size for path in others)
        if used + self.byte_count > budget and not was_granted:
            return f"the budget of {cache_folder()} is {size(budget)}, of which {size(used)} is taken"
        free = shutil.disk_usage(self.path.parent).free - promised
        with suppress(FileNotFoundError):  # another worker is writing it, or was killed while it did
            free += sum(path.stat().st_size for path in self.path.parent.glob(f"{self.path.name}.*.partial"))
        if self.byte_count + _DISK_RESERVE > free:
            return f"the disk of {cache_folder()} has {size(free)} free, and {size(_DISK_RESERVE)} must stay free"
        return None

    def fill(self, chunks: Iterable[torch.Tensor]) -> None:
        """Write the chunks in order, unless another process has done so meanwhile."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock"):
            if self.is_whole:
                return
            if self.path.exists():
                log.warning("The cache %s is damaged or outdated. It will be made again; nothing is lost.", self.path)
            remove_partials(self.path.parent, self.path.name)
            with replacing(self.path) as partial, partial.open("wb") as file:
                checksums = bytearray()
                for chunk in chunks:
                    stored = chunk.to(getattr(torch, self.dtype)).cpu().contiguous()
                    if not all(extreme.isfinite() for extreme in stored.aminmax()):
                        raise OverflowError(f"the backbone's output is not finite in {self.dtype}")
                    file.write(stored.numpy().data)
                    checksums += b"".join(map(_checksum, stored.flatten(0, 1).numpy()))
                file.write(checksums)

    def read(self, images: np.ndarray, views: np.ndarray, into: np.ndarray | None = None) -> torch.Tensor:
        """The tokens of one view of each image. Plain reads, since mapped pages would count as our memory."""
        rows = np.empty((len(images), *self.shape[2:]), dtype=self.dtype) if into is None else into
        try:
            with self.path.open("rb", buffering=0) as file:
                places = (images * self.shape[1] + views).tolist()
                if all(self._read_view(file, place, row) for place, row in zip(places, rows, strict=True)):
                    return torch.from_numpy(rows)
        except FileNotFoundError:
            raise DamagedCacheError(f"the cache {self.path} was removed while it was in use") from None
        with suppress(OSError):
            self.path.unlink()
        raise DamagedCacheError(f"the cache {self.path} is damaged")

    def _read_view(self, file: FileIO, place: int, row: np.ndarray) -> bool:
        """Whether it is as it was written."""
        file.seek(place * row.nbytes)
        if file.readinto(row.data) != row.nbytes:
            return False
        if not self._checked[place]:
            file.seek(self._token_bytes + place * _CHECKSUM_BYTES)
            self._checked[place] = file.read(_CHECKSUM_BYTES) == _checksum(row)
        return bool(self._checked[place])


def _checksum(row: np.ndarray) -> bytes:
    return zlib.crc32(row.data).to_bytes(_CHECKSUM_BYTES)
