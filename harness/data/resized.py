"""Images that are decoded and resized once, and then cropped on the device that trains."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from harness.data.cropping import short_side
from harness.data.loader import ViewLoader
from harness.data.views import Order
from harness.runtime import stopping


@dataclass(frozen=True, eq=False)
class ResizedImages:
    """`pixels` has each image's rows in turn, as uint8 of pixels × 3. `shapes` has each one's height and width."""

    pixels: Tensor
    shapes: np.ndarray
    size: int

    @classmethod
    def of(cls, loader: ViewLoader, room: float, device: torch.device) -> "ResizedImages | None":
        """None if they would take more than `room` bytes, or if one is a sliver, which is never resized whole."""
        if 3 * loader.count * short_side(loader.size) ** 2 > room:
            return None
        # Only the part that is written takes memory.
        pixels, used, shapes = torch.empty(int(room) // 3, 3, dtype=torch.uint8), 0, []
        for part, sides in loader.resized():
            own_shapes = sides.numpy().copy()  # or its shared memory would keep a file open
            if not own_shapes.all() or used + len(part) > len(pixels):
                return None
            pixels[used : used + len(part)] = part
            used += len(part)
            shapes.append(own_shapes)
            stopping.check()
        return cls(pixels[:used].to(device), np.concatenate(shapes), loader.size)

    def load(self, orders: list[Order]) -> Iterator[Tensor]:
        """The pixels that `ViewLoader.load` gives, for orders of plain crops."""
        if not orders:
            return
        walks = torch.from_numpy(np.concatenate([self._walks(order) for order in orders], axis=2))
        device, is_cuda = self.pixels.device, self.pixels.is_cuda
        walks = (walks.pin_memory() if is_cuda else walks).to(device, non_blocking=is_cuda)
        steps = torch.arange(self.size, device=device)
        for own in walks.split([len(order.indices) for order in orders], dim=2):
            first, down, across = own[..., None, None]
            places = first + down * steps[:, None] + across * steps
            yield self.pixels.index_select(0, places.flatten()).unflatten(0, places.shape)

    def _walks(self, order: Order) -> np.ndarray:
        """3 × views × images: a view's first pixel, and the steps to the one below it and to the one beside it."""
        assert order.crops is not None
        areas, (heights, widths) = self.shapes.prod(1), self.shapes[order.indices].T
        top, left, mirror, *more = order.crops.T
        may_upend = np.array([kind != "crop" for kind in order.augmentations])[:, None]
        is_mirrored, is_upended = mirror >= 0.5, may_upend & (more[0] >= 0.5 if more else np.zeros(top.shape, bool))
        row = (top * (heights - self.size + 1)).astype(np.int64) + (self.size - 1) * is_upended
        column = (left * (widths - self.size + 1)).astype(np.int64) + (self.size - 1) * is_mirrored
        first = (areas.cumsum() - areas)[order.indices] + row * widths + column
        return np.stack([first, np.where(is_upended, -widths, widths), np.where(is_mirrored, -1, 1)])
