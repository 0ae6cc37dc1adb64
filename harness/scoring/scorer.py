"""Turning a run's features into accuracies and diagnostics."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.sparse import csr_array
from torch import Tensor

from harness.clustering.neighbours import cohesion
from harness.data.held_out import HeldOut
from harness.data.split import UNLABELLED, Split
from harness.methods.base import Method
from harness.methods.given import CLASSES, EARLIER_TRUE_K
from harness.metrics.spectrum import Spectrum, spectrum
from harness.recipe import Run
from harness.recipe.components import Component
from harness.recipe.schema import COHESION
from harness.scoring.answers import Answers
from harness.scoring.attention import attention_examples
from harness.scoring.diagnostics import feature_sample
from harness.scoring.groups import Groups
from harness.scoring.heat_maps import examples, heat_maps
from harness.scoring.own_metrics import Scored, values_of
from harness.scoring.protocols import Features, Shares, protocol_of
from harness.scoring.selection import RULES, Merit
from harness.store.arrays import Arrays
from harness.store.diagnostics import Confusion


@dataclass(frozen=True)
class Score:
    """`fields` go into the journal. `predictions` has a cluster for every training image, in the reader's order."""

    fields: dict[str, Any]
    predictions: np.ndarray
    groups: Groups | None = None
    heat_maps: Image.Image | None = None
    confusion: Confusion | None = None


class Scorer:
    def __init__(self, split: Split, task: str = "gcd", held_out: HeldOut | None = None) -> None:
        self._split, self._held_out, self._protocol = split, held_out, protocol_of(task, split)
        self._task, self._knows_k = task, not split.holds_out and bool((split.truth != UNLABELLED).all())
        # Of the frozen features. It is given to the scorer of a search's trials that hold out no label.
        self.neighbours: csr_array | None = None

    @property
    def scores_test_split(self) -> bool:
        return self._split.test is not None

    def oracle(self, budget: int) -> Callable[[set[int], Sequence[int]], Tensor]:
        """It answers a run, and adds to the images that the run has `asked` about. Asking again is free."""

        def answer(asked: set[int], images: Sequence[int]) -> Tensor:
            indices = np.arange(len(self._split.truth))[np.array(images, dtype=int)]
            wanted = asked | set(indices[self._split.training.labels[indices] == UNLABELLED].tolist())
            if len(wanted) > budget:
                raise ValueError(f"it has asked for {len(wanted)} labels, and method.label_budget is {budget}")
            asked.update(wanted)
            return torch.from_numpy(self._split.truth[indices])

        return answer

    def of(self, method: Method) -> "Scorer":
        """The scorer that leaves out the images whose labels this method was given."""
        if not method.task.asked:
            return self
        truth = self._split.truth.copy()
        truth[sorted(method.task.asked)] = UNLABELLED
        scorer = Scorer(replace(self._split, truth=truth), self._task, self._held_out)
        scorer._knows_k = self._knows_k
        return scorer

    def file_order(self) -> Tensor:
        """Files are often sorted by class, so a run that asks for this is marked as using hidden labels."""
        return torch.from_numpy(self._split.file_order)

    def merit(self, rule_name: str, method: Method, features: Tensor) -> Merit:
        rule = RULES[rule_name]
        truth = self._held_out.truth if rule.reads_test_split and self._held_out else self._split.truth
        return rule.judge(method, features, truth)

    def during_training(self, run: Run, method: Method, features: Features) -> dict[str, float]:
        verdict = self._protocol.judge(answers := Answers(method, run.evaluate, quick=True), features)
        metrics = self._percent(verdict.shares) | self._cohesion(verdict.clusters, answers.classes)
        metrics |= _diagnostics(spectrum(self._protocol.for_spectrum(features)))
        if run.evaluate.k == "estimated" and self._split.holds_out:
            # A search that is not told the number of classes must not prune by it either.
            metrics |= self.with_estimated_k(run, method, features, [], None).fields["metrics"]
        return metrics

    def with_known_k(self, run: Run, method: Method, features: Features, marks: list[str]) -> Score:
        """The main protocol. A method that needs K beforehand uses the K that it was trained with."""
        answers = Answers(method, run.evaluate)
        verdict = self._protocol.judge(answers, features)
        found = spectrum(self._protocol.for_spectrum(features))
        metrics = (
            self._percent(verdict.shares) | self._cohesion(verdict.clusters, answers.classes) | _diagnostics(found)
        )
        if run.settings.get("method.k") == "estimated" or not self._split.training.classes:
            metrics |= self._at_estimated_k(verdict.answers, answers.classes)
        how = self._protocol.describe(run, answers, features)
        how += _earlier_true_k(run, method) * (run.settings.get("method.k", "known") != "known")
        score = self._score(run, verdict.clusters, metrics, how, marks, eigenvalues=found.eigenvalues.tolist())
        score = self._with_confusion(score, verdict.answers, "known")
        score = replace(score, groups=groups_of(self._split, method, features.training, verdict.clusters))
        has_heat_maps = run.batches.reads == "maps" and not self._split.holds_out
        return self._with_heat_maps(score, method) if has_heat_maps else score

    def with_estimated_k(self, run: Run, method: Method, features: Features, marks: list[str], k: int | None) -> Score:
        """Under GCD alone. `k` is given where the authors' selection rule has chosen it."""
        answers, chosen_k = Answers(method, run.evaluate), run.settings.get("method.k")
        if chosen_k == "estimated":
            k, clusters = answers.classes, answers.for_training_images(features.training)
            how = "estimated K: the one trained with"
        else:
            embeddings, clusterer = method.embed(features.training), method.build_clusterer()
            how = f"estimated K: from {'the test split' if k else answers.estimator.source_of_k}, {clusterer.name}"
            if chosen_k or CLASSES in method.task.disclosed:
                how += f", after training with {'a given' if isinstance(chosen_k, int) else 'the true'} K"
            k = k or answers.estimated_k(embeddings)
            clusters = answers.clusters(embeddings, k)
        how += _earlier_true_k(run, method) * ("the true K" not in how)
        found = clusters.cpu().numpy()
        score = self._score(run, found, self._at_estimated_k(found, k), how, marks)
        return self._with_confusion(score, found, "estimated")

    def feature_sample(self, features: Features) -> Arrays | None:
        truth, rows = self._protocol.scored[1], features.training if features.test is None else features.test
        if self._split.holds_out or (truth == UNLABELLED).all():
            return None
        return feature_sample(truth, rows, self._split.training.known_classes)

    def attention(self, run: Run, method: Method) -> Arrays:
        images, truth = self._protocol.scored
        return attention_examples(method, run.reads_pixels, truth, images)

    def with_metric(self, metric: Component, features: Features, predictions: np.ndarray) -> dict[str, Any]:
        """A journal's fields for a user's metric of the main protocol's `predictions`."""
        split = self._split
        has_truth, hidden = split.truth != UNLABELLED, split.training.labels == UNLABELLED
        chosen = has_truth & hidden if hidden.any() else has_truth
        rows = features.training.cpu().numpy()[chosen]
        scored = Scored(split.truth[chosen], predictions[split.file_order][chosen], rows, split.training.known_classes)
        return {
            "metrics": values_of(metric, scored) if chosen.any() else {},
            "protocol": "",
            "uses_hidden_labels": False,
        }

    def _score(
        self, run: Run, clusters: np.ndarray, metrics: dict[str, float], how: str, marks: list[str], **more: Any
    ) -> Score:
        marks = marks + ["settings chosen on hidden labels by an oracle search"] * run.is_tuned_by_oracle
        fields = {"metrics": metrics, "protocol": ", ".join([how, *marks]), "uses_hidden_labels": bool(marks), **more}
        return Score(fields, clusters[self._split.file_order.argsort()])

    def _with_confusion(self, score: Score, answers: np.ndarray, kind: str) -> Score:
        if not (confusion := self._protocol.confusion(answers)):
            return score
        metrics = score.fields["metrics"] | confusion.named_metrics(kind)
        return replace(score, fields=score.fields | {"metrics": metrics}, confusion=confusion)

    def _with_heat_maps(self, score: Score, method: Method) -> Score:
        (images, truth), known = self._protocol.scored, self._split.training.known_classes
        pairs = examples(truth, known)
        if (picture := heat_maps(method, images, list(pairs.values()))) is None:
            return score
        names = [self._split.class_names[label] + " (new)" * (label >= known) for label in pairs]
        return replace(score, fields=score.fields | {"heat_maps": names}, heat_maps=picture)

    def _at_estimated_k(self, clusters: np.ndarray, k: int) -> dict[str, float]:
        classes = self._split.training.classes
        percents = self._percent(self._protocol.shares(clusters))
        error = {"k_error": 100 * abs(k - classes) / classes} if self._knows_k else {}
        return {f"{name}_estimated_k": value for name, value in percents.items()} | {"k_estimated": k} | error

    def _cohesion(self, clusters: np.ndarray, k: int) -> dict[str, float]:
        return {} if self.neighbours is None else {COHESION: 100 * cohesion(self.neighbours, clusters, k)}

    def _percent(self, shares: Shares) -> dict[str, float]:
        prefix = "held_out_" * self._split.holds_out  # so that nobody takes it for the true accuracy
        return {f"{prefix}acc_{name}": 100 * share for name, share in shares.items() if not math.isnan(share)}


def _earlier_true_k(run: Run, method: Method) -> str:
    was_told = EARLIER_TRUE_K in method.task.disclosed and run.reader.facts["has_truth"]
    return ", after a stage that had the true K" * was_told


def groups_of(split: Split, method: Method, features: Tensor, clusters: np.ndarray) -> Groups:
    training = split.training
    return Groups.of(method, features, clusters, training.labels, split.class_names[: training.known_classes])


def _diagnostics(found: Spectrum) -> dict[str, float]:
    largest = {f"eigenvalue_{rank}": float(value) for rank, value in enumerate(found.eigenvalues[:10], start=1)}
    return {name: getattr(found, name) for name in ("vne", "effective_rank", "rank99", "frobenius")} | largest
