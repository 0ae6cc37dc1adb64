"""Collections of images, on disk or in memory, that open as RGB."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from harness.data.checked_files import Checked, check_files, content_digest, memo_folder, refusal
from harness.data.cropping import is_sliver
from harness.data.decoding import Traits, in_rgb, opened, traits_of
from harness.data.levels import PLAIN_LEVELS, Levels, black_and_white, levels_for, number_type
from harness.runtime.faults import ChangedImageError
from harness.utils.files import digest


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

    def traits(self) -> list[Traits]:
        return [traits_of(self.open(index)) for index in range(len(self))]

    def levels(self) -> Levels:
        """How its deep images are brought to 8 bits, if it has any."""
        return {}


@dataclass(frozen=True, eq=False)
class ImageArray(Images):
    """Each of `pixels` is uint8, height × width, with or without a last axis of channels. `rows` picks from them."""

    pixels: np.ndarray | list[np.ndarray]
    rows: np.ndarray | None = None
    # The levels by which deep images were made into these pixels.
    used_levels: Levels = field(default_factory=dict, kw_only=True)
    as_first_released: bool = field(default=False, kw_only=True)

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
        arrays = (self.pixels[self._row(index)] for index in range(len(self)))
        sliver = "" if self.as_first_released else " sliver"
        return [content_digest(pixels.tobytes()) + sliver * is_sliver(*pixels.shape[:2]) for pixels in arrays]

    def levels(self) -> Levels:
        return self.used_levels

    def identities(self) -> list[str]:
        shapes = ("x".join(map(str, self.pixels[self._row(index)].shape)) for index in range(len(self)))
        return [f"{content} {shape}" for content, shape in zip(self.digests(), shapes, strict=True)]


@dataclass(frozen=True, eq=False)
class ImageFiles(Images):
    """`paths` are relative to `root`, or absolute.

    The benchmarks ignore EXIF rotation and transparency, as the published code does. `upright` turns the images and
    shows their transparent parts as grey. `on_grey` does only the latter, and is named in every digest.
    Deep images get the `given_levels`, or else those of `scaled_like`, or else those of this whole collection.
    With `as_first_released`, only `on_grey` shows anything as grey, and a digest names nothing else.
    """

    root: Path
    paths: Sequence[str]
    upright: bool = False
    on_grey: bool = False
    given_levels: Levels | None = field(default=None, kw_only=True)
    scaled_like: "ImageFiles | None" = field(default=None, repr=False, kw_only=True)
    as_first_released: bool = field(default=False, kw_only=True)
    # Each file as it was when it was checked, shared with every subset. Results are filed under these.
    _checked: dict[str, Checked] = field(default_factory=dict, repr=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.paths)

    def open(self, index: int) -> Image.Image:
        path = self.paths[index]
        content = self._read(path)
        if path in self._checked and content_digest(content) != self._checked[path].content:
            raise ChangedImageError(
                f"{self.root / path} has changed since this command checked it. "
                "Let whatever writes the images finish, and run the command again."
            )
        return self.shown(opened(content))

    def shown(self, image: Image.Image) -> Image.Image:
        """Any image in RGB, as it would be if it were one of these."""
        levels = self._levels if number_type(image) else None
        if self.as_first_released:
            return in_rgb(ImageOps.exif_transpose(image) if self.upright else image, False, self.on_grey, levels)
        return in_rgb(image, self.upright, self.on_grey, levels)

    def name(self, index: int) -> str:
        return self.paths[index]

    def subset(self, indices: np.ndarray) -> "ImageFiles":
        whole = self if self.scaled_like is None else self.scaled_like
        return replace(self, paths=[self.paths[index] for index in indices], scaled_like=whole)

    @property
    def memo_path(self) -> Path:
        return memo_folder() / f"{digest(str(self.root))[:24]}.json"

    def contents(self) -> list[str]:
        """A hash of each file, however it is shown."""
        return [checked.content for checked in self._all_checked()]

    def digests(self) -> list[str]:
        return [checked.content + self._treatment(checked.traits) for checked in self._all_checked()]

    def identities(self) -> list[str]:
        return [content + " upright" * self.upright for content in self.digests()]

    def traits(self) -> list[Traits]:
        return [checked.traits for checked in self._all_checked()]

    def levels(self) -> Levels:
        return self._levels if any(traits.span for traits in self.traits()) else {}

    @cached_property
    def _levels(self) -> Levels:
        """This looks at the images that a subset leaves out too, so it is asked only once a deep image turns up."""
        if self.as_first_released:
            return PLAIN_LEVELS
        if self.given_levels is not None:
            return self.given_levels
        if self.scaled_like is not None:
            return self.scaled_like._levels
        self._check()
        return levels_for(self._checked[path].traits.span for path in self.paths if path in self._checked)

    def _treatment(self, traits: Traits) -> str:
        """The words for whatever, besides the file, decides the pixels. An ordinary image has none."""
        if self.as_first_released:
            return " on grey" * self.on_grey
        words = " on grey" * (self.on_grey or (self.upright and traits.is_transparent))
        if traits.span:
            black, white = black_and_white(traits.span, self._levels)
            words += f" from {black} to {white}" * ([black, white] != PLAIN_LEVELS[traits.span.number_type])
        return words + " reduced" * traits.is_reduced + " sliver" * traits.is_sliver

    def _all_checked(self) -> list[Checked]:
        if failed := self._check():
            raise refusal(self.root, failed)
        return [self._checked[path] for path in self.paths]

    def _check(self) -> dict[str, Exception]:
        """Returns what is wrong with the files that cannot be read."""
        if not (unchecked := [path for path in self.paths if path not in self._checked]):
            return {}
        checked, failed = check_files(unchecked, self._stamp, self._read, self.memo_path)
        self._checked.update(checked)
        return failed

    def _read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def _stamp(self, path: str) -> str:
        status = (self.root / path).stat()
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@dataclass(frozen=True, eq=False)
class PackedImages(ImageFiles):
    """Image files that a table holds in its cells. They stay in memory, still compressed."""

    files: Mapping[str, bytes] = field(default_factory=dict, repr=False, kw_only=True)

    def _read(self, path: str) -> bytes:
        return self.files[path]

    def _stamp(self, path: str) -> str:
        return content_digest(self.files[path])
