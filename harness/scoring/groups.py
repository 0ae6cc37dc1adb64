"""What a run needs, besides its weights, to sort images that it has never seen. No hidden label goes into it."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import pad

from harness.files import replacing
from harness.methods.base import Method


@dataclass(frozen=True, eq=False)
class Groups:
    """A method that clusters has the `centres` of its embeddings. For one that classifies, a group is a logit."""

    names: list[str]
    is_new: list[bool]
    centres: Tensor | None

    @classmethod
    def of(
        cls, method: Method, features: Tensor, clusters: np.ndarray, labels: np.ndarray, known: list[str]
    ) -> "Groups":
        """From the training images. The new groups are numbered from the largest."""
        if (logits := method.logits(features[:1])) is not None:
            centres, size, classes = None, logits.shape[1], dict(enumerate(known))
        else:
            clusters, embeddings = np.unique(clusters, return_inverse=True)[1], method.embed(features).cpu()
            size = int(clusters.max()) + 1
            centres = torch.stack([embeddings[clusters == cluster].mean(0) for cluster in range(size)])
            classes = _classes_of_clusters(clusters, labels, known)
        by_size = np.argsort(-np.bincount(clusters, minlength=size), kind="stable")
        unused = (name for number in count(1) if (name := f"new_{number}") not in known)
        names = classes | {group: next(unused) for group in by_size.tolist() if group not in classes}
        return cls([names[group] for group in range(size)], [group not in classes for group in range(size)], centres)

    def choose(self, method: Method, features: Tensor) -> tuple[Tensor, Tensor]:
        """Each image's group, and a confidence: its softmax share, or how much nearer its centre is than the next."""
        if (logits := method.logits(features)) is not None:
            confidences, groups = (logits / method.logit_scale).softmax(1).cpu().max(1)
            return groups, confidences
        assert self.centres is not None
        distances = pad(torch.cdist(method.embed(features).cpu(), self.centres), (0, 1), value=torch.inf)
        nearest, groups = distances.topk(2, largest=False)
        return groups[:, 0], 1 - nearest[:, 0] / nearest[:, 1].clamp_min(1e-12)

    def save(self, path: Path) -> None:
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save(vars(self), file)

    @classmethod
    def read(cls, path: Path) -> "Groups":
        return cls(**torch.load(path, "cpu", weights_only=True))


def _classes_of_clusters(clusters: np.ndarray, labels: np.ndarray, known: list[str]) -> dict[int, str]:
    """One to one, so that the most labelled images lie in their class's cluster."""
    counts = np.zeros((clusters.max() + 1, len(known)), dtype=int)
    np.add.at(counts, (clusters[labels >= 0], labels[labels >= 0]), 1)
    pairs = zip(*linear_sum_assignment(counts, maximize=True), strict=True)
    return {int(cluster): known[label] for cluster, label in pairs if counts[cluster, label]}
