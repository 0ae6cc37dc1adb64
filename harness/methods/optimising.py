"""The optimisers and schedules that methods share."""

import math
from collections.abc import Iterable

import torch
from torch import nn

from harness.recipe.schema import TrainSettings


def sgd(parameters: Iterable[nn.Parameter], train: TrainSettings, decay_vectors: bool = True) -> torch.optim.SGD:
    """`decay_vectors` says whether biases and norms get weight decay too."""
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    groups = [
        {
            "params": [one for one in trained if decay_vectors or one.ndim > 1],
            "weight_decay": train.weight_decay,
        },
        {"params": [one for one in trained if not decay_vectors and one.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.SGD([group for group in groups if group["params"]], train.lr, train.momentum, fused=True)
    # The fused step leaves its momentum uninitialised if float16 overflow makes it skip the first step.
    for parameter in trained if train.momentum else ():
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def adamw(parameters: Iterable[nn.Parameter], train: TrainSettings) -> torch.optim.AdamW:
    trained = [parameter for parameter in parameters if parameter.requires_grad]
    return torch.optim.AdamW(trained, train.lr, weight_decay=train.weight_decay, fused=True)


def cosine_rate(train: TrainSettings, epoch: int, warmup: int = 0) -> float:
    """A warm-up rises from the floor, and reaches the peak in its last epoch. So one epoch of it is none."""
    floor, warmup = train.lr_floor_ratio, warmup if warmup > 1 else 0
    if epoch < warmup:
        return train.lr * (floor + (1 - floor) * epoch / (warmup - 1))
    return train.lr * (floor + (1 - floor) * (1 + math.cos(math.pi * (epoch - warmup) / (train.epochs - warmup))) / 2)


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate
