"""Whole epochs of a table's runs with shared views, beside the plain loop's."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.speed.findings import Finding
from benchmarks.speed.processes import in_own_process
from benchmarks.speed.sizes import Measurements, Settings
from benchmarks.speed.timed_steps import cohort_epochs, plain_epochs

# Each table's methods, and its target. All have five seeds, with and without BIA.
TABLES = {"10 runs": (["simgcd"], 12), "30 runs": (["gcd", "simgcd", "cms"], 40)}
_SEEDS = [0, 1, 2, 3, 4]


def whole_epochs(settings: Settings, device: str, folder: Path) -> Measurements:
    """A GPU's first epoch is left out, as it warms up."""
    epochs = 1 if device == "cpu" else 2

    def ours(methods: list[str]) -> Settings:
        grid = {"method": methods, "regularizer": ["none", "bia"], "train.shared_views": [True]}
        with tempfile.TemporaryDirectory(dir=folder) as store:
            table = settings | {"grid": grid, "seeds": _SEEDS}
            return in_own_process(cohort_epochs, table, device, epochs, Path(store))

    plain = partial(in_own_process, plain_epochs, settings | {"regularizer": "bia"}, device, epochs)
    return {"plain": plain} | {name: partial(ours, methods) for name, (methods, _) in TABLES.items()}


def table_findings(measured: Settings) -> list[Finding]:
    """The plain loop is SimGCD's. It is charged nothing for GCD's wide head or CMS's search, only for CMS's pass."""
    plain = measured["plain"]
    findings = [
        Finding(f"A plain epoch on {plain['images']:,} images", plain["seconds"], " s"),
        Finding("  and CMS's pass before it", plain["pass_seconds"], " s"),
    ]
    for name, (methods, target) in TABLES.items():
        theirs = 2 * len(_SEEDS) * (len(methods) * plain["seconds"] + ("cms" in methods) * plain["pass_seconds"])
        ours = measured[name]["seconds"]
        findings.append(Finding(f"An epoch of {name} with shared views", ours, " s"))
        findings.append(Finding("  against plain runs", theirs / ours, "×", at_least=target))
    return findings
