"""What a method optimises, as a description. The training loop makes torch's optimisers from it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from torch import nn


@dataclass(frozen=True)
class Group:
    """Parameters that are treated alike. Those that are frozen are passed over.

    Attributes:
        parameters: A module or some parameters. By default it is all that no other group has, so that a layer which
            a subclass adds is trained too.
        lr_scale: The group's learning rate as a multiple of the optimiser's.
        weight_decay: By default this is `train.weight_decay`.
        decay_vectors: Whether biases and norms get weight decay too.
    """

    parameters: nn.Module | Iterable[nn.Parameter] | None = None
    lr_scale: float = 1.0
    weight_decay: float | None = None
    decay_vectors: bool = True


@dataclass(frozen=True)
class Optimizer:
    """An update rule and a schedule for some groups of parameters.

    Attributes:
        groups: By default there is one, of every parameter.
        rule: `train.momentum` is SGD's momentum and AdamW's first beta.
        schedule: `cosine`, `linear` or `constant`, from `train.lr`; or a function that gives the learning rate from
            the epoch and the step within it.
        warmup_epochs: The learning rate first rises from its floor, and reaches its peak in the last of these.
        max_grad_norm: The gradient is scaled down to this length where it is longer.
        restarts: At the start of these epochs the optimiser forgets its momentum.
    """

    groups: Sequence[Group] = (Group(),)
    rule: Literal["sgd", "adamw"] = "sgd"
    schedule: Literal["cosine", "linear", "constant"] | Callable[[int, int], float] = "cosine"
    warmup_epochs: int = 0
    max_grad_norm: float | None = None
    restarts: Collection[int] = ()
