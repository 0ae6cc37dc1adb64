"""Checking, ordering and splitting the rows of a feature matrix."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

BLOCK_VALUES = 2**23


def checked_features(x: Tensor) -> Tensor:
    """`x` without gradients and in at least single precision, if it is a finite N × d matrix."""
    if x.ndim != 2 or x.numel() == 0:
        raise ValueError(f"Expected features of shape N × d with N, d ≥ 1, got {tuple(x.shape)}.")
    if not x.isfinite().all():
        raise ValueError("The features contain NaN or infinity.")
    return x.detach().to(torch.promote_types(x.dtype, torch.float32))


def checked_labels(labels: Tensor, x: Tensor) -> Tensor:
    """`labels` on the device of `x`, if there is one for each row."""
    if labels.shape != (len(x),):
        raise ValueError(f"Expected one label for each of {len(x)} rows, got shape {tuple(labels.shape)}.")
    return labels.to(x.device)


def check_cluster_count(k: int, rows: int) -> None:
    if not 1 <= k <= rows:
        raise ValueError(f"Cannot make {k} clusters from {rows} points: k must be from 1 to {rows}.")


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Consecutive slices of `rows`, short enough that a result of `width` values a row stays small."""
    step = max(1, BLOCK_VALUES // width)
    return (slice(start, start + step) for start in range(0, rows, step))


def order_by_value(x: Tensor) -> Tensor:
    """An order of the rows that depends on their values alone. Copies are adjacent and keep their order."""
    values = x.cpu().numpy()
    # Comparing big-endian bytes is one fast sort, in which the leading digits of the first column decide.
    packed = np.ascontiguousarray(values, dtype=values.dtype.newbyteorder(">"))
    keys = packed.view(f"V{packed[0].nbytes}").ravel()
    return torch.from_numpy(keys.argsort(kind="stable")).to(x.device)


def labelled_first(labels: Tensor) -> Tensor:
    """The order of the published data sets: the labelled rows, then the others, each as given."""
    return (labels < 0).long().argsort(stable=True)
