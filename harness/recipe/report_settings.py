"""The `report` section of a recipe, and which cell each regularised cell is compared with."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator

from harness.errors import suggest
from harness.recipe.components import find_built_in
from harness.recipe.runs import Run
from harness.recipe.schema import NO_REGULARIZER
from harness.utils.text import plain_name

FIGURES = ("forest", "sensitivity", "spectrum", "eigenvalues", "entropy", "frobenius", "training", "phases", "regions")
COMPONENTS = ("dataset", "method", "regularizer")


class ReportSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    against: str = NO_REGULARIZER
    """Every other cell is compared with this regularizer."""
    rows: tuple[str, ...] = ()
    """The main table's rows are grouped by these settings first."""
    columns: tuple[str, ...] = ()
    """These settings go across the main table. The default is the data set."""
    figures: tuple[str, ...] = FIGURES
    """These figures are drawn. `[]` draws none."""
    stale: bool = False
    """The report also shows, with a mark, the runs whose code has changed since they were trained."""
    departures: tuple[str, ...] = ()
    """List the departures from a paper's setting that no other key shows, such as re-encoded images."""

    @field_validator("departures", mode="before")
    @classmethod
    def _one_or_more(cls, value: Any) -> Any:
        return [] if value is None else [value] if isinstance(value, str) else value

    @field_validator("against", mode="before")
    @classmethod
    def _null_is_the_baseline(cls, value: Any) -> Any:
        return NO_REGULARIZER if value is None else value

    @field_validator("rows", "columns", "figures", mode="before")
    @classmethod
    def _names(cls, value: Any) -> tuple[str, ...]:
        names = [] if value in (None, False, "none") else [value] if isinstance(value, str) else value
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise ValueError("should be a name or a list of names")
        spellings = {f"{name}.name": name for name in COMPONENTS} | {"backbone": "backbone.name"}
        spellings |= {name: name for name in (*COMPONENTS, *FIGURES)}
        return tuple(dict.fromkeys(spellings.get(name.lower()) or str(name) for name in names))


def report_problems(settings: ReportSettings, runs: list[Run]) -> list[tuple[str, str, str]]:
    """Each mistake as (key within `report`, message, fix)."""
    problems = [
        ("figures", f"'{name}' is not a figure", suggest(name, FIGURES))
        for name in settings.figures
        if name not in FIGURES
    ]
    keys = {*COMPONENTS, *(key for run in runs for key in run.settings)}
    for side, names in (("rows", settings.rows), ("columns", settings.columns)):
        for name in (name for name in names if name not in keys):
            dotted = sorted(key for key in keys if key.endswith(f".{name}"))
            problems.append((side, f"'{name}' is not a setting of any run", suggest(name, dotted or keys)))
    problems += [
        ("columns", f"'{name}' is also in rows", "Keep it in one of them.")
        for name in settings.columns
        if name in settings.rows
    ]
    return problems + [("against", *problem) for problem in _against_problems(settings.against, runs)]


def references(settings: ReportSettings, runs: list[Run]) -> dict[str, str | None]:
    """For each regularised cell that is not itself a reference, the cell to compare it with, if there is one."""
    return {run.cell: found[0].cell if len(found) == 1 else None for run, found in _candidates(settings.against, runs)}


def runs_without_reference(settings: ReportSettings, runs: list[Run]) -> list[Run]:
    """The regularised runs that have nothing to be compared with."""
    alone = {cell for cell, reference in references(settings, runs).items() if reference is None}
    return [run for run in runs if run.cell in alone]


def _against_problems(against: str, runs: list[Run]) -> list[tuple[str, str]]:
    if plain_name(against) == NO_REGULARIZER:
        return []
    if not any(_closeness(against, run) for run in runs):
        # The baseline alone may be run first, by pinning the regularizer on the command line.
        if find_built_in("regularizer", against) and not any(run.terms for run in runs):
            return []
        names = {run.settings["regularizer.label"] or run.regularizer_name for run in runs if run.terms}
        return [(f"no run has the regularizer '{against}'", suggest(against, {NO_REGULARIZER, *names}))]
    for run, found in _candidates(against, runs):
        if len(found) > 1:
            message = f"{run.regularizer_name} could be compared with {len(found)} settings of '{against}'"
            return [(message, "Give one of them a label, such as label: reference, and write against: reference.")]
    return []


def _candidates(against: str, runs: list[Run]) -> Iterator[tuple[Run, list[Run]]]:
    groups: dict[str, dict[str, Run]] = defaultdict(dict)
    for run in runs:
        groups[run.twin_group].setdefault(run.cell, run)
    for twins in groups.values():
        closeness = {run: _closeness(against, run) for run in twins.values()}
        closest = max(closeness.values())
        named = [run for run in closeness if closest and closeness[run] == closest]
        if not any(run.terms for run in named):
            named = named[:1]  # baselines can differ only in their labels
        for run in closeness:
            if run.terms and run not in named:
                yield run, _alike(run, named)


def _alike(run: Run, named: list[Run]) -> list[Run]:
    """Where the reference is swept too, the one at the run's own point of the sweep. Failing that, all."""
    swept = {key for one in named for key, value in one.settings.items() if value != named[0].settings.get(key)}
    swept -= set(run.tuned)
    return [one for one in named if all(one.settings.get(key) == run.settings.get(key) for key in swept)] or named


def _closeness(against: str, run: Run) -> int:
    """0 unless `against` names the run's regularizer. A label beats a name, and a name prefers the unlabelled."""
    label, wanted = run.settings.get("regularizer.label"), plain_name(against)
    if label and plain_name(label) == wanted:
        return 4 if label == against else 3
    titles = "+".join(term.component.title for term in run.terms)
    written = PurePath(run.settings["regularizer.name"]).parts
    typed = tuple(part for part in PurePath(against).parts if part not in ("..", "~"))
    if wanted in (plain_name(run.regularizer_name), plain_name(titles) or None) or written[-len(typed) :] == typed:
        return 1 if label else 2
    return 0
