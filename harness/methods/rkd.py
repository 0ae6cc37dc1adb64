"""rKD: class-relation knowledge distillation (Gu et al., ICCV 2023)."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from harness.bounds import Count, NonNegative, Positive, Whole
from harness.methods import Batch, Inputs, Optimizer, Teacher, at_least_float32
from harness.methods.losses import mean_or_zero
from harness.methods.uno import UNO, Losses, Outputs, UNOPretraining


class RKDPretraining(UNOPretraining):
    """rKD's first phase: UNO's, with AdamW."""

    name, title = "rkd_pretrain", "rKD pre-training"
    presets = {"any": {"train.epochs": 100, "train.lr_floor_ratio": 0.01, "train.weight_decay": 0.00015}}
    ignores = ("train.momentum",)

    def build_optimizers(self) -> dict[str, Optimizer]:
        return {"model": Optimizer(rule="adamw", warmup_epochs=self.lr_warmup_epochs)}


class RKD(UNO):
    """UNO that keeps how the pre-trained model relates new images to the old classes (Gu et al., ICCV 2023)."""

    name, title = "rkd", "rKD"
    presets = {"any": {"train.epochs": 500, "train.lr": 0.001, "train.lr_floor_ratio": 0.1}}
    tasks = ("ncd",)
    ignores = ("train.momentum",)
    earlier_stages = (replace(UNO.earlier_stages[0], method=RKDPretraining),)

    heads: Count = 2
    overclustering: Whole = 0
    kd_weight: NonNegative = 0.1
    """This weights the distillation from the pre-trained model."""
    kd_temperature: Positive = 4.0
    """This temperature softens both the teacher's and the student's side of the distillation."""

    def build(self) -> None:
        super().build()
        self.teacher = Teacher(self.tail, self.old_head)

    def build_optimizers(self) -> dict[str, Optimizer]:
        return {"model": Optimizer(rule="adamw", warmup_epochs=self.lr_warmup_epochs)}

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
