"""How well the held-out objective ranks trials, against the oracle, on 30 CIFAR-100 images per class.

The same random points are trained to their end under both objectives. A second call resumes, or only prints.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import bootstrap, spearmanr

TRIALS = 24
RECIPE = {
    "backbone": {"name": "facebook/dinov2-small", "image_size": 56},
    "method": {"name": "simgcd", "hidden_dim": 512},
    "regularizer": "bia",
    "train": {"epochs": 6, "view_bank": 2},
    "seeds": [0, 1, 2],
    "report": {"figures": []},
    "search": {
        # One round, so that every point is drawn before any score is known.
        "trials": TRIALS,
        "round": TRIALS,
        "space": {
            "train.lr": {"low": 1e-3, "high": 0.3, "log": True},
            "regularizer.weight": {"low": 1e-4, "high": 1e-1, "log": True},
            "method.entropy_weight": {"low": 0.5, "high": 8, "log": True},
        },
    },
}
# The last one trains no trial: it prunes on the scores that the first has left in the store.
SEARCHES = {
    "held_out": ["search.prune=false"],
    "oracle": ["search.prune=false", "search.objective=oracle"],
    "pruned": [],
}


def search(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Its trials, and the runs that confirm its winner."""
    command = [sys.executable, "-m", "harness", "search", "ranking.yaml", f"name={name}", *SEARCHES[name]]
    subprocess.run([*command, "--threads", "1"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    report = folder / "reports" / name
    return pd.read_csv(report / "trials.csv", index_col="trial"), pd.read_csv(report / "results.csv")


def correlation(first: pd.Series, second: pd.Series) -> str:
    def spearman(x: np.ndarray, y: np.ndarray) -> float:
        return spearmanr(x, y).statistic

    samples = first.to_numpy(), second.to_numpy()
    found = bootstrap(samples, spearman, paired=True, n_resamples=2000, method="percentile", rng=0)
    low, high = found.confidence_interval
    return f"{spearman(*samples):+.2f} [{low:+.2f}, {high:+.2f}] over {len(first)} trials"


def main(root: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    dataset = {"name": "folder", "root": str(root.resolve()), "known_classes": 80, "max_per_class": 30}
    (folder / "ranking.yaml").write_text(json.dumps(RECIPE | {"dataset": dataset}))
    found = {name: search(folder, name) for name in SEARCHES}
    held_out, oracle = found["held_out"][0], found["oracle"][0]
    keys = list(RECIPE["search"]["space"])
    if not all(trials[keys].equals(oracle[keys]) for trials, _ in found.values()):
        sys.exit("The searches did not try the same points.")
    scored = held_out["score"].notna() & oracle["score"].notna()
    held_out, oracle = held_out[scored], oracle[scored]
    truth, better = oracle["score"], held_out["score"] >= held_out["score"].median()
    print("Spearman's rank correlation with the oracle, with its 95% bootstrap interval:")
    for part in ("all", "old", "new"):
        print(f"  {part}: {correlation(held_out[f'held_out_acc_{part}'], oracle[f'acc_{part}'])}")
    print(f"  all, in the better half by held-out score: {correlation(held_out['score'][better], truth[better])}")
    print(f"  all, from the held-out score at the first rung: {correlation(held_out['score_rung_1'], truth)}")
    print(f"True accuracy of the trials: {truth.min():.1f} to {truth.max():.1f}.")
    print(f"A pick at random: {truth.mean():.1f}, regret {truth.max() - truth.mean():.1f}.")
    for name, (trials, confirmed) in found.items():
        pick = trials.index[trials["winner"]][0]
        place = int((truth > truth[pick]).sum()) + 1
        fresh = ", ".join(f"{value:.1f}" for value in confirmed["acc_all"])
        print(
            f"{name} picks trial {pick}: {truth[pick]:.1f}, place {place}, regret {truth.max() - truth[pick]:.1f}; "
            f"with fresh seeds {confirmed['acc_all'].mean():.1f} ± {confirmed['acc_all'].std():.1f} ({fresh}); "
            f"{trials['epochs'].sum()} epochs of trials."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the images, one folder to a class")
    parser.add_argument("folder", type=Path, help="for the store and the reports")
    arguments = parser.parse_args()
    main(arguments.root, arguments.folder)
