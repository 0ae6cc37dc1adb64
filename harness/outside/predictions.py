"""Scoring a user's clusters under a task's protocol."""

import logging
import math
import re
from typing import Any

import numpy as np

from harness.data.pool import in_class_order
from harness.data.split import UNLABELLED
from harness.data.text_tables import raise_first
from harness.errors import InputError, Problem
from harness.metrics.accuracy import matched_accuracy
from harness.outside.matching import ABSENT, rows_for
from harness.outside.reading import Given
from harness.outside.split_file import NamedSplit
from harness.recipe import Run
from harness.scoring.protocols import Shares, protocol_of, top_1
from harness.store.diagnostics import Confusion
from harness.utils.text import count

log = logging.getLogger(__name__)
# The matching takes time and memory for every pair of clusters.
_MOST_CLUSTERS = 5000
_PLAIN_NUMBER = "Give the cluster, not its score, and without a thousands separator."


class Predictions:
    def __init__(self, named: NamedSplit, given: Given) -> None:
        assert given.clusters is not None
        self._named, self._task = named, named.run.dataset.task
        self._protocol = protocol_of(self._task, named.split)
        is_on_test = named.split.test is not None
        needed = named.is_test if is_on_test else named.labels == UNLABELLED
        rows = rows_for(named, given, needed, "test images" if is_on_test else "unlabelled images")
        present = rows[rows != ABSENT]
        texts = [given.clusters[row] for row in present]
        raise_first(
            [
                given.problem(row, f"the cluster {text} is not a whole number", _PLAIN_NUMBER)
                for row, text in zip(present, texts, strict=True)
                if re.fullmatch(r"(?i)-?(\d*[.,]\d+(e[+-]?\d+)?|inf)", text)
            ]
        )
        clusters = np.full(len(rows), ABSENT)
        clusters[rows != ABSENT] = self._classes(given, texts) if self._task == "supervised" else self._numbered(texts)
        self._training, self._test = named.parts(clusters)
        self._scored = self._test if is_on_test else self._training
        self.confusions: dict[str, Confusion | None] = {}
        self._k = len(np.unique(clusters[rows != ABSENT]))

    def _numbered(self, texts: list[str]) -> list[int]:
        """Equally good matchings are told apart by the clusters' numbers, so those stay as they are where they can."""
        distinct, classes = in_class_order(texts), self._named.split.training.classes
        if len(distinct) > max(_MOST_CLUSTERS, 2 * classes):
            message = f"the file has {len(distinct):,} clusters for {classes:,} classes"
            raise InputError(Problem(message, "Check that the column holds clusters."))
        if "-1" in distinct:
            log.warning("The cluster -1 is scored as a cluster like any other.")
        if all(text.isdecimal() and int(text) < max(classes, len(distinct)) for text in distinct):
            return [*map(int, texts)]
        number = {text: place for place, text in enumerate(distinct)}
        return [number[text] for text in texts]

    def _classes(self, given: Given, texts: list[str]) -> list[int]:
        """Top-1 accuracy matches nothing, so each must be a `label` of the split, or else each a `class`."""
        names = self._named.split.class_names
        for spellings in ([*map(str, range(len(names)))], names):
            number = {text: label for label, text in enumerate(spellings)}
            if number.keys() >= set(texts):
                return [number[text] for text in texts]
        stranger = next((text for text in texts if text not in names), "")
        fix = "The task is supervised, so give each image a label of `bia data split`, or each a class."
        raise InputError(Problem(f"{given.file} predicts '{stranger}', which is no class of the data", fix))

    def fields(self, run: Run, kind: str) -> dict[str, Any] | None:
        """For the journal. A file is one answer, so it has an estimated K only where the recipe asks for no other."""
        percents = {f"acc_{name}": 100 * share for name, share in self._shares().items() if not math.isnan(share)}
        split = self._named.split
        if kind == "known":
            images = split.test.description if split.test else "unlabelled training images"
            task = {"ncd": "NCD, task-agnostic, ", "supervised": "supervised, top-1, "}.get(self._task, "")
            percents |= self._agreement(kind)
            return {"metrics": percents, "protocol": f"{task}{images}, {count(self._k, 'cluster')}", "eigenvalues": []}
        if kind != "estimated" or run.evaluate.k != "estimated":
            return None
        metrics = {f"{name}_estimated_k": value for name, value in percents.items()} | {"k_estimated": self._k}
        metrics["k_error"] = 100 * abs(self._k - split.training.classes) / split.training.classes
        return {"metrics": metrics | self._agreement(kind), "protocol": "estimated K: the file's number of clusters"}

    def _agreement(self, kind: str) -> dict[str, float]:
        confusion = self.confusions[kind] = self._protocol.confusion(self._scored)
        return confusion.named_metrics(kind) if confusion else {}

    def _shares(self) -> Shares:
        if self._task == "supervised":
            return top_1(self._protocol.scored[1], self._scored)
        shares, truth = self._protocol.shares(self._scored), self._named.split.truth
        hidden = self._protocol.unlabelled & (truth != UNLABELLED)
        if self._task == "ncd" and (self._training[hidden] != ABSENT).all():
            shares["new_task_aware"] = matched_accuracy(truth[hidden], self._training[hidden])
        return shares
