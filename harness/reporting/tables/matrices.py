"""All accuracy over two axes of a sweep, with a matrix for each data set."""

from dataclasses import replace

from harness.recipe.report_settings import COMPONENTS
from harness.reporting.analysis import Scoring
from harness.reporting.cells import Cell
from harness.reporting.grouping import grouped, varying
from harness.reporting.settings import of_regularizer
from harness.reporting.tables import captions
from harness.reporting.tables.entries import delta_entry, leading_entry
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.wording import capitalised, describe, setting_name, setting_value

# Two sweeps that merely cross, each at the other's default, do not make a matrix.
_LEAST_FILLED = 0.8


def matrix_tables(stem: str, scoring: Scoring) -> list[Table]:
    sweeps = grouped(scoring.cells, lambda cell: (cell.place["method"], cell.place["regularizer"])).values()
    found = [
        (axes, cells)
        for axes, members in grouped(sweeps, _two_axes).items()
        if axes and (cells := [cell for sweep in members for cell in sweep])
    ]
    return [
        _matrix(f"{stem}-{number}" if number > 1 else stem, scoring, cells, *axes)
        for number, (axes, cells) in enumerate(found, 1)
    ]


def _two_axes(cells: list[Cell]) -> tuple[str, str] | None:
    """The last two that the sweep varies; a regularizer's own come last."""
    keys = [key for key in varying([[cell.place for cell in cells]]) if key not in COMPONENTS]
    if len(keys) < 2:
        return None
    down, across = sorted(keys, key=of_regularizer)[-2:]
    pairs = {(cell.place.get(down), cell.place.get(across)) for cell in cells}
    whole = len({pair[0] for pair in pairs}) * len({pair[1] for pair in pairs})
    return (down, across) if len(pairs) >= _LEAST_FILLED * whole else None


def _matrix(name: str, scoring: Scoring, cells: list[Cell], down: str, across: str) -> Table:
    datasets = list(dict.fromkeys(cell.place["dataset"] for cell in cells))
    values = list(dict.fromkeys(cell.place.get(across) for cell in cells))
    columns = [(dataset, value) for dataset in datasets for value in values]
    seeds = captions.seed_count(cells)
    blocks = []
    for title, members in grouped(cells, lambda cell: cell.title(without=("dataset", down, across))).items():
        rows = [Row(title, [Entry()] * len(columns))]
        best = _best(members, scoring.all)
        for value, line in grouped(members, lambda cell: cell.place.get(down)).items():
            found = {(cell.place["dataset"], cell.place.get(across)): cell for cell in line}
            row = [found.get(column) for column in columns]
            entries = [
                replace(leading_entry(cell, scoring.all, scoring.marks(cell)), bold=cell in best) if cell else Entry()
                for cell in row
            ]
            rows.append(Row(describe({down: setting_value(value)}), entries))
            if any(cell in scoring.references for cell in line):
                tests = [scoring.difference(cell, scoring.all) if cell else None for cell in row]
                rows.append(Row("Δ", [delta_entry(test, seeds) for test in tests], "delta"))
        blocks.append(rows)
    groups = [Group(dataset, [setting_value(value) for value in values]) for dataset in datasets]
    title = f"All accuracy (%){scoring.qualifier} by {setting_name(down)} and {setting_name(across)}"
    table = Table(name, title, "", f"{capitalised(setting_name(across))} →", groups, blocks)
    deltas = captions.of_deltas(scoring) if any(cell in scoring.references for cell in cells) else ""
    bold = "Bold is the highest mean in its matrix, not a test."
    return captions.captioned(table, cells, captions.of_means(cells), deltas, bold, captions.of_protocol(cells))


def _best(cells: list[Cell], metric: str) -> list[Cell]:
    means = {cell: summary.mean for cell in cells if (summary := cell.summary(metric))}
    tasks = grouped(means, lambda cell: cell.contest).values()
    return [max(rivals, key=means.__getitem__) for rivals in tasks if len(rivals) > 1]
