"""Resizing an image by its short side, and cutting squares out of it."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

CROP_SHARE = 0.875  # 224 of 256
_LONGEST_RATIO = 100


def is_sliver(width: int, height: int) -> bool:
    """Resized whole, such an image could fill the memory."""
    return max(width, height) > _LONGEST_RATIO * min(width, height)


def short_side(size: int) -> int:
    return int(size / CROP_SHARE)


def _resized_shape(image: Image.Image, size: int) -> tuple[int, int]:
    width, height = (int(short_side(size) * side / min(image.size)) for side in image.size)
    return width, height


def resized(image: Image.Image, size: int) -> np.ndarray:
    """What the squares of this size are cut from."""
    return np.asarray(image.resize(_resized_shape(image, size), Image.Resampling.BICUBIC))


def squares(image: Image.Image, size: int, places: Iterable[tuple[float, float]] | None = None) -> list[np.ndarray]:
    """Each place is (top, left), from 0 to 1; None is the centre. The rounding is torchvision's."""
    width, height = _resized_shape(image, size)
    if places is None:
        corners = [(round((height - size) / 2), round((width - size) / 2))]
    else:
        corners = [(int(top * (height - size + 1)), int(left * (width - size + 1))) for top, left in places]
    if is_sliver(*image.size):
        across, down = image.width / width, image.height / height
        boxes = [(left * across, top * down, (left + size) * across, (top + size) * down) for top, left in corners]
        return [np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, box)) for box in boxes]
    pixels = resized(image, size)
    return [pixels[top : top + size, left : left + size] for top, left in corners]
