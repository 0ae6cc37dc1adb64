"""Scoring a user's features, by clustering them as the GCD method does its own."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from harness.errors import InputError, Problem
from harness.methods import Method
from harness.methods.clusterers import SemiSupervisedKMeans
from harness.outside.matching import rows_for
from harness.outside.reading import Given
from harness.outside.split_file import NamedSplit
from harness.recipe import Run
from harness.scoring.protocols import Features
from harness.scoring.scorer import Score, Scorer
from harness.store.arrays import Arrays
from harness.store.diagnostics import Confusion
from harness.training.building import task_of


class _Clustering(Method):
    trains_on = None

    def build_clusterer(self) -> SemiSupervisedKMeans:
        return SemiSupervisedKMeans()


class GivenFeatures:
    """`options` are the recipe's `evaluate` settings for k-means."""

    def __init__(self, named: NamedSplit, given: Given, options: dict[str, Any]) -> None:
        assert given.features is not None
        run, training = named.run, named.split.training
        if run.dataset.task == "supervised":
            raise InputError(Problem("features give no top-1 accuracy", "For a supervised task, give predictions."))
        rows = rows_for(named, given, np.ones(len(named.names), dtype=bool), "images, labelled ones included")
        own, test = map(torch.from_numpy, named.parts(given.features[rows]))
        self._features = Features(own, test if len(test) else None)
        self._scorer, self._method = Scorer(named.split, run.dataset.task, named.split.test), _Clustering()
        labels = torch.from_numpy(named.parts(named.labels)[0])
        self._method.task = task_of(run, labels, training.known_classes, training.classes)
        self._run = replace(run, settings=run.settings | options)
        self.confusions: dict[str, Confusion | None] = {}

    def feature_sample(self) -> Arrays | None:
        return self._scorer.feature_sample(self._features)

    @cached_property
    def _with_known_k(self) -> Score:
        return self._scorer.with_known_k(self._run, self._method, self._features, [])

    @torch.no_grad()
    def fields(self, run: Run, kind: str) -> dict[str, Any]:
        """For the journal. `kind` is a key of the run's `scorings()`."""
        if kind == "known":
            self.confusions[kind] = self._with_known_k.confusion
            return self._with_known_k.fields
        if kind == "estimated":
            score = self._scorer.with_estimated_k(self._run, self._method, self._features, [], None)
            self.confusions[kind] = score.confusion
            return score.fields
        metric = next(metric for metric in run.metrics if kind == f"metric {metric.portable_name}")
        return self._scorer.with_metric(metric, self._features, self._with_known_k.predictions)
