from torch import Tensor

from harness.bounds import Count
from harness.methods import (
    Batch,
    ChoosesEpoch,
    Step,
)
from harness.methods.contrastive import Contrastive
from harness.methods.heads import Directions
from harness.methods.losses import info_nce, sup_con


class GCD(ChoosesEpoch, Contrastive, stackable=True):
    """Contrastive training, then semi-supervised k-means (Vaze et al., CVPR 2022)."""

    name, title = "gcd", "GCD"
    authors_rule = "test_kmeans"

    output_dim: Count = 65536
    """The head's last layer has this width."""

    def build(self) -> None:
        super().build()
        self.directions = Directions(self.projection_dim, self.output_dim)

    def step(self, batch: Batch) -> Step:
        features = self.features(batch.inputs)
        projections = self.project(features)
        with self.autocast():
            (similarities,) = self.directions.similarities(projections)
        return Step(*self.loss(similarities, batch.labels), features, {"projections": projections})

    def loss(self, similarities: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        terms = {
            "info_nce": info_nce(similarities / self.unsup_temperature),
            "sup_con": sup_con(similarities / self.sup_temperature, labels),
        }
        return self.mixed(terms["info_nce"], terms["sup_con"]), terms
