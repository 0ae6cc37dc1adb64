"""A search of 32 trials, against the same trials for the same epochs in one process each.

Both sides use one thread and find the caches full. The search's side also has one confirming run and the report.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harness.execution.options import Options
from harness.recipe import Recipe, Run, load_recipe
from harness.recipe.search_space import objective_metric
from harness.search.ledger import Trial
from harness.search.opening import find_recorded
from harness.search.study import make_studies
from harness.store.results import read_results
from harness.store.store import Store

RECIPE = "quickstart-search"
OVERRIDES = ["regularizer=bia", "search.trials=32", "search.round=8", "search.objective=held_out", "seeds=[0]"]


def timed(folder: Path, *arguments: str) -> tuple[float, float]:
    """A Python process's CPU time and wall time, in seconds."""
    started = time.perf_counter()
    with (folder / "log.txt").open("w") as log:
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "log.txt").read_text())
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - started


def trials_of(recipe: Recipe, folder: Path) -> Iterator[tuple[Trial, Run]]:
    (study,) = make_studies(recipe, recipe.search)
    find_recorded([study], Store(folder / "searched"))
    return ((trial, study.trial_run(trial.point)) for trial in study.trials)


def train_alone(recipe: Recipe, number: int) -> None:
    from harness.execution.launching import launching

    trial, run = next(pair for pair in trials_of(recipe, Path()) if pair[0].number == number)
    with launching(Store("alone"), Options(device="cpu", threads=1)) as launcher:
        launcher.train(replace(recipe, runs=[run]), {run: trial.epochs} if trial.status == "pruned" else {})


def measure(recipe: Recipe, overrides: list[str], folder: Path) -> None:
    options = [RECIPE, *OVERRIDES, *overrides, "--device", "cpu", "--threads", "1"]
    timed(folder, "-m", "harness", "run", *options, "train.epochs=1", "--store", "warming")
    search = timed(folder, "-m", "harness", "search", *options, "--store", "searched")
    trials = list(trials_of(recipe, folder))
    script = str(Path(__file__).resolve())
    each = [timed(folder, script, *overrides, "--alone", str(trial.number)) for trial, _ in trials]
    alone = [sum(times) for times in zip(*each, strict=True)]
    idle, _ = timed(folder, script, *overrides, "--alone", "1")
    results = read_results([run for _, run in trials], Store(folder / "alone"))
    same = sum(
        trial.score == result.curves.get(trial.epochs, {}).get(objective_metric(run))
        for (trial, run), result in zip(trials, results, strict=True)
    )
    epochs = f"{sum(trial.epochs for trial, _ in trials)} of {sum(run.epochs for _, run in trials)} epochs"
    print(f"{len(trials)} trials, {epochs}; {same} have exactly the same score alone.")
    for name, (cpu, wall) in {"bia search": search, "one process each": alone}.items():
        print(f"{name}: {cpu:.0f} s of CPU, {wall:.0f} s in all")
    print(f"Ratio: {alone[0] / search[0]:.1f} in CPU time, {alone[1] / search[1]:.1f} in wall time.")
    print(f"A process with nothing to train takes {idle:.1f} s of CPU.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as train.view_bank=0")
    parser.add_argument("--alone", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    loaded = load_recipe(RECIPE, OVERRIDES + given.overrides)
    if given.alone:
        train_alone(loaded, given.alone)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            measure(loaded, given.overrides, Path(temporary))
