from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from harness.bounds import Fraction, NonNegative, Positive
from harness.methods import Batch, ChoosesEpoch, Step, at_least_float32
from harness.methods.heads import Directions, projector
from harness.methods.losses import labelled_cross_entropy
from harness.methods.simgcd import SimGCD

_DETECTOR_ENTROPY_WEIGHT = 0.1


def _preset(threshold: float, debias_weight: float, detector_weight: float, blocks: int = 1) -> dict[str, float]:
    own = {"threshold": threshold, "debias_weight": debias_weight, "detector_weight": detector_weight}
    return {f"method.{name}": value for name, value in own.items()} | {"backbone.trainable_blocks": blocks}


class DebGCD(ChoosesEpoch, SimGCD, stackable=True):
    """SimGCD with a debiased classifier and a detector of novel classes (Liu and Han, ICLR 2025)."""

    name, title = "debgcd", "DebGCD"
    presets = {
        "cub": _preset(0.65, 4.0, 0.005, blocks=2),
        "cars": _preset(0.7, 2.0, 0.005, blocks=2),
        "aircraft": _preset(0.85, 2.0, 0.01, blocks=2),
        "cifar10": _preset(0.9, 2.0, 0.01),
        "cifar100": _preset(0.55, 0.5, 0.001) | {"train.batch_size": 256, "train.lr": 0.2},
        "imagenet100": _preset(0.85, 2.0, 0.005),
    }
    authors_rule = "test_old"

    threshold: Fraction = 0.85
    """An unlabelled row teaches the debiased classifier only if its largest probability reaches this."""
    debias_weight: NonNegative = 1.0
    """This weights the debiased classifier's terms."""
    unlabelled_share: Fraction = 0.5
    """The unlabelled rows take this share of the debiased classifier's loss."""
    debias_temperature: Positive = 0.1
    """This is the temperature of the debiased classifier."""
    detector_weight: NonNegative = 0.01
    """This weights the detector's terms."""
    detector_temperature: Positive = 0.1
    """This is the temperature of the detector's yes-or-no tests."""

    def build(self) -> None:
        super().build()
        self.debiased = Directions(self.feature_dim, self.task.classes)
        self.detector = projector(self.feature_dim, self.hidden_dim, self.projection_dim, hidden_layers=4)
        self.tests = Directions(self.projection_dim, 2 * self.task.known_classes)

    def step_from(self, features: Tensor, batch: Batch) -> Step:
        step = super().step_from(features, batch)
        with self.autocast():
            hidden = at_least_float32(self.detector(features))
        loss, terms = self.added_loss(step.outputs["logits"], self.tests(hidden), self.debiased(features), batch.labels)
        return replace(step, loss=step.loss + loss, terms=step.terms | terms)

    def added_loss(
        self, logits: Tensor, detected: Tensor, debiased: Tensor, labels: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """`detected` has a score for "not this class" for each known class, and then one for "this class"."""
        labels, answers = labels.repeat(2), (detected / self.detector_temperature).unflatten(1, (2, -1)).softmax(1)
        terms = _detector_terms(answers, labels)
        confidence, guesses = (logits.detach() / self.student_temperature).softmax(1).max(1)
        certainty = (2 * answers[:, 1].detach().amax(1) - 1).abs()
        scores = debiased / self.debias_temperature
        guided = (confidence >= self.threshold) * certainty * cross_entropy(scores, guesses, reduction="none")
        terms["debiased_labelled"] = labelled_cross_entropy(scores, labels)
        terms["debiased_unlabelled"] = _mean_over(guided, labels < 0)
        detector = terms["one_vs_all"] + _DETECTOR_ENTROPY_WEIGHT * terms["detector_entropy"] + terms["consistency"]
        debias = torch.lerp(terms["debiased_labelled"], terms["debiased_unlabelled"], self.unlabelled_share)
        return self.detector_weight * detector + self.debias_weight * debias, terms


def _detector_terms(answers: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """`answers` is rows × (no, yes) × known classes."""
    surprise = -(answers + 1e-8).log()
    is_own = labels[:, None] == torch.arange(answers.shape[2], device=labels.device)
    hardest_wrong = surprise[:, 0].where(~is_own, 0).amax(1)
    return {
        "one_vs_all": _mean_over(surprise[:, 1].where(is_own, 0).sum(1) + hardest_wrong, labels >= 0),
        "detector_entropy": _mean_over((answers * surprise).sum(1).mean(1), labels < 0),
        "consistency": _mean_over((answers - answers.roll(len(answers) // 2, 0)).square().sum((1, 2)), labels < 0),
    }


def _mean_over(values: Tensor, rows: Tensor) -> Tensor:
    return values.where(rows, 0).sum() / rows.sum().clamp_min(1)
