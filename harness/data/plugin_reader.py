"""A user's data set: a class whose `read(root)` yields pairs of an image and its class."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from harness.data.decoding import in_rgb
from harness.data.images import ImageArray, ImageFiles
from harness.data.levels import Levels, levels_for, span_of
from harness.data.pool import Pool, in_class_order
from harness.errors import InputError, Problem
from harness.recipe.plugins.plugin import Plugin, describe_failure
from harness.runtime.exits import exits_as_errors


@dataclass(frozen=True)
class PluginReader:
    plugin: Plugin
    arguments: dict[str, Any]
    as_first_released: bool = False

    def read(self, root: Path) -> Pool:
        pool = self._pool("read", root)
        if pool is None or len(pool.class_names) < 2:
            raise self._refusal("read", f"gave {len(pool.class_names) if pool else 0} classes, and two are needed")
        return pool

    def read_test(self, root: Path) -> Pool | None:
        return self._pool("read_test", root) if hasattr(self.plugin.definition, "read_test") else None

    def _refusal(self, function: str, message: str, fix: str = "") -> InputError:
        return InputError(Problem(f"{self.plugin.portable_name}.{function} {message}", fix, "dataset"))

    def _pool(self, function: str, root: Path) -> Pool | None:
        try:
            with exits_as_errors():
                found: Iterable[Any] = getattr(self.plugin.build(self.arguments), function)(root)
                pairs = [] if found is None else list(found)
        except Exception as error:
            raise self._refusal(function, f"failed: {describe_failure(error, self.plugin.module)}") from None
        if not pairs:
            return None
        if strays := [
            one for one in pairs if not (isinstance(one, tuple | list) and len(one) == 2 and _is_class(one[1]))
        ]:
            raise self._refusal(function, f"gave {strays[0]!r:.80}", "Yield an image and its class's name or number.")
        images, classes = [image for image, _ in pairs], [str(name) for _, name in pairs]
        names = in_class_order(classes)
        number = {name: index for index, name in enumerate(names)}
        labels = np.array([number[name] for name in classes])
        if all(isinstance(image, str | os.PathLike) for image in images):
            # A folder is listed in another order on another machine, and the split must not follow that.
            paths = [Path(image).as_posix() for image in images]
            order = np.array(sorted(range(len(paths)), key=lambda index: (labels[index], paths[index])))
            return Pool(ImageFiles(root, paths, upright=True), labels, names).subset(order)
        levels = levels_for(span_of(image) for image in images if isinstance(image, Image.Image))
        if levels and function == "read_test":
            levels = {**levels, **self.read(root).images.levels()}
        pixels = [self._pixels(function, image, levels) for image in images]
        return Pool(ImageArray(pixels, used_levels=levels), labels, names)

    def _pixels(self, function: str, image: Any, levels: Levels) -> np.ndarray:
        if isinstance(image, Image.Image) and self.as_first_released:
            return np.asarray(image.convert("RGB"))
        if isinstance(image, Image.Image):
            return np.asarray(in_rgb(image, upright=False, on_grey=True, levels=levels))
        is_pixels = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.ndim > 1 and image.size
        if not (is_pixels and image.shape[2:] in ((), (3,), (4,))):
            found = f"a {image.dtype} array of shape {tuple(image.shape)}" if hasattr(image, "dtype") else repr(image)
            fix = "Give only paths, or only PIL images and uint8 arrays of height × width (× 3)."
            raise self._refusal(function, f"gave {found:.80} as an image", fix)
        if image.shape[2:] == (4,) and image[..., 3].min() < 255 and not self.as_first_released:
            return self._pixels(function, Image.fromarray(image), levels)
        return image


def _is_class(value: Any) -> bool:
    """None, NaN and an empty cell are missing labels, not classes."""
    return isinstance(value, str | int | np.integer) and value != ""
