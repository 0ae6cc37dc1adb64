"""How a method's answer is read: by a classifier, or by a clusterer that carries its own name and options."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from harness.clustering.anchored import AnchoredPoints
from harness.clustering.balanced_kmeans import balanced_kmeans
from harness.clustering.estimate_k import best_fitting_k, estimate_k_by_kmeans, estimate_k_by_ward
from harness.clustering.kmeans import kmeans, kmeans_with_centres, semi_supervised_kmeans
from harness.clustering.labelled_score import labelled_accuracy
from harness.clustering.mean_shift import mean_shift_clusters
from harness.clustering.spectral import Spectrum
from harness.clustering.ward import ward_tree
from harness.recipe.schema import EvaluateSettings


@dataclass(frozen=True)
class Classifier:
    """How a method's `logits` are read.

    Attributes:
        name: A result's protocol says this.
        temperature: The logits are divided by it before a softmax gives a prediction's confidence.
        new_logits: Gives the scores of images that are known to be of new classes. By default they are the logits'
            last columns.
        logits_of_heads: Gives each head's logits, where `logits` chooses one of several.
    """

    name: str = "largest logit"
    temperature: float = 1.0
    new_logits: Callable[[Tensor], Tensor] | None = None
    logits_of_heads: Callable[[Tensor], list[Tensor]] | None = None


@dataclass(frozen=True, eq=False)
class Request:
    """What a clusterer is asked for. `labels` are those of the training images, with −1 where there is none.

    A request is `quick` where a cheaper answer will do, as for the training curves.
    """

    k: int
    labels: Tensor
    known_classes: int
    seed: int = 0
    options: EvaluateSettings = EvaluateSettings()  # noqa: RUF009  (it is frozen)
    quick: bool = False

    def restarts(self, usual: int) -> int:
        return 1 if self.quick else self.options.restarts or usual

    def accuracy(self, clusters: Tensor) -> float:
        """How well a cluster for each training image fits the visible labels, from 0 to 1."""
        return labelled_accuracy(self.labels, clusters)

    def best_k(self, clusters_at: Callable[[int], Tensor]) -> int:
        """GCD's search for the K whose clusters fit the visible labels best."""
        return best_fitting_k(clusters_at, self.labels, self.known_classes, self.options.k_max)

    def starts(self, embeddings: Tensor, restarts: int) -> Iterator[Tensor]:
        """Sets of `k` centres to begin from: the labelled classes' means, and then the picks of k-means++."""
        points = AnchoredPoints(embeddings, self.labels, self.k)
        return points.starts(points.draws(np.random.default_rng(self.seed), restarts))


@dataclass(frozen=True)
class KMeans:
    """Plain k-means, and the base of every clusterer. A subclass overrides at least `name` and `cluster`."""

    # A result's protocol says these of `cluster` and of `group`.
    name: ClassVar[str] = "k-means"
    name_without_labels: ClassVar[str] = "k-means"
    # Whether its clusters lie around their means. If not, a new image goes to the cluster of its nearest neighbours.
    has_centres: ClassVar[bool] = True
    # The `evaluate` settings that it reads.
    options: ClassVar[tuple[str, ...]] = ("k_max", "restarts")

    restarts: int = 10

    def group(self, embeddings: Tensor, request: Request) -> Tensor:
        """Cluster any images, such as a test split's, without labels."""
        return kmeans(embeddings, request.k, seed=request.seed, restarts=request.restarts(self.restarts))

    def centres(self, embeddings: Tensor, request: Request) -> tuple[Tensor, Tensor]:
        """Give the clusters of plain k-means, and their centres."""
        return kmeans_with_centres(embeddings, request.k, seed=request.seed, restarts=request.restarts(self.restarts))

    def cluster(self, embeddings: Tensor, request: Request) -> Tensor:
        """Cluster all the training images, whose visible labels may help."""
        return self.group(embeddings, request)

    @property
    def source_of_k(self) -> str:
        """A result's protocol says this of `estimate_k`."""
        return "the labelled images"

    def estimate_k(self, embeddings: Tensor, request: Request) -> int:
        """Estimate the number of classes among the training images, without reading `request.k`."""
        return estimate_k_by_kmeans(embeddings, request.labels, request.known_classes, k_max=request.options.k_max)


@dataclass(frozen=True)
class SemiSupervisedKMeans(KMeans):
    """k-means in which each labelled image stays in its class's cluster (Vaze et al., CVPR 2022)."""

    name: ClassVar[str] = "semi-supervised k-means"

    restarts_with_labels: int = 100

    def cluster(self, embeddings: Tensor, request: Request) -> Tensor:
        restarts = request.restarts(self.restarts_with_labels)
        return semi_supervised_kmeans(embeddings, request.labels, request.k, seed=request.seed, restarts=restarts)


@dataclass(frozen=True)
class BalancedKMeans(KMeans):
    """SelEx's semi-supervised k-means, whose clusters start at equal sizes if it is `balanced`."""

    name: ClassVar[str] = "balanced semi-supervised k-means"

    balanced: bool = True

    def cluster(self, embeddings: Tensor, request: Request) -> Tensor:
        labels, restarts = request.labels, request.restarts(self.restarts)
        return balanced_kmeans(
            embeddings, labels, request.k, seed=request.seed, balanced=self.balanced, restarts=restarts
        )


@dataclass(frozen=True)
class Ward(KMeans):
    """Agglomerative clustering with Ward's linkage."""

    name: ClassVar[str] = "Ward clustering"
    name_without_labels: ClassVar[str] = "Ward clustering"
    options: ClassVar[tuple[str, ...]] = ()

    def group(self, embeddings: Tensor, request: Request) -> Tensor:
        return ward_tree(embeddings).cut(request.k)

    def estimate_k(self, embeddings: Tensor, request: Request) -> int:
        return estimate_k_by_ward(embeddings, request.labels, request.known_classes)


@dataclass(frozen=True)
class MeanShiftWard(Ward):
    """CMS's inference: mean shift for as long as Ward clustering fits the labelled images better."""

    name: ClassVar[str] = "mean shift and Ward clustering"
    options: ClassVar[tuple[str, ...]] = ("mean_shift",)

    neighbours: int = 8
    alpha: float = 0.5

    def cluster(self, embeddings: Tensor, request: Request) -> Tensor:
        if request.quick:
            return self.group(embeddings, request)
        in_place = request.options.mean_shift == "in_place"
        return mean_shift_clusters(
            embeddings, request.labels, request.k, neighbours=self.neighbours, alpha=self.alpha, in_place=in_place
        )


@dataclass(frozen=True)
class Spectral(KMeans):
    """Semi-supervised k-means on the leading eigenvectors of the graph of nearest neighbours."""

    name: ClassVar[str] = "semi-supervised spectral clustering"
    name_without_labels: ClassVar[str] = "spectral clustering"
    has_centres: ClassVar[bool] = False
    source_of_k: ClassVar[str] = "the spectral estimate"

    restarts: int = 100

    def group(self, embeddings: Tensor, request: Request) -> Tensor:
        return self.cluster(embeddings, replace(request, labels=torch.full((len(embeddings),), -1)))

    def cluster(self, embeddings: Tensor, request: Request) -> Tensor:
        spectrum = Spectrum(embeddings, request.labels)
        return spectrum.clusters(request.k, request.seed, request.restarts(self.restarts)).to(embeddings.device)

    def estimate_k(self, embeddings: Tensor, request: Request) -> int:
        return Spectrum(embeddings, request.labels).estimate_k(request.known_classes, request.options.k_max).best
