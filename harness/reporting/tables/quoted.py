"""Rows of published figures, to go under ours."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from harness.published import Published, PublishedK
from harness.recipe import Run
from harness.reporting.cells import Cell
from harness.reporting.tables.model import Entry, Row
from harness.reporting.tables.pivot import Line, Pivot
from harness.reporting.wording import describe

Figure = TypeVar("Figure")
Quoted = TypeVar("Quoted", Published, PublishedK)


def published_row(
    line: Line, look_up: Callable[[Run], Figure | None], entries: Callable[[Figure], list[Entry]], width: int
) -> list[Row]:
    """One row, or none if no cell of the line has a published figure."""
    figures = [look_up(run) if run else None for run in map(comparable_run, line.cells)]
    return _rows(f"{line.label}, published", figures, entries, width)


def quoted_block(
    layout: Pivot, look_up: Callable[[Run], list[Quoted]], entries: Callable[[Quoted], list[Entry]], width: int
) -> list[Row]:
    """The methods that the paper quotes and we do not run, where data sets go across."""
    if any([key for key, _ in column] != ["dataset"] for column in layout.columns):
        return []
    columns = zip(*(line.cells for block in layout.blocks for line in block), strict=True)
    run_here = {cell.place["method"] for block in layout.blocks for line in block for cell in line.present}

    found = [_quoted_beside(cells, look_up, run_here) for cells in columns]
    return [
        row
        for method in dict.fromkeys(method for column in found for method in column)
        for row in _rows(f"{method}, published", [column.get(method) for column in found], entries, width)
    ]


def _quoted_beside(
    cells: Sequence[Cell | None], look_up: Callable[[Run], list[Quoted]], run_here: set[str]
) -> dict[str, Quoted]:
    return {
        describe({"method": one.method, "dataset.task": cell.place.get("dataset.task")}): one
        for cell in filter(None, cells)
        if (run := comparable_run(cell))
        for one in look_up(run)
        if one.method not in run_here
    }


def comparable_run(cell: Cell | None) -> Run | None:
    """The cell's run, unless it is imported, or its copy of the data cannot give the reference split."""
    if cell and cell.run.imported_into:
        return None
    return cell.run if cell and not any(result.data.get("caveats") for result in cell.results) else None


def _rows(
    label: str, figures: Sequence[Figure | None], entries: Callable[[Figure], list[Entry]], width: int
) -> list[Row]:
    if not any(figures):
        return []
    groups = [entries(figure) if figure else [] for figure in figures]
    return [Row(label, [entry for group in groups for entry in group + [Entry()] * (width - len(group))], "aside")]
