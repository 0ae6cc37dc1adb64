"""The settings that would make a recipe cheaper, and yet keep its views fresh."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

from harness.planning.cohorts import tail_blocks
from harness.recipe import Run

_CHEAPER: dict[str, Any] = {"train.shared_views": True, "train.precision": "bf16"}
# A setting is worth naming if it leaves at most this share of the time.
_WORTH_IT = 0.9


def alternatives(runs: list[Run]) -> Iterator[tuple[tuple[str, ...], list[Run]]]:
    """Each as its overrides on a command line, with the runs that it gives. What a recipe has chosen is left alone."""
    trained = [run for run in runs if run.epochs]
    keys = [key for key in _CHEAPER if not any(key in run.overridden_presets for run in trained)]
    if any(run.train.view_bank or not tail_blocks(run) for run in trained):
        keys = [key for key in keys if key != "train.shared_views"]
    for chosen in (chosen for size in range(len(keys)) for chosen in combinations(keys, size + 1)):
        changes = {key: _CHEAPER[key] for key in chosen}
        yield tuple(f"{key}={value}".lower() for key, value in changes.items()), [_with(run, changes) for run in runs]


def _with(run: Run, changes: dict[str, Any]) -> Run:
    settings = run.settings | changes if run.epochs else run.settings
    return replace(run, settings=settings, start=run.start and _with(run.start, changes))


def worth_suggesting(costed: dict[tuple[str, ...], float], seconds: float) -> dict[tuple[str, ...], float]:
    """Those in which every setting earns its place."""
    every = {(): seconds} | costed
    return {
        words: own
        for words, own in costed.items()
        if all(own < _WORTH_IT * min(every[fewer], seconds) for fewer in combinations(words, len(words) - 1))
    }
