"""The `report` section of a recipe, and its mistakes."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator

from harness.errors import suggest
from harness.recipe.components import find_built_in
from harness.recipe.pairing import candidates
from harness.recipe.runs import Run
from harness.recipe.schema import NO_REGULARIZER
from harness.recipe.selectors import (
    COMPONENTS,
    SPELLINGS,
    Selector,
    closeness,
    is_named,
    matching,
    read_selector,
    selector_problems,
    spelt,
    unknown_key,
    varying_keys,
)
from harness.utils.text import plain_name

DEFAULT_FIGURES = (
    *("forest", "sensitivity", "spectrum", "eigenvalues", "entropy", "frobenius", "training", "phases", "regions"),
    *("confusion", "sizes"),
)
# The others take seconds to draw, or show images of the data set.
FIGURES = (*DEFAULT_FIGURES, "shares", "map", "classes", "attention")
ALL_FIGURES = "all"


class ReportSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    against: str | Selector = NO_REGULARIZER
    """The other cells are compared with this regularizer, or with a value on any axis, as in `{method: simgcd}`."""
    names: dict[str, Selector] = {}
    """Each name stands for the values that it is given, as in `{No CRA: {method: rapl, method.cra_weight: 0}}`."""
    parts: dict[str, str | Selector] = {}
    """The ablation table has a tick for each of these: a setting that is on, or values as in `against`."""
    rows: tuple[str, ...] = ()
    """The main table's rows are grouped by these settings first."""
    columns: tuple[str, ...] = ()
    """These settings go across the main table. The default is the data set."""
    figures: tuple[str, ...] = DEFAULT_FIGURES
    """These figures are drawn. `all` adds `shares`, `map`, `classes` and `attention`, and `[]` draws none."""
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
    def _regularizer_or_values(cls, value: Any) -> str | Selector:
        if isinstance(value, str | int | float | None):
            return NO_REGULARIZER if value is None else str(value)
        selector = read_selector(value)
        return selector["regularizer"] if selector.keys() == {"regularizer"} else selector

    @field_validator("names", mode="before")
    @classmethod
    def _named_values(cls, value: Any) -> dict[str, Selector]:
        entries = _entries(value, "{Ours: {method: cms}}")
        if wrong := [name for name, one in entries.items() if not isinstance(one, Mapping)]:
            raise ValueError(f"should say what '{wrong[0]}' names, such as {{{wrong[0]}: {{method: cms}}}}")
        return {name: read_selector(one) for name, one in entries.items()}

    @field_validator("parts", mode="before")
    @classmethod
    def _named_parts(cls, value: Any) -> dict[str, str | Selector]:
        entries = _entries(value, "{CRA: method.cra_weight}")
        return {name: one if isinstance(one, str) else read_selector(one) for name, one in entries.items()}

    @field_validator("rows", "columns", "figures", mode="before")
    @classmethod
    def _listed_names(cls, value: Any) -> tuple[str, ...]:
        names = [] if value in (None, False, "none") else [value] if isinstance(value, str) else value
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise ValueError("should be a name or a list of names")
        spellings = SPELLINGS | {name: name for name in (*COMPONENTS, *FIGURES)}
        return tuple(dict.fromkeys(spellings.get(name.lower()) or str(name) for name in names))

    @field_validator("figures")
    @classmethod
    def _every_figure(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        parts = (FIGURES if name.lower() == ALL_FIGURES else [name] for name in names)
        return tuple(dict.fromkeys(name for part in parts for name in part))


def _entries(value: Any, example: str) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise ValueError(f"should be a mapping, such as {example}")
    return {str(name): one for name, one in (value or {}).items()}


def report_problems(settings: ReportSettings, runs: list[Run]) -> list[tuple[str, str, str]]:
    """Each mistake as (key within `report`, message, fix)."""
    problems = [
        ("figures", f"'{name}' is not a figure", suggest(name, FIGURES))
        for name in settings.figures
        if name not in FIGURES
    ]
    for side, names in (("rows", settings.rows), ("columns", settings.columns)):
        problems += [(side, *unknown) for name in names if (unknown := unknown_key(name, runs))]
    problems += [("names", *problem) for one in settings.names.values() for problem in selector_problems(one, runs)]
    problems += [("parts", *problem) for one in settings.parts.values() for problem in _part_problems(one, runs)]
    problems += [
        ("columns", f"'{name}' is also in rows", "Keep it in one of them.")
        for name in settings.columns
        if name in settings.rows
    ]
    against = settings.against
    of_against = _regularizer_problems(against, runs) if isinstance(against, str) else _axis_problems(against, runs)
    return problems + [("against", *problem) for problem in of_against]


def references(settings: ReportSettings, runs: list[Run]) -> dict[str, str | None]:
    """For each cell that is to be compared, the cell to compare it with, if there is one."""
    return {run.cell: found[0].cell if len(found) == 1 else None for run, found in candidates(settings.against, runs)}


def runs_without_reference(settings: ReportSettings, runs: list[Run]) -> list[Run]:
    """The runs that are to be compared, and have nothing to be compared with."""
    alone = {cell for cell, reference in references(settings, runs).items() if reference is None}
    return [run for run in runs if run.cell in alone]


def reference_fix(settings: ReportSettings) -> str:
    """What to do about the runs without a reference."""
    if isinstance(settings.against, str):
        return f"Add '{settings.against}' to the regularizer axis."
    return f"Each needs exactly one cell with {spelt(settings.against)} and its own other settings."


def having_part(part: Selector, runs: list[Run]) -> list[Run]:
    """A regularizer is a part of any sum that it is in."""
    if part.keys() != {"regularizer"}:
        return matching(part, runs)
    name = part["regularizer"]
    return [run for run in runs if closeness(name, run) or any(is_named(term.component, name) for term in run.terms)]


def _part_problems(part: str | Selector, runs: list[Run]) -> list[tuple[str, str]]:
    if isinstance(part, str):
        return [*filter(None, [unknown_key(part, runs)])]
    return [] if having_part(part, runs) else selector_problems(part, runs)


def _regularizer_problems(against: str, runs: list[Run]) -> list[tuple[str, str]]:
    if plain_name(against) == NO_REGULARIZER:
        return []
    if not any(closeness(against, run) for run in runs):
        # The baseline alone may be run first, by pinning the regularizer on the command line.
        if find_built_in("regularizer", against) and not any(run.terms for run in runs):
            return []
        names = {run.settings["regularizer.label"] or run.regularizer_name for run in runs if run.terms}
        axes = (axis for axis in ("method", "backbone", "dataset") if matching(read_selector({axis: against}), runs))
        fixes = (f"Write against: {{{axis}: {against}}}." for axis in axes)
        return [(f"no run has the regularizer '{against}'", next(fixes, suggest(against, {NO_REGULARIZER, *names})))]
    for run, found in candidates(against, runs):
        if len(found) > 1:
            message = f"{run.regularizer_name} could be compared with {len(found)} settings of '{against}'"
            return [(message, "Give one of them a label, such as label: reference, and write against: reference.")]
    return []


def _axis_problems(against: Selector, runs: list[Run]) -> list[tuple[str, str]]:
    """A cell that several references fit is only warned of, as long as some other cell can be compared."""
    if problems := selector_problems(against, runs):
        return problems
    fitting = [found for _, found in candidates(against, runs) if found]
    if not fitting or any(len(found) == 1 for found in fitting):
        return []
    keys = ", ".join(sorted(varying_keys(fitting[0])))
    return [(f"{len(fitting[0])} cells have {spelt(against)}", f"Say which one is meant, by its value of {keys}.")]
