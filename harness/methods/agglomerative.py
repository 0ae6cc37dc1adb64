from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from harness.evaluation.estimate_k import estimate_k_by_ward
from harness.evaluation.ward import ward_tree
from harness.methods.base import Method
from harness.recipe.schema import EvaluateSettings


@dataclass(kw_only=True, eq=False, repr=False)
class Agglomerative(Method):
    """Ward clustering of the frozen features, with no training and no labels."""

    name: ClassVar[str] = "agglomerative"
    title: ClassVar[str] = "Agglomerative"
    trains: ClassVar[bool] = False
    scoring_options: ClassVar[tuple[str, ...]] = ()
    clusters_by: ClassVar[str] = "Ward clustering"
    groups_by: ClassVar[str] = "Ward clustering"

    def group(self, embeddings: Tensor, k: int, options: EvaluateSettings, quick: bool = False) -> Tensor:
        return ward_tree(embeddings).cut(k)

    def estimate_k(self, embeddings: Tensor, options: EvaluateSettings) -> int:
        return estimate_k_by_ward(embeddings, self.task.labels, self.task.known_classes)
