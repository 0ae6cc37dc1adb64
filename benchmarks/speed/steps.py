"""The cost of a training step: plain, in cohorts of 1 and 64 runs, and from the view bank."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.speed.findings import Finding, same_loss
from benchmarks.speed.processes import in_own_process
from benchmarks.speed.sizes import Measurements, Settings, Size, bia_sweep
from benchmarks.speed.timed_steps import bia_seconds, cohort_steps, plain_steps
from harness.planning.cohorts import form_cohorts
from harness.planning.estimates import Shape, cohort_cost
from harness.recipe import load_recipe

TARGETS = {1: 1.5, 64: 80}
_CLASSES, _BANKED_STEPS = 16, 9
# Well beyond what the loaders fetch ahead, so that the median step includes any wait for them.
_STEPS_ON_A_GPU = 60


class Steps:
    def __init__(self, size: Size, device: str, folder: Path, count: int | None = None) -> None:
        self.size, self.device, self.folder = size, device, folder
        self.count = count or (size.steps_on_a_cpu if device == "cpu" else _STEPS_ON_A_GPU)
        self.batch_size = size.step["train"]["batch_size"]
        os.environ["BIA_CACHE"] = str(folder / "cache")
        write_photographs(folder / "images", self.count * self.batch_size, size.photo_size)

    def settings(self, runs: int = 1) -> Settings:
        dataset = {"name": "folder", "root": str(self.folder / "images")}
        return self.size.step | {"dataset": dataset, "evaluate": {"every": 0}, "grid": bia_sweep(runs)}

    def on_real_images(self, cub: Path | None) -> Settings:
        """Two images of each of CUB's classes, with the paper's weights. Without CUB, the generated ones."""
        if cub is None:
            return {key: value for key, value in self.settings().items() if key != "grid"}
        changes = {"dataset": {"name": "cub", "root": str(cub), "max_per_class": 2}, "evaluate": {"every": 0}}
        return self.size.step | changes | {"backbone": {"name": "vit_base_patch16_224.dino"}}

    def banked(self, **axes: object) -> Settings:
        """One batch of images, so that the bank takes no longer to fill than a step does to compute."""
        settings = self.settings()
        settings["train"] = settings["train"] | {"lr": 0.01}  # lest a few images make it diverge
        settings["dataset"] |= {"max_per_class": self.batch_size // _CLASSES}
        settings["grid"] = {"train.view_bank": [2], "regularizer": ["bia"]} | {key: [axes[key]] for key in axes}
        return settings

    def ours(self, settings: Settings, steps: int, exact: bool | None = None) -> Settings:
        with tempfile.TemporaryDirectory(dir=self.folder) as store:
            return in_own_process(cohort_steps, settings, self.device, steps, Path(store), exact)

    def cohort(self, runs: int) -> Settings:
        (cohort,) = form_cohorts(load_recipe(self.settings(runs)).runs, runs)
        estimate = cohort_cost(cohort, lambda run: self.count * self.batch_size)
        return self.ours(self.settings(runs), self.count) | {"estimated_bytes": estimate.memory_bytes}

    def against_the_plain_loop(self) -> Measurements:
        width = Shape.of(load_recipe(self.settings()).runs[0]).width
        return {
            "plain": lambda: in_own_process(plain_steps, self.settings(), self.device, self.count),
            **{f"cohort of {runs}": partial(self.cohort, runs) for runs in TARGETS},
            "bank": lambda: self.ours(self.banked(), _BANKED_STEPS),
            "bia_seconds": lambda: in_own_process(bia_seconds, self.batch_size, width, self.device),
        }

    def of_other_methods(self) -> Measurements:
        """A step from the bank, for the other heads, tails and regularizers, and for both ways to step like runs."""

        def seconds(steps: int = 5, **axes: object) -> float:
            return self.ours(self.banked(**axes), steps)["seconds"]

        def eight_runs(exact: bool) -> float:
            settings = self.banked()
            return self.ours(settings | {"grid": settings["grid"] | bia_sweep(8)}, 5, exact)["seconds"]

        cases = {name: partial(seconds, method=name) for name in ("gcd", "cms")}
        cases["two blocks"] = partial(seconds, 3, **{"backbone.trainable_blocks": 2})
        cases |= {"8 runs, one by one": partial(eight_runs, True), "8 runs, stacked": partial(eight_runs, False)}
        return cases | {name: partial(seconds, regularizer=name) for name in ("none", "bia", "vicreg", "corinfomax")}


def write_photographs(root: Path, count: int, size: tuple[int, int]) -> None:
    """Smooth random colours in JPEG files, which take about as long to decode as photographs."""
    random = np.random.default_rng(0)
    for index in range(count):
        (folder := root / f"class{index % _CLASSES:02}").mkdir(parents=True, exist_ok=True)
        coarse = random.integers(0, 128, (size[1] // 8, size[0] // 8, 3)) + random.integers(0, 128, 3)
        Image.fromarray(coarse.astype(np.uint8)).resize(size).save(folder / f"{index:05}.jpg", quality=90)


def step_findings(measured: Settings) -> list[Finding]:
    plain = measured["plain"]["seconds"]
    findings = [Finding("A plain step", plain, " s")]
    for runs, target in TARGETS.items():
        ours = measured[f"cohort of {runs}"]["seconds"]
        findings.append(Finding(f"A cohort of {runs}, against plain runs", runs * plain / ours, "×", at_least=target))
    largest, banked = measured["cohort of 64"], measured["bank"]["seconds"]
    # Later steps drift apart by rounding, as two plain runs on different machines do.
    losses = [measured[f"cohort of {runs}"]["losses"][:3] for runs in TARGETS]
    pairs = [pair for ours in losses for pair in zip(ours, measured["plain"]["losses"][:3], strict=True)]
    return [
        *findings,
        Finding("Peak memory of 64 runs", largest["peak_bytes"] / 1e9, " GB", at_most=12),
        Finding("  as estimated by bia plan", largest["estimated_bytes"] / 1e9, " GB"),
        Finding("A step from a view bank in memory, against a plain one", plain / banked, "×", at_least=330),
        Finding("BIA's share of a plain step", 100 * measured["bia_seconds"] / plain, "%", at_most=0.1),
        same_loss(pairs, tolerance=1e-4),
    ]


def method_findings(measured: Settings) -> list[Finding]:
    return [Finding(f"A step from the view bank: {name}", seconds, " s") for name, seconds in measured.items()]
