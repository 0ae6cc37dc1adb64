from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import Tensor

from harness.bounds import Count
from harness.methods.base import Batch, Step
from harness.methods.contrastive import Contrastive
from harness.methods.heads import Directions
from harness.methods.losses import info_nce, sup_con


@dataclass(kw_only=True, eq=False, repr=False)
class GCD(Contrastive):
    """Contrastive training, then semi-supervised k-means (Vaze et al., CVPR 2022)."""

    name: ClassVar[str] = "gcd"
    title: ClassVar[str] = "GCD"
    authors_rule: ClassVar[str] = "test_kmeans"

    output_dim: Count = 65536
    """The width of the head's last layer."""
    selection: Literal["last", "authors"] = "last"
    """`authors` chooses the epoch by their rule, which reads hidden or test labels."""

    def build(self) -> None:
        super().build()
        self.directions = Directions(self.projection_dim, self.output_dim)

    def step(self, batch: Batch) -> Step:
        features = self.features(batch.inputs)
        projections = self.project(features)
        (similarities,) = self.directions.similarities(projections)
        return Step(*self.loss(similarities, batch.labels), features, {"projections": projections})

    def loss(self, similarities: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        terms = {
            "info_nce": info_nce(similarities / self.unsup_temperature),
            "sup_con": sup_con(similarities / self.sup_temperature, labels),
        }
        return self.mixed(terms["info_nce"], terms["sup_con"]), terms
