import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from harness.bounds import Count, Fraction, NonNegative, Positive
from harness.methods import ChoosesEpoch, Request, TriesK
from harness.methods.losses import other_rows
from harness.methods.simgcd import SimGCD


class ProtoGCD(TriesK, ChoosesEpoch, SimGCD, stackable=True):
    """SimGCD with targets that harden, and prototypes that repel each other (Ma, Zhu, Zhang and Liu, TPAMI 2025)."""

    name, title = "protogcd", "ProtoGCD"
    presets = {
        "any": {"method.entropy_weight": 2.0},
        **{name: {"method.separation_weight": 0.1} for name in ("cifar10", "cifar100", "imagenet100")},
    }

    teacher_temperature_start: Positive = 0.05
    teacher_temperature_end: Positive = 0.05
    separation_weight: NonNegative = 0.05
    """This weights the term that pushes the prototypes apart."""
    hard_share_start: Fraction = 0.0
    """In the first epoch, this share of each view's rows, the most confident, gives one-hot targets."""
    hard_share_end: Fraction = 1.0
    """The share of one-hot targets rises linearly to this."""
    ramp_epochs: Count = 100
    """The share of one-hot targets rises over this many epochs."""

    def hard_share(self, epoch: int) -> float:
        done = min(epoch / (self.ramp_epochs - 1), 1) if self.ramp_epochs > 1 else 1
        return self.hard_share_start + (self.hard_share_end - self.hard_share_start) * done

    def _distillation(self, student: Tensor, teacher: Tensor, epoch: int) -> Tensor:
        soft = teacher.detach().softmax(1).unflatten(0, (2, -1))
        best, classes = soft.topk(2)
        ranks = (best[..., 0] / (best[..., 1] + 1e-6)).argsort(descending=True, stable=True).argsort()
        is_hard = ranks < math.floor(soft.shape[1] * self.hard_share(epoch))
        hard = classes[..., :1] == torch.arange(soft.shape[2], device=soft.device)
        return cross_entropy(student, torch.where(is_hard[..., None], hard.to(soft), soft).flip(0).flatten(0, 1))

    def separation(self) -> Tensor:
        units = normalize(self.prototypes.weight, dim=1)
        scores = units @ units.T / self.student_temperature
        return scores.where(other_rows(scores), -torch.inf).logsumexp(1).mean() - math.log(len(units) - 1)

    def loss(
        self, projections: Tensor, logits: Tensor, labels: Tensor, epoch: int, teacher: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        loss, terms = super().loss(projections, logits, labels, epoch, teacher)
        terms["separation"] = self.separation()
        return loss + (1 - self.sup_weight) * self.separation_weight * terms["separation"], terms

    def trial_score(self, features: Tensor) -> float:
        """Our reading of the Prototype Score. Too few prototypes blur the known classes, and too many split them."""
        task, guesses = self.task, self.logits(features).argmax(1)
        accuracy = Request(task.classes, task.labels, task.known_classes).accuracy(guesses)
        return accuracy * centroid_agreement(features, task.labels, guesses)


def centroid_agreement(features: Tensor, labels: Tensor, guesses: Tensor) -> float:
    """Over the known classes, the product of the cosines between the labelled mean and that of the guessed images."""
    units, known = normalize(features.cpu().double(), dim=1), labels[labels >= 0].unique()[:, None]
    members = torch.stack([labels == known, (guesses == known) & (labels < 0)])
    labelled, guessed = normalize(members.cpu().double() @ units, dim=2)
    return (labelled * guessed).sum(1).prod().item()
