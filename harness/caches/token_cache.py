"""The trunk's output for one view of many images, on disk. It grows row by row, and is never all in memory.

The data file has each row's values, followed by a tag that names its image. Beside it, an index has a line of JSON
for each group of rows: who made them, and each one's tag, place and CRC-32. A row exists once its line is whole,
so a process may be killed at any moment. Once the last rows have been forgotten, a line gives the `end` of the places
that they had, since another process may still be reading them.
"""

import hashlib
import json
import logging
import math
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import FileIO
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import BaseFileLock, FileLock

from harness.runtime.faults import DamagedCacheError
from harness.utils.files import cache_folder, remove_partials, replacing
from harness.utils.text import count

log = logging.getLogger(__name__)
_TAG_BYTES = 32


def tokens_folder() -> Path:
    return cache_folder() / "tokens"


def tag_of(identity: str) -> str:
    return hashlib.sha256(identity.encode()).hexdigest()[:_TAG_BYTES]


class Maker(NamedTuple):
    """The arithmetic that computed a row, and where the images lay, which lets a plan count rows without them."""

    arithmetic: str
    root: str


class Row(NamedTuple):
    place: int
    checksum: int
    maker: Maker


def index_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.index")


def read_index(path: Path) -> dict[str, Row]:
    """Each tag's row in the data file `path`. A line that was cut off or damaged counts as never written."""
    rows: dict[str, Row] = {}
    with suppress(FileNotFoundError, NotADirectoryError):
        for line in index_path(path).read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                group = json.loads(line)
                maker = Maker(*group["maker"])
                rows |= {tag: Row(int(place), int(crc), maker) for tag, (place, crc) in group["rows"].items()}
    return rows


def _end_of_places(path: Path) -> int:
    """The place after every one that was ever listed."""
    ends = [row.place + 1 for row in read_index(path).values()]
    with suppress(OSError, ValueError, KeyError, TypeError), index_path(path).open("rb") as index:
        ends.append(int(json.loads(index.readline())["end"]))
    return max(ends, default=0)


def _index_lines(rows: dict[str, Row]) -> str:
    groups = groupby(rows.items(), key=lambda item: item[1].maker)
    entries = ({"maker": maker, "rows": {tag: row[:2] for tag, row in group}} for maker, group in groups)
    return "".join(f"{json.dumps(entry)}\n" for entry in entries)


@dataclass(eq=False)
class TokenCache:
    """`rows` is what the files held at the last `refresh`."""

    name: str
    row_shape: tuple[int, ...]
    dtype: str
    rows: dict[str, Row] = field(default_factory=dict, init=False)
    # Each row's values are checked once while the file keeps this stamp, so that later epochs pay nothing.
    _checked: set[Row] = field(default_factory=set, init=False)
    _stamp: tuple[int, ...] = field(default=(), init=False)

    @property
    def path(self) -> Path:
        return tokens_folder() / f"{self.name}.{self.dtype}"

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * np.dtype(self.dtype).itemsize + _TAG_BYTES

    def lock(self) -> BaseFileLock:
        """Whoever writes holds it. Readers need none."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{self.path}.lock")

    def refresh(self) -> None:
        listed = read_index(self.path)  # first, since a writer lists rows only after it has written them
        whole = self._whole_rows()
        self.rows = {tag: row for tag, row in listed.items() if 0 <= row.place < whole}

    def _whole_rows(self) -> int:
        return self.path.stat().st_size // self.row_bytes if self.path.is_file() else 0

    def missing(self, tags: Iterable[str]) -> list[str]:
        return [tag for tag in dict.fromkeys(tags) if tag not in self.rows]

    @contextmanager
    def appending(self, maker: Maker) -> Iterator[Callable[[Sequence[str], np.ndarray], None]]:
        """Yield a function that adds rows. The caller holds the lock, and has called `refresh` under it."""
        if self.path.exists() and (lost := len(read_index(self.path)) - len(self.rows)):
            log.warning("The cache %s is damaged: %s will be computed again.", self.path, count(lost, "row"))
        place = self._rewrite_index()
        with self.path.open("ab") as data, index_path(self.path).open("a", encoding="utf-8") as index:
            data.truncate(place * self.row_bytes)

            def append(tags: Sequence[str], values: np.ndarray) -> None:
                nonlocal place
                added = {}
                for tag, row in zip(tags, np.ascontiguousarray(values, self.dtype), strict=True):
                    data.writelines([row.data, tag.encode()])
                    added[tag], place = Row(place, zlib.crc32(row.data), maker), place + 1
                data.flush()
                index.write(_index_lines(added))
                index.flush()
                self.rows |= added

            yield append

    def read(self, tags: Sequence[str], into: Sequence[np.ndarray]) -> None:
        """These are plain reads, since mapped pages would count as our memory."""
        try:
            with self.path.open("rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                if (stamp := (status.st_ino, status.st_size, status.st_mtime_ns)) != self._stamp:
                    self._checked, self._stamp = set(), stamp
                if all(self._read_row(file, tag, values) for tag, values in zip(tags, into, strict=True)):
                    return
        except FileNotFoundError:
            raise DamagedCacheError(f"the cache {self.path} was removed while it was in use") from None
        with suppress(OSError), self.lock():
            self._forget_damaged_rows()
        raise DamagedCacheError(f"the cache {self.path} is damaged")

    def _read_row(self, file: FileIO, tag: str, values: np.ndarray) -> bool:
        """Say whether it is as it was written. The tag shows up a file that was made anew in another order."""
        row = self.rows[tag]
        file.seek(row.place * self.row_bytes)
        if file.readinto(values.data) != values.nbytes or file.read(_TAG_BYTES) != tag.encode():
            return False
        if row not in self._checked and zlib.crc32(values.data) == row.checksum:
            self._checked.add(row)
        return row in self._checked

    def forget_rows_of(self, arithmetic: str) -> None:
        with self.lock():
            self.refresh()
            self.rows = {tag: row for tag, row in self.rows.items() if row.maker.arithmetic != arithmetic}
            self._rewrite_index()

    def _forget_damaged_rows(self) -> None:
        self.refresh()
        self._checked.clear()
        values = np.empty(self.row_shape, self.dtype)
        with self.path.open("rb", buffering=0) as file:
            self.rows = {tag: row for tag, row in self.rows.items() if self._read_row(file, tag, values)}
        self._rewrite_index()

    def _rewrite_index(self) -> int:
        """Returns the first free place."""
        index, end = index_path(self.path), min(_end_of_places(self.path), self._whole_rows())
        has_gap = all(row.place + 1 < end for row in self.rows.values()) and end > 0
        remove_partials(index.parent, index.name)
        with replacing(index) as partial:
            partial.write_text(f"{json.dumps({'end': end})}\n" * has_gap + _index_lines(self.rows), encoding="utf-8")
        return end
