from typing import Any, Literal

import torch
from torch import Tensor

from harness.bounds import Count, Fraction
from harness.methods import BalancedKMeans, Batch, Batches, ChoosesEpoch, Epoch, NeedsK, Pass, Step, build_hierarchy
from harness.methods.contrastive import Contrastive
from harness.methods.heads import Directions
from harness.methods.losses import log_odds, other_rows, other_view, sup_con


class SelEx(NeedsK, ChoosesEpoch, Contrastive, stackable=True):
    """Contrastive targets from a hierarchy of balanced clusterings (Rastegar et al., ECCV 2024)."""

    name, title = "selex", "SelEx"
    presets = {
        "any": {"train.weight_decay": 0.0001, "backbone.trainable_blocks": 2},
        "cars": {"backbone.trainable_blocks": 3},
        "herbarium19": {"method.balanced": False},
        **{name: {"method.alpha": 0.5} for name in ("aircraft", "pets")},
        # The authors did not run Fashion-MNIST. It takes the settings of the other coarse sets.
        **{name: {"method.alpha": 0.1} for name in ("cifar10", "cifar100", "imagenet100", "fashion_mnist")},
    }
    trains_on = Batches(sampler="mostly_labelled", before_epoch=Pass(views=1))
    authors_rule = "test_kmeans_one_start"

    output_dim: Count = 65536
    """The head's last layer has this width."""
    alpha: Fraction = 1.0
    """The soft targets make up this share of the unsupervised target."""
    balanced: bool = True
    """The clusters start at equal sizes. Turn this off for long-tailed data."""
    pseudo_labels: Literal["aligned", "published"] = "aligned"
    """`published` restores the authors' misaligned pseudo-labels, which leak classes through file order."""

    def build(self) -> None:
        super().build()
        self.directions = Directions(self.projection_dim, self.output_dim)
        self.file_order = self.task.file_order() if self.pseudo_labels == "published" else None

    def begin_epoch(self, epoch: Epoch) -> dict[str, Any]:
        task = self.task
        order = torch.arange(len(task.labels), device=task.labels.device)
        if self.file_order is not None:
            order = (self.file_order + len(order) * (task.labels < 0)).argsort()
        hierarchy = build_hierarchy(
            self.embed(epoch.features[0])[order],
            task.labels[order],
            task.known_classes,
            task.classes,
            seed=task.seed_for("hierarchy", epoch.index),
            balanced=self.balanced,
            aligned=self.pseudo_labels == "aligned",
        )
        return vars(hierarchy) | {"labels": hierarchy.labels[:, order.argsort()]}

    def step(self, batch: Batch) -> Step:
        features = self.features(batch.inputs)
        projections = self.project(features)
        pseudo_labels = batch.state["labels"][:, batch.indices]
        widths = [self.output_dim // 2 ** (level + 1) for level in range(len(pseudo_labels))]
        with self.autocast():
            similarities = self.directions.similarities(projections, widths)
        targets = soft_targets(separations(features.detach(), pseudo_labels, batch.state["gaps"]))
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

    def build_clusterer(self) -> BalancedKMeans:
        return BalancedKMeans(balanced=self.balanced)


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
