"""The optimiser and schedule that the GCD methods share."""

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


def cosine_rate(train: TrainSettings, epoch: int) -> float:
    floor = train.lr_floor_ratio
    return train.lr * (floor + (1 - floor) * (1 + math.cos(math.pi * epoch / train.epochs)) / 2)


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate
