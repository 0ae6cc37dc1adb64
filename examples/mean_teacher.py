"""SimGCD with an EMA teacher, AdamW, a warm-up, and a lower learning rate for the backbone."""

from torch import Tensor

from harness.bounds import Fraction, Positive
from harness.methods import Batch, Group, Optimizer, Teacher
from harness.methods.simgcd import SimGCD


class MeanTeacher(SimGCD):
    title = "SimGCD with a mean teacher"
    presets = {"any": {"train.lr": 0.001, "train.weight_decay": 0.05}}

    teacher_momentum: Fraction = 0.99
    backbone_lr_scale: Positive = 0.1

    def build(self) -> None:
        super().build()
        self.teacher = Teacher(self.tail, self.prototypes)

    def build_optimizers(self) -> dict[str, Optimizer]:
        backbone = Group(self.tail, lr_scale=self.backbone_lr_scale, decay_vectors=False)
        everything_else = Group(decay_vectors=False)
        warmup = max(self.task.train.epochs // 10, 2)
        return {"model": Optimizer([backbone, everything_else], rule="adamw", warmup_epochs=warmup)}

    def teacher_logits(self, batch: Batch) -> Tensor:
        return self.teacher(batch.inputs)

    def after_step(self, batch: Batch) -> None:
        self.teacher.follow(self.teacher_momentum)
