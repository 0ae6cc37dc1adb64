"""Cutting views out of images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from harness.data.cropping import squares
from harness.data.strong_views import STRONG, strong_view


@dataclass(frozen=True)
class Order:
    """Images to cut, with their `crops` and each view's augmentation. None is the centre."""

    indices: np.ndarray
    crops: np.ndarray | None
    augmentations: Sequence[str] = ()
    # Whether they are only to be resized.
    is_whole: bool = False


def random_crops(random: np.random.Generator, images: int, augmentations: Sequence[str], flip: bool) -> np.ndarray:
    """Images × views × (top, left, mirror), each from 0 to 1. The other augmentations add an upside-down flip."""
    crops = random.random((images, len(augmentations), 3 if set(augmentations) == {"crop"} else 4))
    crops[..., 2:] *= flip
    return crops


def cut_views(
    image: Image.Image, size: int, crops: np.ndarray | None, augmentations: Sequence[str] = ()
) -> list[np.ndarray]:
    """The plain crops, which are all of them unless `augmentations` says otherwise, share one resizing."""
    if crops is None:
        return squares(image, size)
    kinds = augmentations or ["crop"] * len(crops)
    plain = [kind not in STRONG for kind in kinds]
    plain_crops = iter(squares(image, size, crops[plain, :2]) if any(plain) else ())
    return [
        _flipped(
            strong_view(image, size, draw, kind) if kind in STRONG else next(plain_crops),
            *flips[: 1 if kind in ("crop", "crop_turn") else 2],
        )
        for kind, (draw, _, *flips) in zip(kinds, crops, strict=True)
    ]


def centre_crops(images: Iterable[Image.Image], size: int) -> torch.Tensor:
    """The evaluation transform, as uint8 of images × height × width × 3."""
    return torch.from_numpy(np.array([cut_views(image, size, None)[0] for image in images]))


def _flipped(pixels: np.ndarray, mirror: float, upend: float = 0.0) -> np.ndarray:
    return pixels[:: -1 if upend >= 0.5 else 1, :: -1 if mirror >= 0.5 else 1]
