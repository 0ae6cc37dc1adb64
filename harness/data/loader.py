"""Loading views, here or in loader processes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from harness.data.cropping import is_sliver, resized
from harness.data.images import ImageArray, Images
from harness.data.views import Order, cut_views
from harness.runtime.stopping import leave_signals_to_parent

# Whatever Python's default is, loaders are forked where that is safe: they then share the images in memory, and
# their parent's way with signals.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
# Before this, torch never closes the files of loaders that persist and pin memory.
_CLOSES_PERSISTENT_LOADERS = torch.__version__ >= "2.14"
_NO_PIXELS, _RESIZED_AT_ONCE = np.empty((0, 0, 3), np.uint8), 32
# An order, with its images if the loader has none of its own.
_Task = tuple[Order, list[Image.Image] | None]


@dataclass(eq=False)
class _Cutter(Dataset[Any]):
    images: Images
    size: int

    def __getitem__(self, task: _Task) -> Any:
        order, sent = task
        images = sent or map(self.images.open, order.indices)
        if order.is_whole:
            wholes = [_NO_PIXELS if is_sliver(*image.size) else resized(image, self.size) for image in images]
            return np.concatenate([one.reshape(-1, 3) for one in wholes]), np.array([one.shape[:2] for one in wholes])
        crops = [None] * len(order.indices) if order.crops is None else order.crops
        views = [
            cut_views(image, self.size, own, order.augmentations) for image, own in zip(images, crops, strict=True)
        ]
        return torch.from_numpy(np.array(list(zip(*views, strict=True))))


@dataclass(eq=False)
class _Tasks:
    """Images in memory are `sent` to spawned loaders as they are needed, since each would otherwise copy them all."""

    sent: Images | None
    orders: list[Order] = field(default_factory=list)

    def __iter__(self) -> Iterator[_Task]:
        for order in self.orders:
            yield order, [*map(self.sent.open, order.indices)] if self.sent else None


class ViewLoader:
    """Every random choice is in the orders, so the number of processes changes no pixel."""

    def __init__(self, images: Images, size: int, processes: int, pin_memory: bool, persists: bool = True) -> None:
        self.count, self.size = len(images), size
        self._spawns = processes > 0 and _START_METHOD == "spawn"
        self._tasks = _Tasks(images if self._spawns and isinstance(images, ImageArray) else None)
        self._loader = DataLoader(
            _Cutter(ImageArray([]) if self._tasks.sent else images, size),
            batch_size=None,
            sampler=self._tasks,
            num_workers=processes,
            multiprocessing_context=_START_METHOD if processes else None,
            persistent_workers=persists and processes > 0 and (_CLOSES_PERSISTENT_LOADERS or not pin_memory),
            pin_memory=pin_memory,
            worker_init_fn=leave_signals_to_parent,
            generator=torch.Generator(),
        )

    def resized(self) -> Iterator[Any]:
        """For a few images at a time, their pixels in a row, and their heights and widths. A sliver has none."""
        parts = np.split(np.arange(self.count), range(_RESIZED_AT_ONCE, self.count, _RESIZED_AT_ONCE))
        return self.load([Order(indices, None, is_whole=True) for indices in parts])

    def load(self, orders: list[Order]) -> Iterator[torch.Tensor]:
        """For each order, uint8 of views × images × height × width × 3."""
        self._tasks.orders = orders
        with _hiding_the_script() if self._spawns else nullcontext():
            return iter(self._loader)


@contextmanager
def _hiding_the_script() -> Iterator[None]:
    """A spawned process first runs its parent's script again, which would train, and wait for its parent's locks."""
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script
