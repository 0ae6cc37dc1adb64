"""The settings, projector and clustering that GCD and its descendants share."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from harness.bounds import Count, Fraction, Positive
from harness.evaluation.kmeans import semi_supervised_kmeans
from harness.methods.base import Method
from harness.methods.heads import projector
from harness.precision import at_least_float32
from harness.recipe.schema import EvaluateSettings


@dataclass(kw_only=True, eq=False, repr=False)
class Contrastive(Method):
    stacks: ClassVar[bool] = True
    clusters_by: ClassVar[str] = "semi-supervised k-means"

    hidden_dim: Count = 2048
    """The width of the head's hidden layers."""
    projection_dim: Count = 256
    """The width of the head's projection."""
    sup_weight: Fraction = 0.35
    """The supervised terms' share of the loss."""
    sup_temperature: Positive = 0.07
    """Of the supervised contrast."""
    unsup_temperature: Positive = 1.0
    """Of the contrast between views."""

    def build(self) -> None:
        self.projector = projector(self.tail.width, self.hidden_dim, self.projection_dim)

    def project(self, features: Tensor) -> Tensor:
        with self.autocast():
            return at_least_float32(self.projector(features))

    def mixed(self, unsupervised: Tensor, supervised: Tensor) -> Tensor:
        return (1 - self.sup_weight) * unsupervised + self.sup_weight * supervised

    def cluster(self, embeddings: Tensor, k: int, options: EvaluateSettings, quick: bool = False) -> Tensor:
        restarts = 1 if quick else options.restarts or 100
        return semi_supervised_kmeans(embeddings, self.task.labels, k, seed=self.task.seed, restarts=restarts)
