"""Cutting views out of images, here or in loader processes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from harness.data.images import Images
from harness.stopping import leave_signals_to_parent

CROP_SHARE = 0.875  # 224 of 256


@dataclass(frozen=True)
class Order:
    """Images to cut, with their `crops`: images × views × (top, left, flip), each from 0 to 1. None is the centre."""

    indices: np.ndarray
    crops: np.ndarray | None


def random_crops(random: np.random.Generator, images: int, views: int, flip: bool) -> np.ndarray:
    crops = random.random((images, views, 3))
    crops[..., 2] *= flip
    return crops


def cut_views(image: Image.Image, size: int, crops: np.ndarray | None) -> list[np.ndarray]:
    """Resize once, then crop for each view. The rounding is torchvision's, which the published code uses."""
    short, shortest = int(size / CROP_SHARE), min(image.size)
    width, height = (int(short * side / shortest) for side in image.size)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC))
    if crops is None:
        places = [(round((height - size) / 2), round((width - size) / 2), 1)]
    else:
        places = [
            (int(top * (height - size + 1)), int(left * (width - size + 1)), -1 if flip >= 0.5 else 1)
            for top, left, flip in crops
        ]
    return [pixels[top : top + size, left : left + size][:, ::direction] for top, left, direction in places]


@dataclass(eq=False)
class _Cutter(Dataset[torch.Tensor]):
    images: Images
    size: int

    def __getitem__(self, order: Order) -> torch.Tensor:
        views = [
            cut_views(self.images.open(index), self.size, None if order.crops is None else order.crops[place])
            for place, index in enumerate(order.indices)
        ]
        return torch.from_numpy(np.array(list(zip(*views, strict=True))))


class ViewLoader:
    """Every random choice is in the orders, so the number of processes changes no pixel."""

    def __init__(self, images: Images, size: int, processes: int, pin_memory: bool = False) -> None:
        self._orders: list[Order] = []
        self._loader = DataLoader(
            _Cutter(images, size),
            batch_size=None,
            sampler=self._orders,
            num_workers=processes,
            persistent_workers=processes > 0,
            pin_memory=pin_memory,
            worker_init_fn=leave_signals_to_parent,
            generator=torch.Generator(),
        )

    def load(self, orders: list[Order]) -> Iterator[torch.Tensor]:
        """For each order, uint8 of views × images × height × width × 3."""
        self._orders[:] = orders
        return iter(self._loader)
