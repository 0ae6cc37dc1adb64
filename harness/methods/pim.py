from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor

from harness.bounds import Count, NonNegative, Positive
from harness.methods import KMeans, Request
from harness.methods.gcd import GCD
from harness.methods.losses import labelled_cross_entropy

_WEIGHTS = [step / 20 for step in range(1, 21)]
_START_RESTARTS, _START_PASSES = 100, 100


@dataclass(frozen=True)
class InformationMaximisation(KMeans):
    """A linear classifier on fixed embeddings, fitted to be sure of each image and to use every class."""

    name: ClassVar[str] = "information maximisation"
    has_centres: ClassVar[bool] = False
    source_of_k: ClassVar[str] = "fits on the labelled images"

    entropy_weight: float | None = None
    steps: int = 1000
    scale: float = 25.0
    lr: float = 1e-3
    weight_decay: float = 0.01

    def cluster(self, embeddings: Tensor, request: Request) -> Tensor:
        starts = request.starts(embeddings, request.restarts(_START_RESTARTS))
        _, centres = min((settled(embeddings, request.labels, start) for start in starts), key=lambda one: one[0])
        if not request.quick:
            weight = self.entropy_weight
            if weight is None:
                weight = self.search(embeddings, request, self.centres(embeddings, request)[1])[0]
            centres = self.fit(embeddings, request.labels, centres, weight, uses_labels=True)
        return (embeddings @ centres.T).argmax(1)

    def estimate_k(self, embeddings: Tensor, request: Request) -> int:
        """Our reading: each K gets half a fit, from the centres of k-means and without the labels."""
        half = replace(self, steps=max(self.steps // 2, 1))

        def clusters_at(k: int) -> Tensor:
            centres = self.centres(embeddings, replace(request, k=k))[1]
            return (embeddings @ half.fit(embeddings, request.labels, centres, 1.0, uses_labels=False).T).argmax(1)

        return request.best_k(clusters_at)

    def search(self, embeddings: Tensor, request: Request, classifier: Tensor) -> tuple[float, list[float]]:
        """The weight that fits the labels best without seeing them, and each weight's accuracy in percent."""
        percents = []
        for weight in _WEIGHTS:  # as in the authors' code, each fit goes on from the one before
            classifier = self.fit(embeddings, request.labels, classifier, weight, uses_labels=False)
            percents.append(round(100 * request.accuracy((embeddings @ classifier.T).argmax(1)), 2))
        return _WEIGHTS[percents.index(max(percents[1:]), 1)], percents

    @torch.enable_grad()
    def fit(self, embeddings: Tensor, labels: Tensor, start: Tensor, weight: float, uses_labels: bool) -> Tensor:
        classifier = start.clone().requires_grad_()
        optimizer = torch.optim.Adam([classifier], self.lr, weight_decay=self.weight_decay)
        for _ in range(self.steps):
            optimizer.zero_grad()
            self.loss(embeddings.detach(), labels, classifier, weight, uses_labels).backward()
            optimizer.step()
        return classifier.detach()

    def loss(self, embeddings: Tensor, labels: Tensor, classifier: Tensor, weight: float, uses_labels: bool) -> Tensor:
        scores = self.scale * embeddings @ classifier.T
        shares = scores.softmax(1)
        mean, own = shares.mean(0), shares[labels < 0] + 2**-52
        free = (mean * (mean + 1e-12).log()).sum() - weight * (own * own.log()).sum(1).mean()
        return free + labelled_cross_entropy(scores, labels) if uses_labels else free


def settled(embeddings: Tensor, labels: Tensor, centres: Tensor) -> tuple[float, Tensor]:
    """PIM's own semi-supervised k-means: the lowest sum of distances that it meets, and its last centres."""
    distances, nearest = torch.cdist(embeddings, centres).min(1)
    lowest, clusters = distances.sum().item(), torch.arange(len(centres), device=labels.device)
    for _ in range(_START_PASSES - 1):
        members = (clusters[:, None] == labels.where(labels >= 0, nearest)).to(embeddings)
        sizes = members.sum(1, keepdim=True)
        centres, before = torch.where(sizes > 0, members @ embeddings / sizes, centres), nearest
        distances, nearest = torch.cdist(embeddings, centres).min(1)
        lowest = min(lowest, distances.sum().item())
        if torch.equal(nearest, before):
            break
    return lowest, centres


class PIM(GCD, stackable=True):
    """GCD's training, and then information maximisation in place of its k-means (Chiaroni et al., ICCV 2023)."""

    name, title = "pim", "PIM"
    tasks = ("gcd",)
    ignores = ("dataset.scored_on",)  # its classifier is fitted on the images that it sorts

    entropy_weight: NonNegative | Literal["searched"] = "searched"
    """This weights each image's own entropy. The search tries 20 values on the labelled images, with a fit for each."""
    fit_steps: Count = 1000
    """A fit of the classifier takes this many steps of Adam, each on all the images."""
    scale: Positive = 25.0
    """The classifier's outputs are multiplied by this before the softmax."""

    def build_clusterer(self) -> InformationMaximisation:
        weight = None if self.entropy_weight == "searched" else self.entropy_weight
        return InformationMaximisation(entropy_weight=weight, steps=self.fit_steps, scale=self.scale)
