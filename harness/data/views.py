"""Cutting views out of images."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from harness.data.strong_views import strong_view

CROP_SHARE = 0.875  # 224 of 256


@dataclass(frozen=True)
class Order:
    """Images to cut, with their `crops`. None is the centre."""

    indices: np.ndarray
    crops: np.ndarray | None


def random_crops(
    random: np.random.Generator, images: int, views: int, flip: bool, augmentation: str = "crop"
) -> np.ndarray:
    """Images × views × (top, left, mirror), each from 0 to 1. The other augmentations add an upside-down flip."""
    crops = random.random((images, views, 3 if augmentation == "crop" else 4))
    crops[..., 2:] *= flip
    return crops


def cut_views(image: Image.Image, size: int, crops: np.ndarray | None, augmentation: str = "crop") -> list[np.ndarray]:
    """Resize once, then crop for each view. The rounding is torchvision's, which the published code uses."""
    if crops is not None and augmentation == "strong":
        return [_flipped(strong_view(image, size, draw), *flips) for draw, _, *flips in crops]
    short, shortest = int(size / CROP_SHARE), min(image.size)
    width, height = (int(short * side / shortest) for side in image.size)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
    if crops is None:
        top, left = round((height - size) / 2), round((width - size) / 2)
        return [pixels[top : top + size, left : left + size]]
    places = [(int(top * (height - size + 1)), int(left * (width - size + 1)), flips) for top, left, *flips in crops]
    return [_flipped(pixels[top : top + size, left : left + size], *flips) for top, left, flips in places]


def centre_crops(images: Iterable[Image.Image], size: int) -> torch.Tensor:
    """The evaluation transform, as uint8 of images × height × width × 3."""
    return torch.from_numpy(np.array([cut_views(image, size, None)[0] for image in images]))


def _flipped(pixels: np.ndarray, mirror: float, upend: float = 0.0) -> np.ndarray:
    return pixels[:: -1 if upend >= 0.5 else 1, :: -1 if mirror >= 0.5 else 1]
