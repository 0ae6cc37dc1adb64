"""rKD: class-relation knowledge distillation (Gu et al., ICCV 2023)."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from harness.backbones.inputs import Inputs
from harness.bounds import Count, NonNegative, Positive, Whole
from harness.methods.base import Batch
from harness.methods.losses import mean_or_zero
from harness.methods.optimising import adamw
from harness.methods.uno import UNO, Losses, Outputs, UNOPretraining
from harness.precision import at_least_float32


@dataclass(kw_only=True, eq=False, repr=False)
class RKDPretraining(UNOPretraining):
    """rKD's first phase: UNO's, with AdamW."""

    name: ClassVar[str] = "rkd_pretrain"
    title: ClassVar[str] = "rKD pre-training"
    ignores: ClassVar[tuple[str, ...]] = ("train.momentum",)

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"model": adamw(self.parameters(), self.task.train)}


@dataclass(kw_only=True, eq=False, repr=False)
class RKD(UNO):
    """UNO that keeps how the pre-trained model relates new images to the old classes (Gu et al., ICCV 2023)."""

    name: ClassVar[str] = "rkd"
    title: ClassVar[str] = "rKD"
    tasks: ClassVar[tuple[str, ...]] = ("ncd",)
    ignores: ClassVar[tuple[str, ...]] = ("train.momentum",)
    starts_from: ClassVar[str] = "rkd_pretrain"

    heads: Count = 2
    overclustering: Whole = 0
    kd_weight: NonNegative = 0.1
    """Of the distillation from the pre-trained model."""
    kd_temperature: Positive = 4.0
    """Softens both sides of the distillation."""

    def build(self) -> None:
        super().build()
        self.teacher = self._frozen_copy()

    def _frozen_copy(self) -> nn.ModuleList:
        return copy.deepcopy(nn.ModuleList([self.tail, self.old_head])).requires_grad_(False).eval()

    def continue_from(self, first_stage: dict[str, Tensor]) -> None:
        super().continue_from(first_stage)
        self.teacher = self._frozen_copy()

    def train(self, mode: bool = True) -> "RKD":
        super().train(mode)
        self.teacher.eval()
        return self

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"model": adamw(self.parameters(), self.task.train)}

    @torch.no_grad()
    def teacher_logits(self, batch: Batch) -> Tensor:
        """Views × unlabelled images × old classes."""
        teacher: Any = self.teacher
        tail, head = teacher
        if not len(batch.unlabelled):
            return head.weight.new_zeros(2, 0, len(head.weight))
        views = batch.inputs.values.unflatten(0, (2, -1)).index_select(1, batch.unlabelled)
        with self.autocast():
            features = at_least_float32(tail(Inputs(views.flatten(0, 1))))
        return head(features).unflatten(0, (2, -1))

    def loss(self, outputs: Outputs, batch: Batch) -> Losses:
        loss, terms = super().loss(outputs, batch)
        terms["kd"] = self.distillation(self.combined(outputs)[:2, :, batch.unlabelled], self.teacher_logits(batch))
        return loss + self.kd_weight * terms["kd"], terms

    def distillation(self, student: Tensor, teacher: Tensor) -> Tensor:
        """An image counts by how old the student finds it. The gradient flows through that weight too."""
        known, softening = teacher.shape[-1], self.temperature * self.kd_temperature
        student, relation = student / softening, (teacher / softening).softmax(-1)[:, None]
        oldness = student.softmax(-1)[..., :known].sum(-1)
        losses = -(relation * student[..., :known].log_softmax(-1)).sum(-1)
        return self.kd_temperature**2 * mean_or_zero(oldness / oldness.mean() * losses)
