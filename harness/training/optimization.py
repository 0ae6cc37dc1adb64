"""Making torch's optimisers from a method's description of them and the recipe's settings."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from harness.methods import Group, Method, Optimizer
from harness.recipe.schema import TrainSettings

MODEL = "model"
_SHARE_OF_PEAK = {
    "cosine": lambda floor, done, total: floor + (1 - floor) * (1 + math.cos(math.pi * done / total)) / 2,
    "linear": lambda floor, done, total: floor + (1 - floor) * (1 - done / total),
    "constant": lambda floor, done, total: 1.0,
}


class ScheduledOptimizer:
    """A torch optimiser with its schedule. One that is not `fused` also takes lazy and sparse parameters."""

    def __init__(self, description: Optimizer, groups: list[Group], train: TrainSettings, fused: bool = True) -> None:
        self.description, self.train = description, train
        parts = [part for group in groups for part in _by_decay(group, train) if part["params"]]
        self._scales = [part.pop("lr_scale") for part in parts]
        self.parameters: list[nn.Parameter] = [parameter for part in parts for parameter in part["params"]]
        self.without_gradient = set(self.parameters)
        self.torch = _torch_optimizer(description.rule, parts or [{"params": []}], train, fused)

    def learning_rate_at(self, epoch: int, step: int) -> float:
        """A warm-up rises from the floor, and reaches the peak in its last epoch. So one epoch of it is none."""
        train, schedule, floor = self.train, self.description.schedule, self.train.lr_floor_ratio
        warmup = self.description.warmup_epochs if self.description.warmup_epochs > 1 else 0
        if epoch < warmup:
            peak = schedule(epoch, step) if callable(schedule) else train.lr
            return peak * (floor + (1 - floor) * epoch / (warmup - 1))
        if callable(schedule):
            return schedule(epoch, step)
        return train.lr * _SHARE_OF_PEAK[schedule](floor, epoch - warmup, train.epochs - warmup)

    def set_learning_rate(self, learning_rate: float) -> None:
        for group, scale in zip(self.torch.param_groups, self._scales, strict=False):
            group["lr"] = learning_rate * scale

    def begin_epoch(self, epoch: int) -> None:
        if epoch in self.description.restarts:
            for state in self.torch.state.values():
                for value in filter(torch.is_tensor, state.values()):
                    value.zero_()

    def step(self, scaler: torch.amp.GradScaler) -> None:
        """The gradients are freed at once, so that a cohort holds one run's at a time."""
        if not (reached := [parameter for parameter in self.parameters if parameter.grad is not None]):
            return
        self.without_gradient.difference_update(reached)
        if longest := self.description.max_grad_norm:
            scaler.unscale_(self.torch)
            nn.utils.clip_grad_norm_(self.parameters, longest)
        scaler.step(self.torch)
        self.torch.zero_grad()


def optimizers_of(method: Method) -> dict[str, ScheduledOptimizer]:
    """Each trainable parameter goes into exactly one group, or the method is refused."""
    train, described = method.task.train, dict(method.build_optimizers())
    if MODEL not in described or not all(isinstance(one, Optimizer) for one in described.values()):
        raise TypeError("build_optimizers must return harness.methods.Optimizer objects by name, one of them 'model'")
    written = {"rule": train.optimizer, "schedule": train.schedule, "warmup_epochs": train.warmup_epochs}
    changes: dict[str, Any] = written | {"max_grad_norm": train.max_grad_norm}
    described[MODEL] = replace(described[MODEL], **{name: one for name, one in changes.items() if one is not None})
    groups = {name: [*map(_listed, optimizer.groups)] for name, optimizer in described.items()}
    names = {parameter: name for name, parameter in method.named_parameters() if parameter.requires_grad}
    every = [group for own in groups.values() for group in own]
    claimed = [parameter for group in every for parameter in _trainable(group)]
    rest = [parameter for parameter in names if parameter not in set(claimed)]
    takers = sum(group.parameters is None for group in every)
    if rest and not takers:
        raise ValueError(f"{names[rest[0]]} is in no optimiser. Add Group() for the rest, or freeze it")
    if strangers := set(claimed) - names.keys():
        raise ValueError(f"{len(strangers)} optimised parameters are not the method's own, and would not be saved")
    if len(set(claimed)) < len(claimed) or takers > 1:
        raise ValueError("some parameters are in two of the optimisers' groups")
    filled = {
        name: [replace(group, parameters=rest) if group.parameters is None else group for group in own]
        for name, own in groups.items()
    }
    return {name: ScheduledOptimizer(described[name], filled[name], train) for name in described}


def _listed(group: Group) -> Group:
    given = group.parameters.parameters() if isinstance(group.parameters, nn.Module) else group.parameters
    return group if given is None else replace(group, parameters=list(given))


def _trainable(group: Group) -> list[nn.Parameter]:
    listed: Any = group.parameters or ()
    return [parameter for parameter in listed if parameter.requires_grad]


def _by_decay(group: Group, train: TrainSettings) -> list[dict[str, Any]]:
    decay, parameters = train.weight_decay if group.weight_decay is None else group.weight_decay, _trainable(group)
    decayed = [one for one in parameters if group.decay_vectors or one.ndim > 1]
    spared = [one for one in parameters if not group.decay_vectors and one.ndim <= 1]
    return [
        {"params": own, "weight_decay": amount, "lr_scale": group.lr_scale}
        for own, amount in ((decayed, decay), (spared, 0.0))
    ]


def _torch_optimizer(
    rule: str, groups: list[dict[str, Any]], train: TrainSettings, fused: bool
) -> torch.optim.Optimizer:
    if rule == "adamw":
        return torch.optim.AdamW(groups, train.lr, betas=(train.momentum, 0.999), fused=fused)
    if rule != "sgd":
        raise ValueError(f"an optimiser's rule is 'sgd' or 'adamw', and not '{rule}'")
    optimizer = torch.optim.SGD(groups, train.lr, train.momentum, fused=fused)
    # The fused step leaves its momentum uninitialised if float16 overflow makes it skip the first step.
    for parameter in [one for group in groups for one in group["params"]] if fused and train.momentum else ():
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer
