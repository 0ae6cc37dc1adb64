"""Collections of images, on disk or in memory, that open as RGB."""

import hashlib
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from harness import progress
from harness.errors import InputError, Problem
from harness.faults import ChangedImageError
from harness.files import cache_folder, digest, read_json, write_json

_MAX_NAMED = 20


class Images(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def open(self, index: int) -> Image.Image:
        """The decoded image, in RGB."""

    @abstractmethod
    def name(self, index: int) -> str:
        """How a person finds the image: its path, or its row."""

    @abstractmethod
    def subset(self, indices: np.ndarray) -> "Images": ...

    @abstractmethod
    def digests(self) -> list[str]:
        """A hash of each image's content. Raises InputError naming those that cannot be read."""

    @abstractmethod
    def identities(self) -> list[str]:
        """Equal only for images that open to the same pixels, in any collection. Caches file their rows by these."""


@dataclass(frozen=True, eq=False)
class ImageArray(Images):
    """Each of `pixels` is uint8, height × width, with or without a last axis of channels. `rows` picks from them."""

    pixels: np.ndarray | list[np.ndarray]
    rows: np.ndarray | None = None

    def _row(self, index: int) -> int:
        return index if self.rows is None else int(self.rows[index])

    def __len__(self) -> int:
        return len(self.pixels if self.rows is None else self.rows)

    def open(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels[self._row(index)]).convert("RGB")

    def name(self, index: int) -> str:
        return str(self._row(index))

    def subset(self, indices: np.ndarray) -> "ImageArray":
        return replace(self, rows=indices if self.rows is None else self.rows[indices])

    def digests(self) -> list[str]:
        return [_content_digest(self.pixels[self._row(index)].tobytes()) for index in range(len(self))]

    def identities(self) -> list[str]:
        shapes = ("x".join(map(str, self.pixels[self._row(index)].shape)) for index in range(len(self)))
        return [f"{content} {shape}" for content, shape in zip(self.digests(), shapes, strict=True)]


@dataclass(frozen=True, eq=False)
class ImageFiles(Images):
    """`paths` are relative to `root`, or absolute. The benchmarks ignore EXIF rotation; `upright` applies it.

    `on_grey` shows transparent parts as grey, where otherwise they have whatever colour lies under them.
    """

    root: Path
    paths: Sequence[str]
    upright: bool = False
    on_grey: bool = False
    # Each file's hash when it was checked, shared with every subset. Results are filed under these.
    _checked: dict[str, str] = field(default_factory=dict, repr=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.paths)

    def open(self, index: int) -> Image.Image:
        path = self.paths[index]
        content = (self.root / path).read_bytes()
        if path in self._checked and _content_digest(content) != self._checked[path]:
            raise ChangedImageError(
                f"{self.root / path} has changed since this command checked it. "
                "Let whatever writes the images finish, and run the command again."
            )
        return decoded(content, self.upright, self.on_grey)

    def name(self, index: int) -> str:
        return self.paths[index]

    def subset(self, indices: np.ndarray) -> "ImageFiles":
        return replace(self, paths=[self.paths[index] for index in indices])

    @property
    def memo_path(self) -> Path:
        return memo_folder() / f"{digest(str(self.root))[:24]}.json"

    def digests(self) -> list[str]:
        if unchecked := [path for path in self.paths if path not in self._checked]:
            self._checked.update(self._check_all(unchecked))
        return [self._checked[path] + " on grey" * self.on_grey for path in self.paths]

    def identities(self) -> list[str]:
        return [content + " upright" * self.upright for content in self.digests()]

    def _check_all(self, paths: list[str]) -> dict[str, str]:
        """Decodes each file once; later commands trust a file whose size and times have not changed."""
        memo: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            memo = read_json(self.memo_path)
        before = dict(memo)
        problems = []
        with (
            ThreadPoolExecutor(os.cpu_count()) as pool,
            progress.task("Checking images", len(paths)) as advance,
        ):
            for problem in pool.map(lambda path: self._check(path, memo), paths):
                problems += [problem] if problem else []
                advance(1)
        if memo != before:
            with suppress(OSError):
                write_json(self.memo_path, memo)
        if problems:
            rest = len(problems) - _MAX_NAMED
            last = Problem(f"and {rest} more" if rest > 0 else "nothing was done", "Repair or remove those files.")
            raise InputError(*problems[:_MAX_NAMED], last)
        return {path: memo[path][1] for path in paths}

    def _check(self, path: str, memo: dict[str, list[str]]) -> Problem | None:
        file = self.root / path
        try:
            status = file.stat()
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            if memo.get(path, [None])[0] != stamp:
                content = file.read_bytes()
                decoded(content, self.upright)
                memo[path] = [stamp, _content_digest(content)]
        except UnidentifiedImageError:
            return Problem(f"cannot read the image {file}: it is in no format that Pillow knows")
        except Exception as error:  # Pillow's decoders raise many kinds
            return Problem(f"cannot read the image {file}: {getattr(error, 'strerror', None) or error}")
        return None


def decoded(content: bytes, upright: bool, on_grey: bool = False) -> Image.Image:
    return in_rgb(Image.open(io.BytesIO(content)), upright, on_grey)


def in_rgb(image: Image.Image, upright: bool, on_grey: bool) -> Image.Image:
    if upright:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow would clip these at 255, leaving them nearly white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if on_grey and image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")


def memo_folder() -> Path:
    return cache_folder() / "checked"


def _content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
