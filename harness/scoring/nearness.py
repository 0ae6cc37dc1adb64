"""How near an image lies to a run's groups: which group its neighbours are in, and whether it fits any."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from harness.clustering.anchored import cluster_sums
from harness.clustering.neighbours import Whitening

_NEAREST_MEMBERS = 3
# Rounding moves an image's own feature by less than this cosine distance.
_SAME_IMAGE = 1e-6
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
        return cls(means, low - _FENCE * (high - low) - _SAME_IMAGE)

    def holds(self, embedding: Tensor) -> bool:
        return bool((self.means @ normalize(embedding.cpu().float(), dim=0)).max() >= self.least_cosine)


@dataclass(frozen=True, eq=False)
class Members:
    """The training images, for clusters that follow chains of neighbours, and so have no centre to speak for them."""

    mean: Tensor
    matrix: Tensor
    units: Tensor
    clusters: Tensor

    @classmethod
    def of(cls, embeddings: Tensor, clusters: Tensor, labels: Tensor) -> "Members":
        whitening = Whitening.of(embeddings, labels)
        return cls(whitening.mean, whitening.matrix, whitening(embeddings), clusters)

    def choose(self, embedding: Tensor) -> tuple[int, float]:
        """The group whose nearest members are nearest, and by how much. A training image stays in its own group."""
        distances = (1 - self.units @ Whitening(self.mean, self.matrix)(embedding[None])[0]).clamp_min(0)
        order = distances.argsort(stable=True)
        is_itself = bool(distances[order[0]] < _SAME_IMAGE)
        others, count = order[int(is_itself) :], int(self.clusters.max()) + 1
        to_groups = _means_of_first(distances[others], self.clusters[others], count)
        group = int(self.clusters[order[0]] if is_itself else to_groups.argmin())
        rival = pad(to_groups.index_fill(0, torch.tensor(group), torch.inf), (0, 1), value=torch.inf).min()
        return group, float((1 - to_groups[group] / rival.clamp_min(1e-12)).nan_to_num(0).clamp(0, 1))


def _means_of_first(distances: Tensor, clusters: Tensor, count: int) -> Tensor:
    """For each cluster, the mean of its first few distances, or infinity if it has none."""
    clusters, order = clusters.sort(stable=True)
    is_first = torch.arange(len(clusters)) - torch.searchsorted(clusters, clusters) < _NEAREST_MEMBERS
    sums = clusters[is_first].bincount(distances[order][is_first], count)
    return (sums / clusters[is_first].bincount(minlength=count)).nan_to_num(torch.inf, torch.inf)
