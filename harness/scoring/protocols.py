"""Which images each task scores, and how."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from harness.data.images import Images
from harness.data.split import UNLABELLED, Split
from harness.data.validation_split import HELD_OUT_LABELS
from harness.metrics.accuracy import balanced_accuracy, matched_accuracy, standard_accuracy
from harness.recipe import Run
from harness.scoring.answers import Among, Answers
from harness.scoring.diagnostics import confusion_of
from harness.store.diagnostics import Confusion

# Shares from 0 to 1, by the part of a metric's name that follows `acc_`.
Shares = dict[str, float]


@dataclass(frozen=True, eq=False)
class Features:
    """Images × d, under the evaluation transform. There is a `test` for the tasks that are scored on it."""

    training: Tensor
    test: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Verdict:
    """`clusters` has one for every training image, and `answers` one for each of the protocol's `scored` images."""

    shares: Shares
    clusters: np.ndarray
    answers: np.ndarray


@dataclass(frozen=True, eq=False)
class Protocol:
    """GCD's: the unlabelled training images, under one matching of clusters to classes."""

    split: Split
    # Whether clusters are matched to classes, or are classes already.
    matches: ClassVar[bool] = True

    @property
    def unlabelled(self) -> np.ndarray:
        return self.split.training.labels == UNLABELLED

    @property
    def scored(self) -> tuple[Images, np.ndarray]:
        """Some images, and the class of each that is scored; −1 for the others."""
        return self.split.training.images, np.where(self.unlabelled, self.split.truth, UNLABELLED)

    def shares(self, clusters: np.ndarray) -> Shares:
        """From a cluster for each of the `scored` images."""
        truth, known = self.scored[1], self.split.training.known_classes
        truth, clusters = truth[truth != UNLABELLED], clusters[truth != UNLABELLED]
        standard, balanced = standard_accuracy(truth, clusters, known), balanced_accuracy(truth, clusters, known)
        return {"all": standard.all, "old": standard.old, "new": standard.new, "balanced": balanced.all}

    def confusion(self, clusters: np.ndarray) -> Confusion | None:
        """As `shares`. There is none without ground truth, nor for a search's trial."""
        split = self.split
        return (
            None
            if split.holds_out
            else confusion_of(self.scored[1], clusters, split.training.known_classes, self.matches)
        )

    def judge(self, answers: Answers, features: Features) -> Verdict:
        clusters = answers.for_training_images(features.training).cpu().numpy()
        return Verdict(self.shares(clusters) | self._mean_of_heads(answers, features.training), clusters, clusters)

    def _mean_of_heads(self, answers: Answers, features: Tensor) -> Shares:
        heads = [self.shares(found.cpu().numpy())["all"] for found in answers.of_each_head(features)]
        return {"all_mean_of_heads": float(np.mean(heads)) if heads else math.nan}

    def describe(self, run: Run, answers: Answers, features: Features) -> str:
        images = HELD_OUT_LABELS if self.split.holds_out else "unlabelled training images"
        images += ", no ground truth" * bool((self.scored[1] == UNLABELLED).all())
        if run.hold_out and run.hold_out.is_empty:
            images = "cohesion among the frozen features' neighbours (a search's trial)"
        return f"{images}, {answers.name(features.training)}, {self._source_of_k(run)}"

    def _source_of_k(self, run: Run) -> str:
        chosen_k = run.settings.get("method.k", "known")
        estimating = [stage for stage in run.stages if stage.settings.get("method.k") == "estimated"]
        if chosen_k == "estimated" and estimating[0].tries_k:  # later stages take over its K
            return "K estimated by short trainings"
        if not run.reader.facts["has_truth"] and chosen_k == "known":
            chosen_k = "given" if self.split.training.classes else "estimated"
        return {"known": "known K", "estimated": "K estimated from frozen features"}.get(chosen_k, "given K")

    def for_spectrum(self, features: Features) -> Tensor:
        return features.training[self.unlabelled]


class _OnTestSplit(Protocol):
    @property
    def scored(self) -> tuple[Images, np.ndarray]:
        assert self.split.test
        return self.split.test.images, self.split.test.truth

    @property
    def images(self) -> str:
        assert self.split.test
        return self.split.test.description


class Inductive(_OnTestSplit):
    """GCD's training, with the whole test split scored under one matching."""

    def judge(self, answers: Answers, features: Features) -> Verdict:
        assert features.test is not None
        found = answers.for_other_images(features.test, "all", min(answers.classes, len(features.test))).cpu().numpy()
        clusters = answers.for_training_images(features.training).cpu().numpy()
        return Verdict(self.shares(found) | self._mean_of_heads(answers, features.test), clusters, found)

    def describe(self, run: Run, answers: Answers, features: Features) -> str:
        return f"{self.images}, {answers.name(features.training, with_labels=False)}, {self._source_of_k(run)}"


class Novel(_OnTestSplit):
    """Task-agnostic on the whole test split, and task-aware on the unlabelled training images."""

    def judge(self, answers: Answers, features: Features) -> Verdict:
        assert features.test is not None
        truth, training = self.scored[1], self.split.training

        def assigned(rows: Tensor, among: Among, k: int) -> np.ndarray:
            return answers.for_other_images(rows, among, min(k, len(rows))).cpu().numpy()

        on_test = assigned(features.test, "all", len(np.unique(truth)))
        shares = self.shares(on_test) | self._mean_of_heads(answers, features.test)
        new = assigned(features.training[self.unlabelled], "new", answers.classes - training.known_classes)
        hidden = self.split.truth[self.unlabelled]
        shares["new_task_aware"] = matched_accuracy(hidden[hidden != UNLABELLED], new[hidden != UNLABELLED])
        alone: dict[Among, np.ndarray] = {"old": truth < training.known_classes, "new": truth >= training.known_classes}
        for among, part in alone.items():
            if part.any() and not answers.quick:
                found = assigned(features.test[part], among, len(np.unique(truth[part])))
                shares[f"{among}_alone"] = matched_accuracy(truth[part], found)
        clusters = training.labels.copy()
        clusters[self.unlabelled] = training.known_classes + new
        return Verdict(shares, clusters, on_test)

    def describe(self, run: Run, answers: Answers, features: Features) -> str:
        return f"NCD, task-agnostic, {self.images}, {answers.name(features.training, with_labels=False)}, known K"


class Supervised(_OnTestSplit):
    """Plain top-1 accuracy. The figure under the best matching, which can only be higher, stands beside it."""

    matches = False

    def judge(self, answers: Answers, features: Features) -> Verdict:
        assert features.test is not None
        found, clusters = (
            answers.for_other_images(rows, "all", answers.classes).cpu().numpy()
            for rows in (features.test, features.training)
        )
        return Verdict(top_1(self.scored[1], found), clusters, found)

    def describe(self, run: Run, answers: Answers, features: Features) -> str:
        return f"supervised, top-1, {self.images}, {answers.name(features.training, with_labels=False)}"

    def for_spectrum(self, features: Features) -> Tensor:
        assert features.test is not None
        return features.test


def top_1(truth: np.ndarray, found: np.ndarray) -> Shares:
    by_class = [(found[truth == label] == label).mean() for label in np.unique(truth)]
    shares = {"all": float((found == truth).mean()), "balanced": float(np.mean(by_class))}
    return shares | {"all_matched": matched_accuracy(truth, found)}


def protocol_of(task: str, split: Split) -> Protocol:
    return {"gcd": Inductive if split.test else Protocol, "ncd": Novel, "supervised": Supervised}[task](split)
