from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize

from harness.bounds import Count, Fraction, Positive
from harness.evaluation.estimate_k import estimate_k_by_ward
from harness.evaluation.mean_shift import mean_shift_clusters
from harness.evaluation.ward import ward_tree
from harness.methods.base import Batch, Step
from harness.methods.contrastive import Contrastive
from harness.methods.heads import ROWS_AT_ONCE, Directions
from harness.methods.losses import contrast, other_rows, other_view, sup_con
from harness.recipe.schema import EvaluateSettings


@dataclass(kw_only=True, eq=False, repr=False)
class CMS(Contrastive):
    """Contrastive learning on mean-shifted embeddings, then Ward clustering (Choi, Kang and Cho, CVPR 2024)."""

    name: ClassVar[str] = "cms"
    title: ClassVar[str] = "CMS"
    views_before_epoch: ClassVar[int] = 2
    scoring_options: ClassVar[tuple[str, ...]] = ("mean_shift",)
    clusters_by: ClassVar[str] = "mean shift and Ward clustering"
    groups_by: ClassVar[str] = "Ward clustering"
    authors_rule: ClassVar[str] = "test_ward_scan"

    unsup_temperature: Positive = 0.25
    output_dim: Count = 768
    """The width of the head's last layer."""
    neighbours: Count = 8
    """The mean shift's reach, in training and inference."""
    alpha: Fraction = 0.5
    """The mean shift's step."""
    selection: Literal["last", "authors"] = "last"
    """`authors` chooses the epoch by their rule, which reads hidden or test labels."""

    def build(self) -> None:
        super().build()
        self.directions = Directions(self.projection_dim, self.output_dim)

    def embed(self, features: Tensor) -> Tensor:
        parts = [self.directions(self.project(part)) for part in features.split(ROWS_AT_ONCE)]
        return normalize(torch.cat(parts), dim=1)

    def begin_epoch(self, epoch: int, features: Tensor) -> None:
        self.bank = self.embed(features.flatten(0, 1))

    def epoch_state(self) -> dict[str, Any]:
        return {"bank": self.bank}

    def resume_epoch(self, state: dict[str, Any]) -> None:
        self.bank = state["bank"]

    def end_epoch(self) -> None:
        del self.bank

    def step(self, batch: Batch) -> Step:
        features = self.features(batch.inputs)
        projections = self.project(features)
        embeddings = normalize(self.directions(projections), dim=1)
        return Step(*self.loss(embeddings, batch.labels), features, {"projections": projections})

    def loss(self, embeddings: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        neighbour_mean = self.bank[self.nearest(embeddings)].mean(1)
        terms = {
            "cms": self.mean_shift_loss(embeddings, neighbour_mean),
            "sup_con": sup_con(embeddings @ embeddings.T / self.sup_temperature, labels),
        }
        return self.mixed(terms["cms"], terms["sup_con"]), terms

    def nearest(self, embeddings: Tensor) -> Tensor:
        """The authors drop the best match as if it were the query, although the query is not in the bank."""
        count = min(self.neighbours + 1, len(self.bank))
        return (embeddings.detach() @ self.bank.T).topk(count).indices[:, 1:]

    def mean_shift_loss(self, embeddings: Tensor, neighbour_mean: Tensor) -> Tensor:
        shifted = (1 - self.alpha) * embeddings + self.alpha * neighbour_mean
        shifted = shifted / shifted.detach().norm(dim=1, keepdim=True)
        scores = shifted @ shifted.T / self.unsup_temperature
        positives = other_view(scores)
        return contrast(scores, positives, other_rows(scores) & ~positives)

    def group(self, embeddings: Tensor, k: int, options: EvaluateSettings, quick: bool = False) -> Tensor:
        """Without mean shift, which needs labels to tell when to stop."""
        return ward_tree(embeddings).cut(k)

    def cluster(self, embeddings: Tensor, k: int, options: EvaluateSettings, quick: bool = False) -> Tensor:
        if quick:
            return self.group(embeddings, k, options)
        labels, in_place = self.task.labels, options.mean_shift == "in_place"
        return mean_shift_clusters(
            embeddings, labels, k, neighbours=self.neighbours, alpha=self.alpha, in_place=in_place
        )

    def estimate_k(self, embeddings: Tensor, options: EvaluateSettings) -> int:
        return estimate_k_by_ward(embeddings, self.task.labels, self.task.known_classes)
