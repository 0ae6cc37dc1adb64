"""What RAPL and its baselines share: each pre-trains on the labelled images, and then discovers on all of them."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor

from harness.backbones.backbone import Backbone
from harness.backbones.inputs import Inputs
from harness.bounds import Count, Whole
from harness.methods.base import Method
from harness.methods.optimising import cosine_rate, set_rate


@dataclass(kw_only=True, eq=False, repr=False)
class Phase(Method):
    """As it stands, a pre-training."""

    tasks: ClassVar[tuple[str, ...]] = ("gcd", "ncd", "supervised")
    sampler: ClassVar[str] = "labelled"
    is_pretraining: ClassVar[bool] = True

    k: Count | Literal["known", "estimated"] = "known"
    """The number of classes to train with under GCD: the true one, a number, or an estimate."""
    k_max: Count = 1000
    """The upper end of the search for an estimated `k`."""

    def features_by_view(self, inputs: Inputs) -> Tensor:
        """Views × images × d. Each view has batch-norm statistics of its own."""
        if self.tail.has_batch_norm:
            return torch.stack([self.features(Inputs(view)) for view in inputs.values.chunk(2)])
        return self.features(inputs).unflatten(0, (2, -1))


@dataclass(kw_only=True, eq=False, repr=False)
class Discovering:
    """Listed before a phase among a method's bases, this makes it the second."""

    tasks: ClassVar[tuple[str, ...]] = ("gcd", "ncd")
    sampler: ClassVar[str] = "shuffled"
    is_pretraining: ClassVar[bool] = False

    start_regularizer: Literal["none", "same"] = "none"
    """`same` gives the first stage the run's regularizer too."""


@dataclass(kw_only=True, eq=False, repr=False)
class WarmingUp(Phase):
    lr_warmup_epochs: Whole = 10
    """The rate rises from its floor over this many epochs, before the cosine."""

    def schedule(self, optimizers: dict[str, torch.optim.Optimizer], epoch: int, step: int) -> None:
        set_rate(optimizers["model"], cosine_rate(self.task.train, epoch, self.lr_warmup_epochs))

    def warnings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> list[str]:
        if epochs > self.lr_warmup_epochs or self.lr_warmup_epochs < 2:
            return []
        return [
            f"The rate warms up for {self.lr_warmup_epochs} epochs, so in {epochs} it never decays. "
            "Lower method.lr_warmup_epochs."
        ]
