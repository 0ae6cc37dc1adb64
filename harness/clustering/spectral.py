"""Semi-supervised spectral clustering, and an estimate of the number of classes from how distinct its clusters are."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import diags_array, eye_array
from sklearn.metrics import silhouette_score
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn.functional import normalize

from harness.clustering.kmeans import semi_supervised_kmeans
from harness.clustering.neighbours import SAME_IMAGE, Whitening, neighbour_graph
from harness.runtime.row_blocks import blocks
from harness.utils.progress import task

# The search for K leaves each new class this many unlabelled images on average.
LEAST_MEAN_SIZE = 5
_VECTORS_FOR_A_CLUSTER, _WALK_STEPS = 2, 4
_GROWTH, _PATIENCE, _TRIAL_RESTARTS, _SILHOUETTE_ROWS = 1.12, 6, 4, 3000
# Any K that scores this share of the best score is plausible.
_PLAUSIBLE = 0.9


@dataclass(frozen=True)
class EstimatedK:
    """It `is_capped` if the largest K that could be tried is plausible, so that there may be more classes."""

    best: int
    least: int
    most: int
    is_capped: bool


class Spectrum:
    """The leading eigenvectors of the neighbours' graph. `labels` has −1 for each unlabelled row."""

    def __init__(self, x: Tensor, labels: Tensor) -> None:
        units = Whitening.of(x, labels)(x)
        # Copies of an image would be each other's only neighbours, and pass for a class.
        rows, self._places = _originals(units, labels.cpu()).unique(return_inverse=True)
        self.units, self.labels = units[rows], labels.cpu()[rows]
        graph = neighbour_graph(self.units, self.labels)
        scale = diags_array(graph.sum(axis=1).clip(1e-12) ** -0.5)
        # Shifted, so that the largest singular values are the largest eigenvalues.
        self._walk = ((scale @ graph @ scale + eye_array(len(rows))) / 2).astype(np.float32)
        self._vectors: dict[int, np.ndarray] = {}

    def coordinates(self, k: int) -> Tensor:
        """Where a short walk from each row ends. ARPACK would miss the eigenvalues that separate parts repeat."""
        wanted = min(_VECTORS_FOR_A_CLUSTER * k, len(self.units))
        computed = min(max(2 ** math.ceil(math.log2(wanted)), 64), len(self.units))
        if computed not in self._vectors:
            vectors, values, _ = randomized_svd(self._walk, computed, n_oversamples=32, n_iter=15, random_state=0)
            self._vectors = {computed: vectors * (2 * values - 1).clip(0) ** _WALK_STEPS}
        return normalize(torch.from_numpy(self._vectors[computed][:, :wanted]), dim=1)

    def clusters(self, k: int, seed: int = 0, restarts: int = 100) -> Tensor:
        """The rows labelled c stay in cluster c."""
        return self._of_originals(k, seed, restarts)[self._places]

    def _of_originals(self, k: int, seed: int, restarts: int) -> Tensor:
        return semi_supervised_kmeans(self.coordinates(k), self.labels, k, seed=seed, restarts=restarts)

    def estimate_k(self, known_classes: int, k_max: int = 1000) -> EstimatedK:
        """It tries ever larger values, until several in a row are no longer plausible."""
        most = max(min(k_max, known_classes + int((self.labels < 0).sum()) // LEAST_MEAN_SIZE), known_classes)
        tried, scores = [max(known_classes, 1)], list[float]()
        with task("Estimating K", None) as advance:
            while True:
                scores.append(self._distinctness(tried[-1]))
                advance(1)
                if tried[-1] >= most or max(scores[-_PATIENCE:]) < _PLAUSIBLE * max(scores):
                    break
                tried.append(min(max(round(tried[-1] * _GROWTH), tried[-1] + 1), most))
        smooth = np.convolve(np.pad(scores, 1, "edge"), [0.25, 0.5, 0.25], "valid")
        plausible = np.array(tried)[smooth >= _PLAUSIBLE * smooth.max()]
        return EstimatedK(tried[smooth.argmax()], int(plausible[0]), int(plausible[-1]), bool(plausible[-1] >= most))

    def _distinctness(self, k: int) -> float:
        """The product of the unlabelled rows' silhouettes in the features and in the coordinates."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.labels < 0))[:_SILHOUETTE_ROWS]
        clusters = self._of_originals(k, 0, _TRIAL_RESTARTS)[rows]
        if not 1 < len(clusters.unique()) < len(rows):
            return 0.0
        spaces = {"cosine": self.units, "euclidean": self.coordinates(k)}
        return math.prod(max(silhouette_score(x[rows], clusters, metric=name), 0.0) for name, x in spaces.items())


def _originals(units: Tensor, labels: Tensor) -> Tensor:
    """For each unlabelled row, the first row that it is a copy of, which may be itself. A labelled row is its own."""
    own = torch.arange(len(units))
    found = [(units[block] @ units.T > 1 - SAME_IMAGE).max(1) for block in blocks(len(units), len(units))]
    has_any, first = (torch.cat(part) for part in zip(*found, strict=True))
    return first.where(has_any & (labels < 0), own)
