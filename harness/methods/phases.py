"""What RAPL and its baselines share: each pre-trains on the labelled images, and then discovers on all of them."""

from collections.abc import Collection, Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor

from harness.bounds import Whole
from harness.methods import Backbone, Batches, Inputs, Method, NeedsK, Optimizer

# How the RAPL paper ran its baselines. Under GCD they keep the other GCD methods' backbone, views and batch.
_AS_IN_RAPL = {
    "backbone.name": "resnet50.tv_in1k",
    "backbone.image_size": 448,
    "backbone.trainable_blocks": "all",
    "train.batch_size": 32,
    "train.augmentation": "strong",
}
BASELINE_PRESETS: dict[str, dict[str, Any]] = {
    "any": {"train.epochs": 200, "train.lr": 0.01, "train.lr_floor_ratio": 0.1, "train.weight_decay": 0.0001},
    "ncd": _AS_IN_RAPL,
    "supervised": _AS_IN_RAPL,
}


class Phase(NeedsK, Method):
    """As it stands, a pre-training."""

    tasks: ClassVar[Collection[str]] = ("gcd", "ncd", "supervised")
    trains_on: ClassVar[Batches | None] = Batches(sampler="labelled")

    def features_by_view(self, inputs: Inputs) -> Tensor:
        """Views × images × d. Each view has batch-norm statistics of its own."""
        if self.tail.has_batch_norm:
            return torch.stack([self.features(Inputs(view)) for view in inputs.values.chunk(2)])
        return self.features(inputs).unflatten(0, (2, -1))


class Discovering:
    """Listed before a phase among a method's bases, this makes it the second."""

    tasks: ClassVar[Collection[str]] = ("gcd", "ncd")
    trains_on: ClassVar[Batches | None] = Batches(sampler="shuffled")


class WarmingUp(Phase):
    lr_warmup_epochs: Whole = 10
    """The learning rate rises from its floor over this many epochs, and then follows the cosine."""

    def build_optimizers(self) -> dict[str, Optimizer]:
        return {"model": Optimizer(warmup_epochs=self.lr_warmup_epochs)}

    def check_settings(self, backbone: Backbone, epochs: int, steps_per_epoch: int) -> Iterator[str]:
        if max(epochs, 2) <= self.lr_warmup_epochs:
            yield (
                f"The learning rate warms up for {self.lr_warmup_epochs} epochs, so in {epochs} it never decays. "
                "Lower method.lr_warmup_epochs."
            )
