from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize

from harness.bounds import Count, Fraction, Positive
from harness.methods import (
    Batch,
    Batches,
    ChoosesEpoch,
    Epoch,
    KMeans,
    MeanShiftWard,
    Pass,
    Spectral,
    Step,
)
from harness.methods.contrastive import Contrastive
from harness.methods.heads import ROWS_AT_ONCE, Directions
from harness.methods.losses import contrast, other_rows, other_view, sup_con

# The authors ran CIFAR-100 and ImageNet-100. The other coarse sets take the same settings.
_COARSE = {"train.lr": 0.01, "train.lr_floor_ratio": 0.001, "method.unsup_temperature": 0.3}


class CMS(ChoosesEpoch, Contrastive, stackable=True):
    """Contrastive learning on mean-shifted embeddings, then Ward clustering (Choi, Kang and Cho, CVPR 2024)."""

    name, title = "cms", "CMS"
    presets = {
        "any": {"train.lr": 0.05, "train.lr_floor_ratio": 0.005},
        **dict.fromkeys(["cifar100", "imagenet100", "cifar10", "fashion_mnist"], _COARSE),
    }
    trains_on = Batches(before_epoch=Pass(views=2))
    authors_rule = "test_ward_scan"

    unsup_temperature: Positive = 0.25
    output_dim: Count = 768
    """The head's last layer has this width."""
    neighbours: Count = 8
    """The mean shift averages over this many nearest neighbours, in training and inference."""
    alpha: Fraction = 0.5
    """The mean shift moves each embedding this share of the way to its neighbours' mean."""
    inference: Literal["mean_shift", "spectral"] = "mean_shift"
    """With `spectral`, the answer is spectral clustering of the backbone's features, in place of the authors' way."""

    def build(self) -> None:
        super().build()
        self.directions = Directions(self.projection_dim, self.output_dim)

    def embed(self, features: Tensor) -> Tensor:
        return super().embed(features) if self.inference == "spectral" else self._through_head(features)

    def _through_head(self, features: Tensor) -> Tensor:
        parts = [self.directions(self.project(part)) for part in features.split(ROWS_AT_ONCE)]
        return normalize(torch.cat(parts), dim=1)

    def begin_epoch(self, epoch: Epoch) -> dict[str, Tensor]:
        embed = self._through_head if self.inference == "spectral" else self.embed
        return {"bank": embed(epoch.features.flatten(0, 1))}

    def step(self, batch: Batch) -> Step:
        features = self.features(batch.inputs)
        projections = self.project(features)
        embeddings = normalize(self.directions(projections), dim=1)
        return Step(*self.loss(embeddings, batch.labels, batch.state["bank"]), features, {"projections": projections})

    def loss(self, embeddings: Tensor, labels: Tensor, bank: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        neighbour_mean = bank[self.nearest(embeddings, bank)].mean(1)
        terms = {
            "cms": self.mean_shift_loss(embeddings, neighbour_mean),
            "sup_con": sup_con(embeddings @ embeddings.T / self.sup_temperature, labels),
        }
        return self.mixed(terms["cms"], terms["sup_con"]), terms

    def nearest(self, embeddings: Tensor, bank: Tensor) -> Tensor:
        """The authors drop the best match as if it were the query, although the query is not in the bank."""
        count = min(self.neighbours + 1, len(bank))
        return (embeddings.detach() @ bank.T).topk(count).indices[:, 1:]

    def mean_shift_loss(self, embeddings: Tensor, neighbour_mean: Tensor) -> Tensor:
        shifted = (1 - self.alpha) * embeddings + self.alpha * neighbour_mean
        shifted = shifted / shifted.detach().norm(dim=1, keepdim=True)
        scores = shifted @ shifted.T / self.unsup_temperature
        positives = other_view(scores)
        return contrast(scores, positives, other_rows(scores) & ~positives)

    def build_clusterer(self) -> KMeans:
        if self.inference == "spectral":
            return Spectral()
        return MeanShiftWard(neighbours=self.neighbours, alpha=self.alpha)
