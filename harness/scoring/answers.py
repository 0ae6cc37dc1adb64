"""Reading a method's answer from features, by its classifier where it has logits and by its clusterer otherwise."""

from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from harness.methods import KMeans, Method, Request, Spectral
from harness.recipe.schema import EvaluateSettings

# The classes that some images are known to come from.
Among = Literal["all", "old", "new"]


@dataclass(frozen=True, eq=False)
class Answers:
    """They are `quick` where a cheaper clustering will do."""

    method: Method
    options: EvaluateSettings = field(default_factory=EvaluateSettings)
    quick: bool = False

    @property
    def classes(self) -> int:
        """The run's K. Reading it here does not count as the method's reading it."""
        return self.method.task._classes

    def _request(self, k: int) -> Request:
        task = self.method.task
        return Request(k, task.labels, task.known_classes, task.seed, self.options, self.quick)

    def classifies(self, features: Tensor) -> bool:
        return self.method.logits(features[:1]) is not None

    def name(self, features: Tensor, with_labels: bool = True) -> str:
        if self.classifies(features):
            return self.method.build_classifier().name
        clusterer = self.method.build_clusterer()
        return clusterer.name if with_labels else clusterer.name_without_labels

    def for_training_images(self, features: Tensor) -> Tensor:
        """GCD's answer: a class or cluster for every training image."""
        logits = self.method.logits(features)
        return self.clusters(self.method.embed(features), self.classes) if logits is None else logits.argmax(1)

    def for_other_images(self, features: Tensor, among: Among, k: int) -> Tensor:
        """NCD's answer: a class or cluster for images that come without labels, from `k` classes."""
        method, known = self.method, self.method.task.known_classes
        if not self.classifies(features):
            return method.build_clusterer().group(method.embed(features), self._request(k))
        if among == "new" and (new_logits := method.build_classifier().new_logits):
            return new_logits(features).argmax(1)
        logits = method.logits(features)
        assert logits is not None
        return {"all": logits, "old": logits[:, :known], "new": logits[:, known:]}[among].argmax(1)

    def of_each_head(self, features: Tensor) -> list[Tensor]:
        logits_of_heads = self.method.build_classifier().logits_of_heads
        return [logits.argmax(1) for logits in logits_of_heads(features)] if logits_of_heads else []

    def clusters(self, embeddings: Tensor, k: int) -> Tensor:
        return self.method.build_clusterer().cluster(embeddings, self._request(k))

    @property
    def estimator(self) -> KMeans:
        return Spectral() if self.options.k_estimator == "spectral" else self.method.build_clusterer()

    def estimated_k(self, embeddings: Tensor) -> int:
        return self.estimator.estimate_k(embeddings, self._request(0))
