"""RAPL's regions: each cell of the last spatial map has a group of channels, which should fire there."""

import torch
from torch import Tensor


def region_of_channels(channels: int, regions: int, device: torch.device | None = None) -> Tensor:
    """Consecutive groups. Where they cannot be equal, the last ones have one channel more."""
    size, larger = divmod(channels, regions)
    channel, in_smaller = torch.arange(channels, device=device), (regions - larger) * size
    return torch.where(channel < in_smaller, channel // size, regions - larger + (channel - in_smaller) // (size + 1))


def region_alignment(maps: Tensor) -> Tensor:
    """For images × channels × rows × columns: the cross-entropy of each channel's cells with its own region."""
    cells = maps.flatten(2)
    regions = region_of_channels(cells.shape[1], cells.shape[2], maps.device)
    return (cells.logsumexp(2) - cells.gather(2, regions.expand(len(cells), -1)[..., None])[..., 0]).mean()
