"""RankStats (Han et al., ICLR 2020), with incremental learning; under GCD, as Vaze et al.'s RankStats+."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from harness.bounds import Count, Fraction, NonNegative, Whole
from harness.methods import (
    Batch,
    Batches,
    Classifier,
    FinishedStage,
    Form,
    Optimizer,
    Stage,
    Step,
)
from harness.methods.losses import labelled_cross_entropy, mean_or_zero
from harness.methods.phases import BASELINE_PRESETS, Discovering, Phase


class _Linear(Phase):
    presets = {
        task: values | {"train.epochs": 100, "backbone.trainable_blocks": 1}
        for task, values in BASELINE_PRESETS.items()
    }
    ignores = ("train.lr_floor_ratio",)


class RankStatsPretraining(_Linear):
    """RankStats' first phase: a linear classifier of the old classes."""

    name, title = "rankstats_pretrain", "RankStats pre-training"
    trains_on = Batches(sampler="labelled", keeps_short_batch=True)

    lr_halving_epochs: Count = 10
    """The learning rate halves each time that this many epochs have passed."""

    def build(self) -> None:
        self.head = nn.Linear(self.tail.width, self.task.known_classes)

    def build_optimizers(self) -> dict[str, Optimizer]:
        lr = self.task.train.lr
        return {"model": Optimizer(schedule=lambda epoch, _: lr / 2 ** (epoch // self.lr_halving_epochs))}

    def step(self, batch: Batch) -> Step:
        """It trains on one view, which stands for both before a regularizer."""
        features = self.features(batch.view(0))
        logits = self.head(features)
        loss = labelled_cross_entropy(logits, batch.labels)
        return Step(loss, {"ce": loss}, features.repeat(2, 1), {"logits": logits.repeat(2, 1)})

    def logits(self, features: Tensor) -> Tensor | None:
        return self.head(features) if self.task.kind == "supervised" else None


class RankStats(Discovering, _Linear):
    """Images are alike if their features have the same largest coordinates (Han et al., ICLR 2020)."""

    name, title = "rankstats", "RankStats IL"
    presets = {"any": {"train.epochs": 200, "train.lr": 0.1}}
    tasks = {"gcd": Form(title="RankStats+", ignores=("method.incremental_weight",)), "ncd": Form()}
    trains_on = Batches(sampler="shuffled", keeps_short_batch=True)
    earlier_stages = (Stage(RankStatsPretraining, shares=("k", "k_max", "k_estimator"), is_pretraining=True),)

    top_k: Count = 5
    """Two images count as alike if this many of their features' largest coordinates are the same."""
    consistency_weight: NonNegative = 50.0
    """This weights the loss that makes an image's views agree."""
    incremental_weight: NonNegative = 0.05
    """Under NCD, this weights the loss that trains the head for all classes on the new head's pseudo-labels."""
    ramp_epochs: Whole = 150
    """The consistency and incremental weights ramp up over this many epochs."""
    lr_drop_at: Fraction = 0.85
    """After this share of the epochs, the learning rate falls to a tenth."""

    def build(self) -> None:
        self.head = nn.Linear(self.tail.width, self.task.classes)
        self.new_head = None if self.task.kind == "gcd" else nn.Linear(self.tail.width, self.task.new_classes)

    def continue_from(self, earlier: FinishedStage) -> None:
        """The head grows by a row for each new class, which starts less likely than any old one."""
        weight, bias = (earlier.weights[f"head.{name}"].to(self.head.weight.device) for name in ("weight", "bias"))
        widened = {
            "head.weight": torch.cat([weight, self.head.weight.detach()[len(weight) :]]),
            "head.bias": torch.cat([bias, (bias.min() - 1).expand(self.task.new_classes)]),
        }
        super().continue_from(replace(earlier, weights=earlier.weights | widened))

    def build_optimizers(self) -> dict[str, Optimizer]:
        lr, drop = self.task.train.lr, round(self.lr_drop_at * self.task.train.epochs)
        return {"model": Optimizer(schedule=lambda epoch, _: lr * (0.1 if epoch >= drop else 1))}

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

    def build_classifier(self) -> Classifier:
        return Classifier(new_logits=self.new_head)


def pair_targets(features: Tensor, top_k: int) -> Tensor:
    """Whether two rows' largest coordinates are the same set."""
    largest = features.detach().topk(min(top_k, features.shape[1])).indices.sort().values
    return (largest[:, None] == largest).all(-1)


def pairwise_loss(probabilities: Tensor, alike: Tensor) -> Tensor:
    """Over every ordered pair of one image's first view and another's, or its own, second view."""
    agreement = probabilities[0] @ probabilities[1].T
    return mean_or_zero(-(torch.where(alike, agreement, (1 - agreement).clamp_min(0)) + 1e-7).log())
