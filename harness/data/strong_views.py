"""Views that are more than a plain crop: RAPL's strong ones, and MaskCOV's rotated ones."""

from functools import cache

import numpy as np
import torch
from PIL import Image, ImageFilter
from torchvision import transforms

from harness.data.cropping import is_sliver, resized, squares

# The least and the largest share of the image that each augmentation's crop covers.
AREAS = {"strong": (0.67, 1.0), "small_crop": (0.05, 0.4)}
STRONG = frozenset([*AREAS, "crop_turn"])
_MOST_DEGREES = 15


def strong_view(image: Image.Image, size: int, draw: float, augmentation: str = "strong") -> np.ndarray:
    """Before any flip. Every random choice follows from `draw`, a number from 0 to 1."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(draw * 2**32))
        if augmentation == "crop_turn":
            return _turned(image, size)
        return np.asarray(_transform(size, augmentation)(image))


def _turned(image: Image.Image, size: int) -> np.ndarray:
    whole = Image.fromarray(squares(image, size)[0] if is_sliver(*image.size) else resized(image, size))
    return np.asarray(transforms.RandomCrop(size)(transforms.RandomRotation(_MOST_DEGREES)(whole)))


@cache
def _transform(size: int, augmentation: str) -> transforms.Compose:
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(size, scale=AREAS[augmentation]),
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.5),
            transforms.RandomGrayscale(p=0.2),
            transforms.RandomApply([_blurred], p=0.2),
        ]
    )


def _blurred(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(torch.empty(()).uniform_(0.1, 2.0).item()))
