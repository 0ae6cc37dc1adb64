"""A second stage that trains a classifier on the clusters of any finished method."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from harness.bounds import Fraction, Positive
from harness.methods import Batch, Batches, FinishedStage, Method, NeedsK, Stage, Step
from harness.methods.heads import Directions


class SelfTraining(NeedsK, Method):
    earlier_stages = (Stage("simgcd", shares=("k", "k_max")),)
    trains_on = Batches(sampler="shuffled")

    temperature: Positive = 0.1
    label_smoothing: Fraction = 0.1

    def build(self) -> None:
        self.classifier = Directions(self.feature_dim, self.task.classes)
        self.targets = nn.Buffer(torch.zeros_like(self.task.labels))  # a buffer is saved, and so survives a resume

    def continue_from(self, earlier: FinishedStage) -> None:
        super().continue_from(earlier)
        self.targets.copy_(with_known_classes_first(earlier.clusters(), self.task.labels, self.task.classes))

    def logits(self, features: Tensor) -> Tensor:
        return self.classifier(features) / self.temperature

    def step(self, batch: Batch) -> Step:
        features = self.features(batch.inputs)
        logits = self.logits(features)
        loss = cross_entropy(logits, self.targets[batch.indices].repeat(2), label_smoothing=self.label_smoothing)
        return Step(loss, {"targets": loss}, features, {"logits": logits})


def with_known_classes_first(clusters: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Number each cluster by the known class that fills it, and let a labelled image keep its label."""
    labelled = labels >= 0
    counts = torch.bincount(clusters[labelled] * classes + labels[labelled], minlength=classes**2).view(classes, -1)
    numbers = torch.from_numpy(linear_sum_assignment(counts.cpu(), maximize=True)[1]).to(clusters)
    return labels.where(labelled, numbers[clusters])
