"""Cutting views out of images."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from harness.data.cropping import squares
from harness.data.strong_views import strong_view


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
    """Resize once, then crop for each view."""
    if crops is not None and augmentation == "strong":
        return [_flipped(strong_view(image, size, draw), *flips) for draw, _, *flips in crops]
    if crops is None:
        return squares(image, size)
    return [
        _flipped(view, *flips) for view, flips in zip(squares(image, size, crops[:, :2]), crops[:, 2:], strict=True)
    ]


def centre_crops(images: Iterable[Image.Image], size: int) -> torch.Tensor:
    """The evaluation transform, as uint8 of images × height × width × 3."""
    return torch.from_numpy(np.array([cut_views(image, size, None)[0] for image in images]))


def _flipped(pixels: np.ndarray, mirror: float, upend: float = 0.0) -> np.ndarray:
    return pixels[:: -1 if upend >= 0.5 else 1, :: -1 if mirror >= 0.5 else 1]
