"""Whole commands, from the start of Python to the end, with an empty store and cache."""

import json
import statistics
from functools import partial
from pathlib import Path

from benchmarks.speed.findings import Finding, same_loss
from benchmarks.speed.processes import Workspace, workspace
from benchmarks.speed.sizes import Measurements, Settings, Size, bia_sweep
from harness.backbones.loading import load_backbone
from harness.recipe import load_recipe
from harness.store.results import read_results
from harness.store.store import Store

_PROPER_WORK = ("trunk", "trunk, for evaluation", "tails")
_OUTSIDE_THE_LOOP = ("imports and exit", "opening the data and weights", "MLflow and the store", "report")


def _planned_and_run(place: Workspace, recipe: str, device: str) -> Settings:
    """The weights are fetched first, since a download is no part of the cost."""
    runs = load_recipe(recipe).runs
    if runs[0].backbone.weights == "pretrained":
        load_backbone(runs[0].backbone)
    plan = json.loads(place.python("harness", "plan", recipe, "--json", "--device", device).output)
    finished = place.python("benchmarks.speed.stopwatch", "run", recipe, "--device", device)
    spent = json.loads((place.folder / "stopwatch.json").read_text())
    store = Store(place.folder / "runs")
    first, seconds = read_results(runs, store)[0], finished.seconds
    if device != "cpu":  # the stopwatch waits for the device, and so spoils the overlap that is being measured
        with workspace() as another:
            seconds = another.python("harness", "run", recipe, "--device", device).seconds
    return {
        "runs": len(runs),
        "dataset": runs[0].dataset.root or runs[0].reader.name,
        "images": store.records()[0].description["data"]["images"],
        "seconds": seconds,
        "spent": spent | {"imports and exit": finished.seconds - sum(spent.values())},
        "peak_bytes": finished.peak_bytes,
        "estimated_seconds": plan["seconds"],
        "estimated_bytes": max(cohort["memory_bytes"] for cohort in plan["cohorts"]),
        "losses": [row["loss"] for row in first.curves.values() if "loss" in row],
        "accuracy": first.metrics["acc_all"],
    }


def _estimate_finding(name: str, measured: Settings) -> Finding:
    error = 100 * (measured["estimated_seconds"] / measured["seconds"] - 1)
    return Finding(f"Error of bia plan's time for {name}", error, "%", at_least=-30, at_most=30)


def _in_a_workspace(settings: Settings, device: str) -> Settings:
    with workspace() as place:
        return _planned_and_run(place, place.recipe(settings), device)


def _by_the_plain_loop(settings: Settings, device: str) -> Settings:
    with workspace() as place:
        finished = place.python("benchmarks.speed.plain", place.recipe(settings), "--device", device)
        outcome = json.loads((place.folder / "plain.json").read_text())
    return outcome | {"seconds": finished.seconds, "peak_bytes": finished.peak_bytes}


def grid(size: Size, images: Settings, device: str) -> Measurements:
    """16 runs by `bia run`, and the first of them by the plain loop."""
    regularizers = [{"name": "bia", "weight": weight} for weight in (0.004, 0.001, 0.016)]
    axes = {"regularizer": [*regularizers, "none"], "train.lr": [0.01, 0.003, 0.03, 0.1]}
    settings = {"dataset": images} | size.grid | {"grid": axes}
    return {"ours": partial(_in_a_workspace, settings, device), "plain": partial(_by_the_plain_loop, settings, device)}


def grid_findings(measured: Settings) -> list[Finding]:
    ours, plain = measured["ours"], measured["plain"]
    shares = {kind: 100 * seconds / sum(ours["spent"].values()) for kind, seconds in ours["spent"].items()}
    outside = 100 - sum(shares[kind] for kind in _PROPER_WORK)
    source = Path(ours["dataset"]).name
    return [
        Finding(f"bia run: {ours['runs']} runs on {ours['images']:,} images of {source}", ours["seconds"], " s"),
        *(Finding(f"  {kind}", share, "%") for kind, share in sorted(shares.items(), key=lambda item: -item[1])),
        Finding("Time outside the trunk and the tails", outside, "%", at_most=10),
        Finding("  with the trunk's pass for evaluation", outside + shares["trunk, for evaluation"], "%", at_most=10),
        Finding("One of those runs by the plain loop", plain["seconds"], " s"),
        Finding("The whole command, against 16 times that", ours["runs"] * plain["seconds"] / ours["seconds"], "×"),
        _estimate_finding("the grid", ours),
        same_loss(zip(ours["losses"], plain["losses"], strict=True), tolerance=2e-3),
    ]


def quickstart(device: str) -> Measurements:
    def twice() -> Settings:
        with workspace() as place:
            first = _planned_and_run(place, "quickstart", device)
            return first | {"again_seconds": place.python("harness", "run", "quickstart", "--device", device).seconds}

    return {"ours": twice}


def quickstart_findings(measured: Settings) -> list[Finding]:
    return [
        Finding("bia run quickstart", measured["ours"]["seconds"], " s"),
        Finding("  again, with nothing to train", measured["ours"]["again_seconds"], " s"),
        _estimate_finding("the quickstart", measured["ours"]),
    ]


def growth(size: Size, images: Settings, device: str) -> Measurements:
    """One epoch of the grid's recipe at half its image size."""
    most = 60 if images["name"] == "folder" else 170
    backbone = size.grid["backbone"] | {"image_size": size.grid["backbone"]["image_size"] // 2}

    def measure(per_class: int, runs: int) -> Settings:
        changes = {"backbone": backbone, "train": {"epochs": 1, "lr": 0.01}, "grid": bia_sweep(runs)}
        return _in_a_workspace(size.grid | changes | {"dataset": images | {"max_per_class": per_class}}, device)

    cases = {"base": (most // 10, 4), "ten times the images": (most, 4), "ten times the runs": (most // 10, 40)}
    return {name: partial(measure, *case) for name, case in cases.items()}


def growth_findings(measured: Settings) -> list[Finding]:
    def quantities(case: Settings) -> dict[str, float]:
        in_the_loop = sum(seconds for kind, seconds in case["spent"].items() if kind not in _OUTSIDE_THE_LOOP)
        return {"Time": case["seconds"], "Time in the training loop": in_the_loop, "Peak memory": case["peak_bytes"]}

    base = quantities(measured["base"])
    return [
        Finding(f"{quantity} at {name}", value / base[quantity], "×")
        for name, case in measured.items()
        if name != "base"
        for quantity, value in quantities(case).items()
    ]


def answers(repeats: int) -> Measurements:
    """The commands that train nothing."""

    def seconds(words: str, status: int = 0) -> float:
        with workspace() as place:
            times = [place.python("harness", *words.split(), status=status).seconds for _ in range(repeats)]
        return statistics.median(times)

    cases = {f"bia {words}": partial(seconds, words) for words in ("--help", "plan quickstart", "plan paper/main-fine")}
    return cases | {"A recipe error": partial(seconds, "run quickstart train.epoch=3", status=2)}


def answer_findings(measured: Settings) -> list[Finding]:
    return [Finding(name, seconds, " s", at_most=0.5 if "help" in name else 2) for name, seconds in measured.items()]
