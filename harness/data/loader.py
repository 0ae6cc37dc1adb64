"""Loading views, here or in loader processes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from harness.data.images import Images
from harness.data.views import Order, cut_views
from harness.stopping import leave_signals_to_parent


@dataclass(eq=False)
class _Cutter(Dataset[torch.Tensor]):
    images: Images
    size: int
    augmentation: str

    def __getitem__(self, order: Order) -> torch.Tensor:
        crops = [None] * len(order.indices) if order.crops is None else order.crops
        views = [
            cut_views(self.images.open(index), self.size, own, self.augmentation)
            for index, own in zip(order.indices, crops, strict=True)
        ]
        return torch.from_numpy(np.array(list(zip(*views, strict=True))))


class ViewLoader:
    """Every random choice is in the orders, so the number of processes changes no pixel."""

    def __init__(self, images: Images, size: int, augmentation: str, processes: int, pin_memory: bool) -> None:
        self._orders: list[Order] = []
        self._loader = DataLoader(
            _Cutter(images, size, augmentation),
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
