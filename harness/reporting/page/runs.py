"""The list of runs."""

import math
import re
from dataclasses import dataclass

from harness.reporting.analysis import Analysis
from harness.reporting.cells import Cell
from harness.reporting.grouping import varying
from harness.reporting.paths import without_folders
from harness.reporting.tables.captions import captioned
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.wording import READ_HIDDEN_LABELS, capitalised, setting_name, setting_value
from harness.store.results import Result

_MEASURES = {"k_estimated": ("K", ".0f"), "selected_epoch": ("Epoch", ".0f"), "vne": ("Entropy", ".2f")}
_MEASURES |= {"final_loss": ("Loss", ".3f"), "seconds": ("Seconds", ".0f")}


@dataclass(frozen=True)
class Field:
    """Sorted by `number` where it has one, and otherwise by its text."""

    text: str
    number: float | None = None
    marks: str = ""


@dataclass(frozen=True)
class ListedRun:
    fields: list[Field]
    status: str
    message: str
    run_id: str
    url: str


@dataclass(frozen=True)
class Listing:
    """`table` is the same list for LaTeX, and has the caption."""

    headings: list[str]
    runs: list[ListedRun]
    table: Table


def runs_listing(analysis: Analysis) -> Listing:
    axes = varying([[cell.place for cell in analysis.cells]], count_absent=True)
    keys = list(dict.fromkeys(["dataset", "method", "regularizer", *axes]))
    measures = {
        metric: (f"{title}{', K estimated' * bool(scoring.suffix)}", ".1f")
        for scoring in analysis.scorings
        for metric, title in scoring.metrics.items()
    }
    measures |= {name: how for name, how in _MEASURES.items() if any(name in one.metrics for one in analysis.results)}
    headings = [*(capitalised(setting_name(key)) for key in keys), "Seed", *(title for title, _ in measures.values())]
    runs = [_listed(cell, result, keys, measures) for cell in analysis.cells for result in cell.results]
    rows = [
        Row(run.fields[0].text, [*(Entry(one.text, marks=one.marks) for one in run.fields[1:]), Entry(run.status)])
        for run in runs
    ]
    table = Table("runs", "Runs", "", headings[0], [Group("", [*headings[1:], "Status"])], [rows])
    return Listing(headings, runs, captioned(table, analysis.cells))


def _listed(cell: Cell, result: Result, keys: list[str], measures: dict[str, tuple[str, str]]) -> ListedRun:
    values = [cell.place.get(key, "") for key in keys] + [result.run.seed]
    fields = [Field(setting_value(value), value if type(value) in (int, float) else None) for value in values]
    for name, (_, style) in measures.items():
        value = result.metrics.get(name, math.nan)
        mark = READ_HIDDEN_LABELS * (result.uses_hidden_labels and name.startswith("acc_all"))
        fields.append(Field(format(value, style), value, mark) if math.isfinite(value) else Field(""))
    # A tracking address may hold a password, and the page will be shared.
    url = re.sub(r"(?<=://)[^/]*@", "", result.url, count=1)
    return ListedRun(fields, result.status, without_folders(result.message), result.run_id, url)
