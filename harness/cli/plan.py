"""Printing a plan."""

import json
from collections import Counter

from rich import box
from rich.table import Table

from harness.planning.cohorts import Cohort, tail_blocks
from harness.planning.plan import Plan, PlannedCohort
from harness.recipe import Recipe
from harness.reporting.cells import Cell, make_cells
from harness.utils.console import output, say
from harness.utils.text import count, duration, size, tally

_MAX_ROWS = 60


def print_plan_as_json(recipe: Recipe, plan: Plan) -> None:
    places = {run: place for place, run in enumerate(recipe.runs)}
    runs = [
        {"key": result.run.key, "status": result.status, "settings": result.run.nested_settings()}
        | {"seed": result.run.seed, "starts_from": result.run.start and result.run.start.key}
        for result in plan.results
    ]
    cohorts = [
        {
            "runs": [places[run] for run in planned.cohort.runs],
            "seconds": planned.seconds,
            "memory_bytes": planned.cost and round(planned.cost.memory_bytes),
            "disk_bytes": planned.cost and round(planned.cost.disk_bytes),
        }
        for planned in plan.cohorts
    ]
    seconds = plan.seconds if all(planned.cost for planned in plan.cohorts) else None
    whole = {"name": recipe.name, "runs": runs, "cohorts": cohorts, "seconds": seconds, "warnings": plan.warnings}
    cheaper = [{"overrides": words, "seconds": own} for words, own in plan.cheaper.items() if seconds]
    print(json.dumps(whole | {"cheaper": cheaper}))


def print_plan(recipe: Recipe, plan: Plan) -> None:
    statuses = tally(result.status for result in plan.results)
    output.print(
        f"{recipe.name}: {count(len(recipe.runs), 'run')} in {count(len(plan.cohorts), 'cohort')} ({statuses})"
    )
    cells = make_cells(plan.results, recipe.axes)
    data_sets = {cell.run.cell: cell.place["dataset"] for cell in cells}
    _table(
        ["data set", "method", "regularizer", "axes", "seeds"],
        [[*_cell_names(cell), tally(result.status for result in cell.results)] for cell in cells],
    )
    _table(
        ["cohort", "data set", "methods", "seeds", "runs", "time", "memory", "disk"],
        [[str(place), *_cohort_row(planned, data_sets)] for place, planned in enumerate(plan.cohorts, start=1)],
    )
    for shared, cohorts in Counter(_shared(planned.cohort) for planned in plan.cohorts).items():
        if shared:
            output.print(f"In {count(cohorts, 'cohort')}, the runs share {shared}.")
    for method, changes in plan.overridden.items():
        output.print(f"Overrides the {method} preset:")
        for key, (presets, values) in changes.items():
            output.print(f"  {key}: {_listed(presets)} -> {_listed(values)}", soft_wrap=True)
    if rescoring := sum(result.needs_scoring for result in plan.results):
        output.print(f"{count(rescoring, 'run')} will be scored from the saved weights, with no training.")
    output.print(_total(plan))
    for words, seconds in plan.cheaper.items() if all(planned.cost for planned in plan.cohorts) else ():
        saving = f"{duration(seconds)}, which is {plan.seconds / seconds:.1f} times less"
        output.print(f"With {' '.join(words)}, the whole recipe would take {saving}. That makes other runs.")
    for warning in plan.warnings:
        say(f"warning: {warning}", "yellow")


def _total(plan: Plan) -> str:
    costs = [planned.cost for planned in plan.cohorts if planned.cost]
    if len(costs) < len(plan.cohorts):
        return "No estimate: the number of images is not known until the data is in place."
    seconds, workers = plan.seconds, f" with {plan.workers} workers" if plan.workers > 1 else ""
    if not seconds:
        return "Nothing is left to train."
    return (
        f"Rough estimate for what is left, without clustering: {duration(seconds)}{workers} "
        f"on {plan.speed.description}; "
        f"{size(plan.memory_bytes)} of memory; "
        f"{size(sum(cost.disk_bytes for cost in costs))} of disk, caches included."
    )


def _cell_names(cell: Cell) -> list[str]:
    """With the settings that tell the cell from its neighbours, and those that its regularizer has changed."""
    run = cell.run
    own = {name: value for term in run.terms for name, value in term.identity.items() if name != "name"}
    values = {f"regularizer.{name}": value for name, value in own.items()}
    values |= {key: value for key, value in cell.place.items() if "." in key}
    axes = " ".join(f"{key.rpartition('.')[2]}={value}" for key, value in values.items())
    return [cell.place["dataset"], run.method.portable_name, run.regularizer_name, axes]


def _cohort_row(planned: PlannedCohort, data_sets: dict[str, str]) -> list[str]:
    leader, runs, cost = planned.cohort.leader, planned.cohort.runs, planned.cost
    methods = ", ".join(dict.fromkeys(run.method.portable_name for run in runs))
    costs = ["?"] * 3
    if cost and planned.seconds is not None:
        costs = [duration(planned.seconds), size(cost.memory_bytes), size(cost.disk_bytes)]
    return [
        data_sets[leader.cell],
        methods,
        " ".join(map(str, sorted({run.seed for run in runs}))),
        str(len(runs)),
        *(["done", "", ""] if planned.seconds == 0 else costs),
    ]


def _shared(cohort: Cohort) -> str:
    """What its runs pay for only once."""
    run = cohort.leader
    if run.banked_views and run.epochs:
        return "a view bank"
    if len(cohort.trainings) == 1:
        return ""
    if run.shares_views:
        return "one pool of views, across seeds and methods"
    return "their seed's pass through the trunk" if tail_blocks(run) and not run.reads_pixels else "only the decoding"


def _listed(values: list[object]) -> str:
    return ", ".join("null" if value is None else str(value) for value in values)


def _table(headings: list[str], rows: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold", min_width=13 if heading == "methods" else None)
    for row in rows[:_MAX_ROWS]:
        table.add_row(*row)
    if len(rows) > _MAX_ROWS:
        table.caption = f"and {len(rows) - _MAX_ROWS:,} more; --json lists them all"
    output.print(table)
