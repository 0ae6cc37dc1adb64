"""The graph of nearest neighbours among some features, once the visible labels have said which directions matter."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor
from torch.nn.functional import normalize

from harness.clustering.anchored import cluster_sums
from harness.runtime.row_blocks import blocks, checked_features, checked_labels

NEIGHBOURS = 15
# Rounding moves an image's own feature by less than this cosine distance.
SAME_IMAGE = 1e-5
# A few labelled images estimate a covariance badly, so most of it is replaced by its mean variance.
_SHRINKAGE = 0.8


@dataclass(frozen=True, eq=False)
class Whitening:
    """It centres features, and shrinks the directions in which the images of one labelled class differ."""

    mean: Tensor
    matrix: Tensor

    @classmethod
    def of(cls, x: Tensor, labels: Tensor) -> "Whitening":
        """On the CPU, like all that is computed from it."""
        x = checked_features(x).cpu()
        labels = checked_labels(labels, x)
        rows, classes = x[labels >= 0].double(), labels[labels >= 0].unique(return_inverse=True)[1]
        sizes, identity = classes.bincount(), torch.eye(x.shape[1], dtype=torch.float64)
        residuals = rows - (cluster_sums(rows, classes, len(sizes)) / sizes[:, None])[classes]
        scatter = residuals.T @ residuals
        relative = scatter * len(scatter) / scatter.trace() if scatter.trace() > 1e-12 else identity
        variances, directions = torch.linalg.eigh(relative.lerp(identity, _SHRINKAGE))
        return cls(x.mean(0), (directions * variances.rsqrt()).to(x.dtype))

    def __call__(self, x: Tensor) -> Tensor:
        return normalize((x.cpu() - self.mean) @ self.matrix, dim=1)


def neighbour_graph(units: Tensor, labels: Tensor) -> csr_array:
    """Symmetric weights, which fall with a neighbour's rank. Labels join a class, and cut it from the others."""
    labels, count, parts = labels.cpu(), min(NEIGHBOURS, len(units) - 1), []
    for block in blocks(len(units), len(units)):
        cosines, own = units[block] @ units.T, labels[block, None]
        cosines[(own >= 0) & (labels >= 0) & (own != labels)] = -torch.inf
        cosines.diagonal(block.start).fill_(-torch.inf)
        parts.append(cosines.topk(count))
    cosines, nearest = (torch.cat(part) for part in zip(*parts, strict=True))
    by_rank = 1 / np.arange(1, count + 1)
    places = np.arange(len(units)).repeat(count), nearest.flatten().numpy()
    links = csr_array(((by_rank * cosines.isfinite().numpy()).ravel(), places), shape=(len(units),) * 2)
    return (links + links.T) / 2 + by_rank.sum() * _classmates(labels.numpy())


def _classmates(labels: np.ndarray) -> csr_array:
    """Each labelled row spreads a weight of 1 over the others of its class."""
    members = _membership(labels)
    pairs = members @ members.T - diags_array((labels >= 0).astype(float))
    return csr_array(diags_array(1 / pairs.sum(axis=1).clip(1)) @ pairs)


def _membership(clusters: np.ndarray) -> csr_array:
    rows = np.flatnonzero(clusters >= 0)
    return csr_array((np.ones(len(rows)), (rows, clusters[rows])), shape=(len(clusters), max(clusters.max() + 1, 1)))


def cohesion(graph: csr_array, clusters: np.ndarray, k: int) -> float:
    """The share of a cluster's links that stay within it, averaged over `k` clusters. An empty one counts as 0."""
    members = _membership(clusters)
    between = members.T @ graph @ members
    totals = between.sum(axis=1)
    return float((between.diagonal()[totals > 0] / totals[totals > 0]).sum() / max(k, (totals > 0).sum()))
