"""Sorting piles of images on their frozen features: with K given, estimating K, and noticing strays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.choosing.sources import SIZES, frozen_features
from harness.clustering.estimate_k import estimate_k_by_kmeans, estimate_k_by_ward
from harness.clustering.kmeans import kmeans, semi_supervised_kmeans
from harness.clustering.mean_shift import mean_shift_clusters
from harness.clustering.neighbours import Whitening
from harness.clustering.spectral import Spectrum
from harness.metrics.accuracy import matched_accuracy
from harness.scoring.nearness import Reach

DRAWS = 12
_MOST_LABELLED, _MOST_UNLABELLED = 12, 30


@dataclass(frozen=True, eq=False)
class Pile:
    """`unseen` has images of the source's other classes."""

    source: str
    x: Tensor
    labels: Tensor
    truth: np.ndarray
    unseen: Tensor

    @property
    def k(self) -> int:
        return int(self.truth.max()) + 1

    @property
    def known(self) -> int:
        return int(self.labels.max()) + 1

    def accuracy(self, clusters: Tensor) -> float:
        hidden = (self.labels < 0).numpy()
        return 100 * matched_accuracy(self.truth[hidden], clusters.numpy()[hidden])


def piles(part: str, folder: Path) -> Iterator[Pile]:
    """They have 10, 20 or 40 classes, of which half or 30% are known. In a third, sizes differ by up to three times."""
    for source in SIZES:
        features, classes = frozen_features(source, part, folder)
        x, each = normalize(torch.from_numpy(features), dim=1), np.bincount(classes).max()
        labelled = min(_MOST_LABELLED, each // 3)
        for draw in range(DRAWS):
            random = np.random.default_rng([draw, len(source), part == "test"])
            k = min([10, 20, 10, 40][draw % 4], classes.max() + 1)
            known, chosen = round(k * (0.5 if draw % 8 < 6 else 0.3)), random.permutation(classes.max() + 1)[:k]
            shares = np.ones(k) if draw % 8 < 4 else random.permutation(3.0 ** -np.linspace(0, 1, k))
            rows = []
            for number, (label, share) in enumerate(zip(chosen, shares, strict=True)):
                members = random.permutation(np.flatnonzero(classes == label))
                rows += [(row, number, number) for row in members[: labelled * (number < known)]]
                hidden = members[labelled:][: round(min(_MOST_UNLABELLED, each - labelled) * share)]
                rows += [(row, -1, number) for row in hidden]
            indices, labels, truth = np.array(rows).T
            yield Pile(source, x[indices], torch.from_numpy(labels), truth, x[~np.isin(classes, chosen)])


def _anchored(x: Tensor, pile: Pile) -> Tensor:
    return semi_supervised_kmeans(x, pile.labels, pile.k, seed=0, restarts=20)


def _principal(x: Tensor) -> Tensor:
    rows, lengths, _ = torch.linalg.svd(x - x.mean(0), full_matrices=False)
    return normalize((rows * lengths)[:, :32], dim=1)


CLUSTERERS: dict[str, Callable[[Pile], Tensor]] = {
    "semi-supervised k-means": lambda pile: _anchored(pile.x, pile),
    "the same on 32 principal components": lambda pile: _anchored(_principal(pile.x), pile),
    "the same after whitening": lambda pile: _anchored(Whitening.of(pile.x, pile.labels)(pile.x), pile),
    "mean shift and Ward": lambda pile: mean_shift_clusters(pile.x, pile.labels, pile.k),
    "spectral": lambda pile: Spectrum(pile.x, pile.labels).clusters(pile.k),
}
ESTIMATORS: dict[str, Callable[[Pile], int]] = {
    "k-means on the labels": lambda pile: estimate_k_by_kmeans(
        pile.x, pile.labels, pile.known, k_max=pile.known + int((pile.labels < 0).sum()) // 10
    ),
    "Ward on the labels": lambda pile: estimate_k_by_ward(pile.x, pile.labels, pile.known),
}


def report(part: str, folder: Path) -> None:
    gains, errors, rest = [], [], []
    for pile in (every := list(piles(part, folder))):
        plain, spectrum = pile.accuracy(kmeans(pile.x, pile.k)), Spectrum(pile.x, pile.labels)
        gains.append({name: pile.accuracy(cluster(pile)) - plain for name, cluster in CLUSTERERS.items()})
        found = spectrum.estimate_k(pile.known)
        estimates = {name: estimate(pile) for name, estimate in ESTIMATORS.items()} | {"spectral": found.best}
        errors.append({name: 100 * abs(k - pile.k) / pile.k for name, k in estimates.items()})
        reach = Reach.of(pile.x, spectrum.clusters(pile.k, restarts=10))
        foreign = torch.cat([other.x[::20] for other in every if other.source != pile.source])
        strays = {"its own": pile.x, "unseen classes": pile.unseen, "other sources": foreign}
        rest.append(
            {"k-means": plain, "spectral at its own K": pile.accuracy(spectrum.clusters(found.best))}
            | {"range holds K": 100 * (found.least <= pile.k <= found.most), "range's ratio": found.most / found.least}
            | {
                f"no fit, {name}": 100 * np.mean([not reach.holds(row) for row in x])
                for name, x in strays.items()
                if len(x)
            }
        )
    sources = [pile.source for pile in every]
    _print("Gain over k-means, in points", pd.DataFrame(gains, sources), ["mean", "min"])
    print("Piles over a point under k-means:", (pd.DataFrame(gains) < -1).sum().to_dict())
    _print("Error in K, in percent", pd.DataFrame(errors, sources), ["median", "max"])
    _print("Other figures", pd.DataFrame(rest, sources), ["mean"])


def _print(title: str, rows: pd.DataFrame, summaries: list[str]) -> None:
    by_source = rows.groupby(level=0).agg(summaries).stack()
    print(f"\n{title}, on {len(rows)} piles\n{pd.concat([rows.agg(summaries), by_source]).round(1).to_string()}")
