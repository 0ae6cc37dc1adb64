from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from harness.bounds import Count, Fraction
from harness.evaluation.balanced_kmeans import balanced_kmeans
from harness.evaluation.hierarchy import Hierarchy, build_hierarchy
from harness.methods.base import Batch, Step
from harness.methods.contrastive import Contrastive
from harness.methods.heads import Directions
from harness.methods.losses import log_odds, other_rows, other_view, sup_con
from harness.randomness import derived_seed
from harness.recipe.schema import EvaluateSettings


@dataclass(kw_only=True, eq=False, repr=False)
class SelEx(Contrastive):
    """Contrastive targets from a hierarchy of balanced clusterings (Rastegar et al., ECCV 2024)."""

    name: ClassVar[str] = "selex"
    title: ClassVar[str] = "SelEx"
    sampler: ClassVar[str] = "mostly_labelled"
    views_before_epoch: ClassVar[int] = 1
    clusters_by: ClassVar[str] = "balanced semi-supervised k-means"
    authors_rule: ClassVar[str] = "test_kmeans_one_start"

    k: Count | Literal["known", "estimated"] = "known"
    """The number of classes to train with under GCD: the true one, a number, or an estimate."""
    k_max: Count = 1000
    """The upper end of the search for an estimated `k`."""
    output_dim: Count = 65536
    """The width of the head's last layer."""
    alpha: Fraction = 1.0
    """The soft targets' share of the unsupervised target."""
    balanced: bool = True
    """Start clusters at equal sizes. Turn it off for long-tailed data."""
    pseudo_labels: Literal["aligned", "published"] = "aligned"
    """`published` restores the authors' misaligned ones, which leak classes through file order."""
    selection: Literal["last", "authors"] = "last"
    """`authors` chooses the epoch by their rule, which reads hidden or test labels."""

    def build(self) -> None:
        super().build()
        self.directions = Directions(self.projection_dim, self.output_dim)

    @property
    def reads_file_order(self) -> bool:
        return self.pseudo_labels == "published"

    def begin_epoch(self, epoch: int, features: Tensor) -> None:
        task = self.task
        order = torch.arange(len(task.labels), device=task.labels.device)
        if task.file_order is not None:
            order = (task.file_order + len(order) * (task.labels < 0)).argsort()
        hierarchy = build_hierarchy(
            self.embed(features[0])[order],
            task.labels[order],
            task.known_classes,
            task.classes,
            seed=derived_seed(task.seed, "hierarchy", epoch),
            balanced=self.balanced,
            aligned=not self.reads_file_order,
        )
        self.hierarchy = replace(hierarchy, labels=hierarchy.labels[:, order.argsort()])

    def epoch_state(self) -> dict[str, Any]:
        return vars(self.hierarchy)

    def resume_epoch(self, state: dict[str, Any]) -> None:
        self.hierarchy = Hierarchy(**state)

    def step(self, batch: Batch) -> Step:
        features = self.features(batch.inputs)
        projections = self.project(features)
        pseudo_labels = self.hierarchy.labels[:, batch.indices]
        widths = [self.output_dim // 2 ** (level + 1) for level in range(len(pseudo_labels))]
        similarities = self.directions.similarities(projections, widths)
        targets = soft_targets(separations(features.detach(), pseudo_labels, self.hierarchy.gaps))
        loss, terms = self.loss(similarities, targets, batch.labels, pseudo_labels)
        return Step(loss, terms, features, {"projections": projections})

    def loss(
        self, similarities: list[Tensor], targets: Tensor, labels: Tensor, pseudo_labels: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """`similarities` is zzᵀ, then the same for each level's shortened z."""
        whole, *shortened = (-distances(products) for products in similarities)
        targets = (1 - self.alpha) * other_view(whole).to(whole.dtype) + self.alpha * targets
        others = other_rows(whole)
        levels = [
            sup_con(scores / self.sup_temperature, clusters)
            for scores, clusters in zip(shortened, pseudo_labels, strict=True)
        ]
        terms = {
            "unsupervised": -(targets * log_odds(whole / self.unsup_temperature, others) * others).sum(1).mean(),
            "sup_con": sup_con(whole / self.sup_temperature, labels),
        }
        supervised = terms["sup_con"] + sum(loss / 2 ** (level + 1) for level, loss in enumerate(levels))
        terms |= {f"level_{level}": loss for level, loss in enumerate(levels)}
        return self.mixed(terms["unsupervised"], supervised / 2), terms

    def cluster(self, embeddings: Tensor, k: int, options: EvaluateSettings, quick: bool = False) -> Tensor:
        task, restarts = self.task, 1 if quick else options.restarts or 10
        return balanced_kmeans(embeddings, task.labels, k, seed=task.seed, balanced=self.balanced, restarts=restarts)


def distances(products: Tensor) -> Tensor:
    """Euclidean distances from dot products, with no gradient where they are zero."""
    squared = products.diagonal()[:, None] + products.diagonal() - 2 * products
    apart = squared > 0
    return squared.where(apart, 1).sqrt() * apart


def separations(features: Tensor, pseudo_labels: Tensor, gaps: list[Tensor]) -> Tensor:
    """For rows i and j, the sum of 2^−level over the levels at which they lie farther apart than j's cluster's gap."""
    apart = distances(features @ features.T)
    beyond = [apart > gap[clusters.repeat(2)] for clusters, gap in zip(pseudo_labels, gaps, strict=True)]
    return torch.stack([flags.to(apart.dtype) / 2**level for level, flags in enumerate(beyond)]).sum(0)


def soft_targets(separation: Tensor) -> Tensor:
    """As in the authors' code, column j is divided by the sum of row j."""
    totals = separation.sum(1)
    return (separation / totals).where(totals > 0, 0)
