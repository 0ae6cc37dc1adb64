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
    """The head's hidden layers have this width."""
    projection_dim: Count = 256
    """The head's projection has this width."""
    sup_weight: Fraction = 0.35
    """The supervised terms take this share of the loss, and the unsupervised terms take the rest."""
    sup_temperature: Positive = 0.07
    """This is the temperature of the supervised contrastive loss."""
    unsup_temperature: Positive = 1.0
    """This is the temperature of the contrastive loss between an image's views."""

    def build(self) -> None:
        self.projector = projector(self.tail.width, self.hidden_dim, self.projection_dim)

    def project(self, features: Tensor) -> Tensor:
        with self.autocast():
            return at_least_float32(self.projector(features))

    def mixed(self, unsupervised: Tensor, supervised: Tensor) -> Tensor:
        return (1 - self.sup_weight) * unsupervised + self.sup_weight * supervised

    def build_clusterer(self) -> KMeans:
        return SemiSupervisedKMeans()
