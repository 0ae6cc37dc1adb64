from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from harness.bounds import NonNegative, Positive, Whole
from harness.methods import (
    Batch,
    Classifier,
    Group,
    NeedsK,
    Optimizer,
    Step,
)
from harness.methods.contrastive import Contrastive
from harness.methods.heads import Directions
from harness.methods.losses import entropy_shortfall, info_nce, labelled_cross_entropy, sup_con


class SimGCD(NeedsK, Contrastive, stackable=True):
    """A cosine classifier over all classes, trained by self-distillation (Wen, Zhao and Qi, ICCV 2023)."""

    name, title = "simgcd", "SimGCD"
    presets = {"cub": {"method.entropy_weight": 2.0}, "cifar100": {"method.entropy_weight": 4.0}}

    entropy_weight: NonNegative = 1.0
    """This weights the entropy term, which spreads the mean prediction over the classes."""
    student_temperature: Positive = 0.1
    """This is the temperature of the classifier, which is the student in self-distillation."""
    teacher_temperature_start: Positive = 0.07
    """The teacher has this temperature in the first epoch."""
    teacher_temperature_end: Positive = 0.04
    """The teacher has this temperature after a linear warm-up."""
    teacher_warmup_epochs: Whole = 30
    """The warm-up of the teacher's temperature lasts this many epochs."""

    def build(self) -> None:
        super().build()
        self.prototypes = Directions(self.tail.width, self.task.classes)

    def build_optimizers(self) -> dict[str, Optimizer]:
        return {"model": Optimizer([Group(decay_vectors=False)])}

    def step(self, batch: Batch) -> Step:
        return self.step_from(self.features(batch.inputs), batch)

    def step_from(self, features: Tensor, batch: Batch) -> Step:
        projections, logits = self.project(features), self.prototypes(features)
        # A subclass's own `loss` need not take a teacher.
        teacher = () if (taught := self.teacher_logits(batch)) is None else (taught,)
        loss, terms = self.loss(projections, logits, batch.labels, batch.epoch, *teacher)
        return Step(loss, terms, features, {"projections": projections, "logits": logits})

    def teacher_logits(self, batch: Batch) -> Tensor | None:
        """SimGCD is its own teacher. A subclass may give another's logits for the batch."""
        return None

    def teacher_temperature(self, epoch: int) -> float:
        last = self.teacher_warmup_epochs - 1
        done = 1.0 if epoch > last else epoch / max(last, 1)
        return self.teacher_temperature_start * (1 - done) + self.teacher_temperature_end * done

    def loss(
        self, projections: Tensor, logits: Tensor, labels: Tensor, epoch: int, teacher: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        z = normalize(projections, dim=1)
        similarities = z @ z.T
        student = logits / self.student_temperature
        taught = (logits if teacher is None else teacher) / self.teacher_temperature(epoch)
        terms = {
            "info_nce": info_nce(similarities / self.unsup_temperature),
            "sup_con": sup_con(similarities / self.sup_temperature, labels),
            "sup_ce": labelled_cross_entropy(student, labels.repeat(2)),
            "distill": self._distillation(student, taught, epoch),
            "mean_entropy": entropy_shortfall(student),
        }
        unsupervised = terms["info_nce"] + terms["distill"] + self.entropy_weight * terms["mean_entropy"]
        return self.mixed(unsupervised, terms["sup_con"] + terms["sup_ce"]), terms

    def _distillation(self, student: Tensor, teacher: Tensor, epoch: int) -> Tensor:
        return distillation(student, teacher)

    def logits(self, features: Tensor) -> Tensor:
        return self.prototypes(features)

    def build_classifier(self) -> Classifier:
        return Classifier(temperature=self.student_temperature)


def distillation(student: Tensor, teacher: Tensor) -> Tensor:
    """Each row learns from the other view's sharper prediction."""
    return cross_entropy(student, teacher.detach().softmax(1).roll(len(teacher) // 2, dims=0))
