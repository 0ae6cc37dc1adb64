"""The settings, projector and clustering that GCD and its descendants share."""

from torch import Tensor

from harness.bounds import Count, Fraction, Positive
from harness.methods import (
    KMeans,
    Method,
    SemiSupervisedKMeans,
    at_least_float32,
)
from harness.methods.heads import projector


class Contrastive(Method):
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

    def build_clusterer(self) -> KMeans:
        return SemiSupervisedKMeans()
