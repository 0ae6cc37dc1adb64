"""Short titles for cells: the recipe's own names, and settings that a caption can give once."""

from collections import Counter
from dataclasses import replace

from harness.recipe.imported import marked
from harness.recipe.report_settings import ReportSettings
from harness.recipe.selectors import selected
from harness.reporting.cells import Cell
from harness.reporting.contrasts import Contrast
from harness.reporting.grouping import grouped
from harness.reporting.settings import of_backbone, of_regularizer, of_task


def named(cells: list[Cell], settings: ReportSettings) -> list[Cell]:
    names = _names(cells, settings)
    unsaid = _usual(cells, always_said={*settings.rows, *settings.columns, *Contrast.of(settings).axes, "dataset.task"})
    return [replace(cell, names=names[cell], unsaid=unsaid[cell]) for cell in cells]


def _names(cells: list[Cell], settings: ReportSettings) -> dict[Cell, dict[str, frozenset[str]]]:
    """Where two names stand for the same key of a cell, the one with more keys wins, and then the earlier one."""
    by_run = {cell.run: cell for cell in cells}
    names: dict[Cell, dict[str, frozenset[str]]] = {cell: {} for cell in cells}
    for name, selector in sorted(settings.names.items(), key=lambda item: -len(item[1])):
        for cell in map(by_run.__getitem__, selected(selector, list(by_run))):
            keys = frozenset(selector.keys() & cell.place.keys())
            if all(map(keys.isdisjoint, names[cell].values())):
                hides_mark = cell.run.imported_into and "method" in keys
                names[cell][marked(name) if hides_mark else name] = keys
    return names


def _usual(cells: list[Cell], always_said: set[str]) -> dict[Cell, dict[str, str]]:
    """A value goes unsaid if most cells have it: most of its method's, of its regularizer's, or for data, of all."""
    uses = [
        (cell, key)
        for cell in cells
        for key in cell.place
        if "." in key and key not in always_said and not of_backbone(key)
    ]
    unsaid: dict[Cell, dict[str, str]] = {cell: {} for cell in cells}
    for (key, owner), group in grouped(uses, lambda use: (use[1], _owner(*use))).items():
        ((value, times),) = Counter(cell.place[key] for cell, _ in group).most_common(1)
        if 2 * times > sum(_owner(cell, key) == owner for cell in cells) and value is not None:
            for cell in (cell for cell, _ in group if cell.place[key] == value):
                unsaid[cell][key] = owner
    return unsaid


def _owner(cell: Cell, key: str) -> str:
    return "" if of_task(key) else cell.place["regularizer" if of_regularizer(key) else "method"]
