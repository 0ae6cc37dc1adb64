"""Whole commands, from the start of Python to the end, with an empty store and cache."""

import json
import statistics

from benchmarks.speed.findings import Finding, check_same_loss
from benchmarks.speed.processes import Workspace, workspace
from benchmarks.speed.sizes import Settings, Size, bia_sweep
from harness.backbones.loading import load_backbone
from harness.recipe import load_recipe
from harness.store.results import read_results
from harness.store.store import Store

_PROPER_WORK = ("trunk", "tails")


def _planned_and_run(place: Workspace, recipe: str, device: str) -> Settings:
    """The weights are fetched first, since a download is no part of the cost."""
    runs = load_recipe(recipe).runs
    if runs[0].backbone.weights == "pretrained":
        load_backbone(runs[0].backbone)
    plan = json.loads(place.python("harness", "plan", recipe, "--json", "--device", device).output)
    finished = place.python("benchmarks.speed.stopwatch", "run", recipe, "--device", device)
    spent = json.loads((place.folder / "stopwatch.json").read_text())
    store = Store(place.folder / "runs")
    first = read_results(runs, store)[0]
    return {
        "runs": len(runs),
        "images": store.records()[0].description["data"]["images"],
        "seconds": finished.seconds,
        "spent": spent | {"start-up, MLflow and exit": finished.seconds - sum(spent.values())},
        "peak_bytes": finished.peak_bytes,
        "estimated_seconds": plan["seconds"],
        "estimated_bytes": max(cohort["memory_bytes"] for cohort in plan["cohorts"]),
        "losses": [row["loss"] for row in first.curves.values() if "loss" in row],
        "accuracy": first.metrics["acc_all"],
    }


def _estimate_finding(name: str, measured: Settings) -> Finding:
    error = 100 * (measured["estimated_seconds"] / measured["seconds"] - 1)
    return Finding(f"Error of bia plan's time for {name}", error, "%", at_least=-30, at_most=30)


def grid(size: Size, images: Settings, device: str) -> Settings:
    """16 runs by `bia run`, and the first of them by the plain loop."""
    regularizers = [{"name": "bia", "weight": weight} for weight in (0.004, 0.001, 0.016)]
    axes = {"regularizer": [*regularizers, "none"], "train.lr": [0.01, 0.003, 0.03, 0.1]}
    settings = {"dataset": images} | size.grid | {"grid": axes}
    with workspace() as place:
        ours = _planned_and_run(place, place.recipe(settings), device)
    with workspace() as place:
        finished = place.python("benchmarks.speed.plain", place.recipe(settings), "--device", device)
        plain = json.loads((place.folder / "plain.json").read_text())
    check_same_loss("The grid's first run", ours["losses"], plain["losses"], tolerance=2e-3)
    plain |= {"seconds": finished.seconds, "peak_bytes": finished.peak_bytes}
    return {"recipe": settings, "ours": ours, "plain": plain}


def grid_findings(measured: Settings) -> list[Finding]:
    ours, plain, dataset = measured["ours"], measured["plain"], measured["recipe"]["dataset"]
    shares = {kind: 100 * seconds / ours["seconds"] for kind, seconds in ours["spent"].items()}
    outside = 100 - sum(share for kind, share in shares.items() if kind.startswith(_PROPER_WORK))
    source = dataset.get("root", dataset["name"])
    return [
        Finding(f"bia run: {ours['runs']} runs on {ours['images']:,} images of {source}", ours["seconds"], " s"),
        *(Finding(f"  {kind}", share, "%") for kind, share in sorted(shares.items(), key=lambda item: -item[1])),
        Finding("Time outside the trunk and the tails", outside, "%", at_most=10),
        Finding("One of those runs by the plain loop", plain["seconds"], " s"),
        Finding("The whole command, against 16 times that", ours["runs"] * plain["seconds"] / ours["seconds"], "×"),
        _estimate_finding("the grid", ours),
    ]


def quickstart(device: str) -> Settings:
    with workspace() as place:
        measured = _planned_and_run(place, "quickstart", device)
        return measured | {"again_seconds": place.python("harness", "run", "quickstart", "--device", device).seconds}


def quickstart_findings(measured: Settings) -> list[Finding]:
    return [
        Finding("bia run quickstart", measured["seconds"], " s"),
        Finding("  again, with nothing to train", measured["again_seconds"], " s"),
        _estimate_finding("the quickstart", measured),
    ]


def growth(size: Size, images: Settings, device: str) -> Settings:
    """One epoch of the grid's recipe at half its image size."""
    most = 60 if images["name"] == "folder" else 170
    backbone = size.grid["backbone"] | {"image_size": size.grid["backbone"]["image_size"] // 2}
    cases = {"base": (most // 10, 4), "ten times the images": (most, 4), "ten times the runs": (most // 10, 40)}
    measured = {}
    for name, (per_class, runs) in cases.items():
        changes = {"backbone": backbone, "train": {"epochs": 1, "lr": 0.01}, "grid": bia_sweep(runs)}
        settings = size.grid | changes | {"dataset": images | {"max_per_class": per_class}}
        with workspace() as place:
            measured[name] = _planned_and_run(place, place.recipe(settings), device)
    return measured


def growth_findings(measured: Settings) -> list[Finding]:
    base = measured["base"]
    return [
        Finding(f"{quantity} at {name}", case[key] / base[key], "×")
        for name, case in measured.items()
        if case is not base
        for quantity, key in (("Time", "seconds"), ("Peak memory", "peak_bytes"))
    ]


def answers(repeats: int) -> Settings:
    """The commands that train nothing."""
    cases = {
        "bia --help": (["--help"], 0),
        "bia plan quickstart": (["plan", "quickstart"], 0),
        "bia plan paper/main-fine": (["plan", "paper/main-fine"], 0),
        "A recipe error": (["run", "quickstart", "train.epoch=3"], 2),
    }
    with workspace() as place:
        return {
            name: statistics.median(place.python("harness", *words, status=status).seconds for _ in range(repeats))
            for name, (words, status) in cases.items()
        }


def answer_findings(measured: Settings) -> list[Finding]:
    return [Finding(name, seconds, " s", at_most=0.5 if "help" in name else 2) for name, seconds in measured.items()]
