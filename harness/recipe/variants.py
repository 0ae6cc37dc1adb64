"""Naming the runs of a sweep, which have one data set, method and regularizer between them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from harness.recipe.runs import Run
from harness.recipe.selectors import varying_keys
from harness.utils.text import elided

# MLflow's tables hold a run's name in 250 characters.
_LONGEST = 150


def told_apart(runs: list[Run], others: Iterable[Run] = ()) -> list[Run]:
    """Each run with the `variant` that tells it from its namesakes, among these and the `others`."""
    namesakes: dict[str, dict[str, Run]] = defaultdict(dict)
    for stage in (stage for run in (*runs, *others) for stage in run.stages):
        namesakes[stage.combination][stage.cell] = stage
    variants = {
        cell: variant
        for cells in namesakes.values()
        for cell, variant in zip(cells, _variants([*cells.values()]), strict=True)
    }

    def named(run: Run) -> Run:
        return replace(run, variant=variants[run.cell], start=run.start and named(run.start))

    return [*map(named, runs)]


def _variants(runs: list[Run]) -> Iterator[str]:
    """A value that most of the runs have goes without saying."""
    varying = varying_keys(runs)
    words = [[_as_override(key, value) for key, value in run.settings.items() if key in varying] for run in runs]
    counts = Counter(word for own in words for word in own)
    for own in words:
        yield elided(" ".join(word for word in own if 2 * counts[word] <= len(runs)), _LONGEST)


def _as_override(key: str, value: object) -> str:
    return f"{key}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
