"""How near an image lies to a run's groups: which group its neighbours are in, and whether it fits any."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from harness.clustering.anchored import cluster_sums
from harness.clustering.neighbours import SAME_IMAGE, Whitening

_NEAREST_MEMBERS = 3
# Tukey's fence for outliers, in interquartile ranges.
_FENCE = 1.5


@dataclass(frozen=True, eq=False)
class Reach:
    """An image fits if its cosine with some group's mean is at least `least_cosine`."""

    means: Tensor
    least_cosine: float

    @classmethod
    def of(cls, embeddings: Tensor, clusters: Tensor) -> "Reach":
        units, clusters = normalize(embeddings.cpu().float(), dim=1), clusters.unique(return_inverse=True)[1]
        means = normalize(cluster_sums(units, clusters, int(clusters.max()) + 1), dim=1)
        low, high = (units @ means.T).amax(1).quantile(torch.tensor([0.25, 0.75])).tolist()
        return cls(means, low - _FENCE * (high - low) - SAME_IMAGE)

    def holds(self, embedding: Tensor) -> bool:
        return bool((self.means @ normalize(embedding.cpu().float(), dim=0)).max() >= self.least_cosine)


@dataclass(frozen=True, eq=False)
class Members:
    """The training images, for clusters that their centres would not speak for."""

    mean: Tensor
    matrix: Tensor
    units: Tensor
    clusters: Tensor

    @classmethod
    def of(cls, embeddings: Tensor, clusters: Tensor, labels: Tensor) -> "Members":
        whitening = Whitening.of(embeddings, labels)
        return cls(whitening.mean, whitening.matrix, whitening(embeddings), clusters)

    def choose(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """The group whose nearest members are nearest, and by how much. A training image stays in its own group."""
        distances = (1 - Whitening(self.mean, self.matrix)(embeddings) @ self.units.T).clamp_min(0)
        least, nearest = distances.min(1)
        is_itself = least < SAME_IMAGE
        distances[is_itself, nearest[is_itself]] = torch.inf
        parts = distances[:, self._by_cluster].split(self.clusters.bincount().tolist(), dim=1)
        to_groups = torch.stack([_mean_of_least(part) for part in parts], dim=1)
        groups = self.clusters[nearest].where(is_itself, to_groups.argmin(1))
        own, rival = (
            to_groups.gather(1, groups[:, None])[:, 0],
            to_groups.scatter(1, groups[:, None], torch.inf).amin(1),
        )
        return groups, (1 - own / rival.clamp_min(1e-12)).nan_to_num(0).clamp(0, 1)

    @cached_property
    def _by_cluster(self) -> Tensor:
        return self.clusters.argsort(stable=True)


def _mean_of_least(distances: Tensor) -> Tensor:
    """Of each row's few smallest finite values, or infinity if it has none."""
    least = distances.topk(min(_NEAREST_MEMBERS, distances.shape[1]), largest=False).values
    return least.where(least.isfinite(), torch.nan).nanmean(1).nan_to_num(torch.inf)
