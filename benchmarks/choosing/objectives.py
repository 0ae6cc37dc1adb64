"""How well each candidate objective ranks a search's trials, against their true accuracy."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.stats import entropy, spearmanr
from sklearn.metrics import adjusted_rand_score, silhouette_score
from torch.nn.functional import normalize

from benchmarks.choosing.trials import WAYS, Draw, outcomes
from harness.clustering.neighbours import Whitening, cohesion, neighbour_graph
from harness.clustering.spectral import Spectrum
from harness.metrics.accuracy import matched_accuracy

# Each search, and the ways in which its trials are trained besides on all the visible labels.
SEARCHES = {
    "development": {
        Draw("fashion_mnist", "development", "simgcd", 0): [*WAYS][1:],
        Draw("cifar100", "development", "simgcd", 1): [*WAYS][1:],
        Draw("cub", "development", "simgcd", 2): [],
        Draw("fashion_mnist", "development", "cms", 3): [],
        Draw("cifar100", "development", "cms", 4, imbalance=4): [],
    },
    "test": {
        Draw("fashion_mnist", "test", "simgcd", 0): ["held_out"],
        Draw("cifar100", "test", "simgcd", 1): ["held_out"],
        Draw("cub", "test", "simgcd", 2): ["held_out"],
        Draw("cifar100", "test", "simgcd", 3, imbalance=4): ["held_out"],
        Draw("fashion_mnist", "test", "cms", 4): [],
        Draw("cub", "test", "cms", 5, imbalance=2): [],
        Draw("fashion_mnist", "test", "simgcd", 6, epochs=45): [],
    },
}


def _of_whole_trials(whole: dict[str, np.ndarray]) -> Iterator[dict[str, float]]:
    labels, hidden = torch.from_numpy(whole["labels"]), whole["labels"] < 0
    frozen, k = normalize(torch.from_numpy(whole["frozen"]), dim=1), int(whole["clusters"].max()) + 1
    graph = neighbour_graph(Whitening.of(frozen, labels)(frozen), labels)
    reference = Spectrum(frozen, labels).clusters(k).numpy()
    for clusters, other_view, features in zip(whole["clusters"], whole["other_view"], whole["features"], strict=True):
        own, rows = clusters[hidden], features[hidden].astype(float)
        yield {
            "cohesion": cohesion(graph, clusters, k),
            "agreement with spectral clustering": matched_accuracy(reference[hidden], own),
            "agreement of two views": adjusted_rand_score(own, other_view[hidden]),
            "accuracy on the labelled images": matched_accuracy(whole["labels"][~hidden], clusters[~hidden]),
            "silhouette of its own features": silhouette_score(rows, own, metric="cosine") if own.std() else -1,
            "evenness of the clusters": entropy(np.bincount(own)),
        }


def candidates(draw: Draw, ways: list[str], folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    """Each candidate's score for each trial, and the trials' true accuracy. Those that diverged are left out."""
    whole, others = outcomes(draw, "whole", folder), {way: outcomes(draw, way, folder) for way in ways}
    scores = pd.DataFrame(_of_whole_trials(whole))
    if "held_out" in others:
        scores["held-out labels"] = others["held_out"]["score"]
    if others.keys() == WAYS.keys() - {"whole"}:
        hidden, pairs = whole["labels"] < 0, zip(whole["clusters"], others["other_seed"]["clusters"], strict=True)
        scores["agreement of two seeds"] = [matched_accuracy(first[hidden], second[hidden]) for first, second in pairs]
        scores["two folds of held-out labels"] = scores["held-out labels"] + others["second_fold"]["score"]
        scores["fewer held-out labels"] = others["fewer_held_out"]["score"]
        scores["cohesion and held-out labels"] = scores[["cohesion", "held-out labels"]].rank().sum(axis=1)
        scores["(the oracle, with another seed)"] = others["other_seed"]["score"]
    truth = pd.Series(whole["score"]).dropna()
    return scores.loc[truth.index], truth


def report(part: str, folder: Path) -> None:
    rows = []
    for draw, ways in SEARCHES[part].items():
        scores, truth = candidates(draw, ways, folder)
        for name, own in scores.items():
            better = own >= own.median()
            rows.append(
                {"candidate": name, "search": str(draw), "all": spearmanr(own, truth, nan_policy="omit").statistic}
                | {"better half": spearmanr(own[better], truth[better]).statistic}
                | {"regret": truth.max() - truth[own.idxmax()], "regret by chance": truth.max() - truth.mean()}
            )
    table = pd.DataFrame(rows).set_index(["candidate", "search"])
    print("Spearman's correlation with the true accuracy, and the winner's regret in points")
    print(
        table.groupby("candidate")
        .mean()
        .join(table.groupby("candidate").size().rename("searches"))
        .round(2)
        .to_string()
    )
    print(table[["better half", "regret"]].stack().unstack("search").round(2).to_string())
