from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from harness.evaluation.kmeans import kmeans
from harness.methods.base import Method
from harness.recipe.schema import EvaluateSettings


@dataclass(kw_only=True, eq=False, repr=False)
class KMeans(Method):
    """Plain k-means on the frozen features, with no training and no labels."""

    name: ClassVar[str] = "kmeans"
    title: ClassVar[str] = "k-means"
    trains: ClassVar[bool] = False
    scoring_options: ClassVar[tuple[str, ...]] = ("k_max", "restarts")
    clusters_by: ClassVar[str] = "k-means"

    def cluster(self, embeddings: Tensor, k: int, options: EvaluateSettings, quick: bool = False) -> Tensor:
        return kmeans(embeddings, k, seed=self.task.seed, restarts=options.restarts or 10)
