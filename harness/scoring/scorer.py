"""Turning a run's features into accuracies and diagnostics."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.data.held_out import HeldOut
from harness.data.split import UNLABELLED, Split
from harness.evaluation.accuracy import balanced_accuracy, standard_accuracy
from harness.evaluation.spectrum import Spectrum, spectrum
from harness.methods.base import Method
from harness.recipe import Run
from harness.scoring.selection import RULES, Merit


@dataclass(frozen=True)
class Score:
    """`fields` go into the journal. `predictions` has a cluster for every image, in the reader's order."""

    fields: dict[str, Any]
    predictions: np.ndarray


class Scorer:
    def __init__(self, split: Split, held_out: HeldOut | None = None) -> None:
        self._split, self._held_out = split, held_out
        self._unlabelled = split.training.labels == UNLABELLED
        self._scored = self._unlabelled & (split.truth != UNLABELLED)

    def file_order(self) -> Tensor:
        """Files are often sorted by class, so a run that asks for this is marked as using hidden labels."""
        return torch.from_numpy(self._split.file_order)

    def merit(self, rule_name: str, method: Method, features: Tensor) -> Merit:
        rule = RULES[rule_name]
        truth = self._held_out.truth if rule.reads_test_split and self._held_out else self._split.truth
        return rule.judge(method, features, truth)

    def during_training(self, run: Run, method: Method, features: Tensor) -> dict[str, float]:
        clusters = method.predict(features, run.evaluate, quick=True)
        metrics = self._accuracies(clusters) | _diagnostics(self._spectrum(features))
        if run.evaluate.k == "estimated" and self._split.holds_out:
            # A search that is not told the number of classes must not prune by it either.
            metrics |= self.with_estimated_k(run, method, features, [], None).fields["metrics"]
        return metrics

    def with_known_k(self, run: Run, method: Method, features: Tensor, marks: list[str]) -> Score:
        """The main protocol. A method that needs K beforehand uses the K that it was trained with."""
        clusters, found = method.predict(features, run.evaluate), self._spectrum(features)
        metrics = self._accuracies(clusters) | _diagnostics(found)
        chosen_k = run.settings.get("method.k", "known")
        if chosen_k == "estimated":
            metrics |= self._at_estimated_k(clusters, method.task.classes)
        source = {"known": "known K", "estimated": "K estimated from frozen features"}.get(chosen_k, "given K")
        images = (
            "held-out labelled images (a search's trial)" if self._split.holds_out else "unlabelled training images"
        )
        how = f"{images}, {method.predicts_by or method.clusters_by}, {source}"
        return self._score(run, clusters, metrics, how, marks, eigenvalues=found.eigenvalues.tolist())

    def with_estimated_k(self, run: Run, method: Method, features: Tensor, marks: list[str], k: int | None) -> Score:
        """`k` is given where the authors' selection rule has chosen it."""
        chosen_k = run.settings.get("method.k")
        if chosen_k == "estimated":
            k, clusters = method.task.classes, method.predict(features, run.evaluate)
            how = "estimated K: the one trained with"
        else:
            how = f"estimated K: from {'the test split' if k else 'the labelled images'}, {method.clusters_by}"
            how += f", after training with {'the true' if chosen_k == 'known' else 'a given'} K" if chosen_k else ""
            embeddings = method.embed(features)
            k = k or method.estimate_k(embeddings, run.evaluate)
            clusters = method.cluster(embeddings, k, run.evaluate)
        return self._score(run, clusters, self._at_estimated_k(clusters, k), how, marks)

    def _score(
        self, run: Run, clusters: Tensor, metrics: dict[str, float], how: str, marks: list[str], **more: Any
    ) -> Score:
        marks = marks + ["settings chosen on hidden labels by an oracle search"] * run.is_tuned_by_oracle
        fields = {"metrics": metrics, "protocol": ", ".join([how, *marks]), "uses_hidden_labels": bool(marks), **more}
        return Score(fields, clusters.cpu().numpy()[self._split.file_order.argsort()])

    def _at_estimated_k(self, clusters: Tensor, k: int) -> dict[str, float]:
        classes = self._split.training.classes
        accuracies = {f"{name}_estimated_k": value for name, value in self._accuracies(clusters).items()}
        error = {} if self._split.holds_out else {"k_error": 100 * abs(k - classes) / classes}
        return accuracies | {"k_estimated": k} | error

    def _accuracies(self, clusters: Tensor) -> dict[str, float]:
        truth, found = self._split.truth[self._scored], clusters.cpu().numpy()[self._scored]
        known = self._split.training.known_classes
        standard, balanced = standard_accuracy(truth, found, known), balanced_accuracy(truth, found, known)
        shares = {"all": standard.all, "old": standard.old, "new": standard.new, "balanced": balanced.all}
        prefix = "held_out_" * self._split.holds_out  # so that nobody takes it for the true accuracy
        return {f"{prefix}acc_{name}": 100 * share for name, share in shares.items() if not math.isnan(share)}

    def _spectrum(self, features: Tensor) -> Spectrum:
        return spectrum(features[torch.from_numpy(self._unlabelled).to(features.device)])


def _diagnostics(found: Spectrum) -> dict[str, float]:
    largest = {f"eigenvalue_{rank}": float(value) for rank, value in enumerate(found.eigenvalues[:10], start=1)}
    return {name: getattr(found, name) for name in ("vne", "effective_rank", "rank99", "frobenius")} | largest
