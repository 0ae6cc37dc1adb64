"""RankStats (Han et al., ICLR 2020), with incremental learning; under GCD, as Vaze et al.'s RankStats+."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from harness.backbones.inputs import Inputs
from harness.bounds import Count, Fraction, NonNegative, Whole
from harness.methods.base import Among, Batch, Step
from harness.methods.losses import labelled_cross_entropy, mean_or_zero
from harness.methods.optimising import set_rate
from harness.methods.phases import Discovering, Phase


@dataclass(kw_only=True, eq=False, repr=False)
class _Linear(Phase):
    ignores: ClassVar[tuple[str, ...]] = ("train.lr_floor_ratio",)
    keeps_short_batch: ClassVar[bool] = True
    has_projections: ClassVar[bool] = False


@dataclass(kw_only=True, eq=False, repr=False)
class RankStatsPretraining(_Linear):
    """RankStats' first phase: a linear classifier of the old classes."""

    name: ClassVar[str] = "rankstats_pretrain"
    title: ClassVar[str] = "RankStats pre-training"

    lr_halving_epochs: Count = 10
    """The rate halves after every so many epochs."""

    def build(self) -> None:
        self.head = nn.Linear(self.tail.width, self.task.known_classes)

    def schedule(self, optimizers: dict[str, torch.optim.Optimizer], epoch: int, step: int) -> None:
        set_rate(optimizers["model"], self.task.train.lr / 2 ** (epoch // self.lr_halving_epochs))

    def step(self, batch: Batch) -> Step:
        """It trains on one view, which stands for both before a regularizer."""
        features = self.features(Inputs(batch.inputs.values[: len(batch.labels)]))
        logits = self.head(features)
        loss = labelled_cross_entropy(logits, batch.labels)
        return Step(loss, {"ce": loss}, features.repeat(2, 1), {"logits": logits.repeat(2, 1)})

    def logits(self, features: Tensor) -> Tensor | None:
        return self.head(features) if self.task.kind == "supervised" else None


@dataclass(kw_only=True, eq=False, repr=False)
class RankStats(Discovering, _Linear):
    """Images are alike if their features have the same largest coordinates (Han et al., ICLR 2020)."""

    name: ClassVar[str] = "rankstats"
    title: ClassVar[str] = "RankStats IL"
    under_gcd: ClassVar[dict[str, Any]] = {
        "title": "RankStats+",
        "ignores": ("train.lr_floor_ratio", "method.incremental_weight"),
    }
    starts_from: ClassVar[str] = "rankstats_pretrain"
    inherits: ClassVar[tuple[str, ...]] = ("k", "k_max")

    top_k: Count = 5
    """Two images are alike if this many largest coordinates are the same."""
    consistency_weight: NonNegative = 50.0
    """Of the agreement between views."""
    incremental_weight: NonNegative = 0.05
    """Under NCD, of the wide head's lesson from the new head."""
    ramp_epochs: Whole = 150
    """The consistency and incremental weights ramp up over this many epochs."""
    lr_drop_at: Fraction = 0.85
    """After this share of the epochs, the rate falls to a tenth."""

    def build(self) -> None:
        self.head = nn.Linear(self.tail.width, self.task.classes)
        self.new_head = None if self.task.kind == "gcd" else nn.Linear(self.tail.width, self.task.new_classes)

    def continue_from(self, first_stage: dict[str, Tensor]) -> None:
        """The head grows by a row for each new class, which starts less likely than any old one."""
        weight, bias = (first_stage[f"head.{name}"].to(self.head.weight.device) for name in ("weight", "bias"))
        widened = {
            "head.weight": torch.cat([weight, self.head.weight.detach()[len(weight) :]]),
            "head.bias": torch.cat([bias, (bias.min() - 1).expand(self.task.new_classes)]),
        }
        super().continue_from(first_stage | widened)

    def schedule(self, optimizers: dict[str, torch.optim.Optimizer], epoch: int, step: int) -> None:
        train = self.task.train
        set_rate(optimizers["model"], train.lr * (0.1 if epoch >= round(self.lr_drop_at * train.epochs) else 1))

    def ramp(self, epoch: int) -> float:
        return math.exp(-5 * (1 - epoch / self.ramp_epochs) ** 2) if epoch < self.ramp_epochs else 1.0

    def step(self, batch: Batch) -> Step:
        features = self.features_by_view(batch.inputs)
        logits = self.head(features)
        loss, terms = self.loss(features[0], logits, self.new_head(features) if self.new_head else None, batch)
        return Step(loss, terms, features.flatten(0, 1), {"logits": logits.flatten(0, 1)})

    def loss(
        self, features: Tensor, logits: Tensor, new_logits: Tensor | None, batch: Batch
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """`features` are the first view's; the logits have both. Under GCD the one head does the work of both."""
        known, ramp, unlabelled = self.task.known_classes, self.ramp(batch.epoch), batch.unlabelled
        heads = [logits.softmax(-1), *([] if new_logits is None else [new_logits.softmax(-1)])]
        terms = {
            "ce": labelled_cross_entropy(logits[0, :, : known if new_logits is None else None], batch.labels),
            "bce": pairwise_loss(heads[-1][:, unlabelled], pair_targets(features[unlabelled], self.top_k)),
            "consistency": torch.stack([(first - second).square().mean() for first, second in heads]).sum(),
        }
        loss = terms["ce"] + terms["bce"] + self.consistency_weight * ramp * terms["consistency"]
        if new_logits is not None:
            guesses = known + new_logits[0, unlabelled].argmax(1)
            terms["incremental"] = mean_or_zero(cross_entropy(logits[0, unlabelled], guesses, reduction="none"))
            loss = loss + self.incremental_weight * ramp * terms["incremental"]
        return loss, terms

    def logits(self, features: Tensor) -> Tensor:
        return self.head(features)

    def logits_among(self, features: Tensor, among: Among) -> Tensor | None:
        return self.new_head(features) if among == "new" and self.new_head else super().logits_among(features, among)


def pair_targets(features: Tensor, top_k: int) -> Tensor:
    """Whether two rows' largest coordinates are the same set."""
    largest = features.detach().topk(min(top_k, features.shape[1])).indices.sort().values
    return (largest[:, None] == largest).all(-1)


def pairwise_loss(probabilities: Tensor, alike: Tensor) -> Tensor:
    """Over every ordered pair of one image's first view and another's, or its own, second view."""
    agreement = probabilities[0] @ probabilities[1].T
    return mean_or_zero(-(torch.where(alike, agreement, (1 - agreement).clamp_min(0)) + 1e-7).log())
