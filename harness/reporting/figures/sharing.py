"""Which cells' curves share a panel, and how their lines are told apart."""

from dataclasses import dataclass, replace

from harness.reporting.analysis import hidden_label_mark
from harness.reporting.cells import Cell, Place
from harness.reporting.contrasts import Contrast
from harness.reporting.figures.model import Style
from harness.reporting.figures.selection import panel_groups
from harness.reporting.figures.styles import Styles
from harness.reporting.grouping import even_parts, grouped
from harness.reporting.settings import of_contest, of_regularizer

_MOST_SHARED_LINES = 8


@dataclass(frozen=True)
class SharedPanel:
    """`lines` has each cell's label and style."""

    title: str
    lines: dict[Cell, tuple[str, Style]]


def shared_panels(cells: list[Cell], contrast: Contrast, styles: Styles, each: int) -> tuple[list[SharedPanel], str]:
    """Methods share a panel. Where that would be too crowded, their baselines do, and each has its own besides."""
    apart = _keys_of_panels(cells, contrast)
    groups = []
    for members in grouped(cells, lambda cell: cell.where(apart.__contains__)).values():
        if len(members) <= _MOST_SHARED_LINES:
            groups.append(members)
            continue
        hosts = grouped(members, lambda cell: cell.host).values()
        firsts = [min(twins, key=lambda cell: bool(cell.run.terms)) for twins in hosts]
        groups += map(list, even_parts(firsts if len(hosts) > 1 else [], _MOST_SHARED_LINES))
        groups += [twins for twins in hosts if len(twins) > 1]
    # A baseline can be in two groups, so each group gets a copy of its own.
    number = {replace(cell): at for at, group in enumerate(groups) for cell in group}
    kept, left_out = panel_groups(list(number), number.__getitem__, each)
    shown = [groups[number[copies[0]]] for copies in kept]

    def rest(cell: Cell) -> Place:
        return cell.where(lambda key: key not in apart)

    mixed = {cell: rest(cell) for group in shown if not _has_one_host(group) for cell in group}
    across, panels = styles.across_hosts(mixed.values()), []
    for group in shown:
        if _has_one_host(group):
            place, lines = group[0].host, {cell: (cell.describe(cell.regularizer), styles.of(cell)) for cell in group}
        else:
            place = group[0].where(apart.__contains__)
            lines = {cell: (cell.describe(mixed[cell]), across[mixed[cell]]) for cell in group}
        panels.append(SharedPanel(f"{group[0].describe(place)} {hidden_label_mark(group)}".strip(), lines))
    return panels, left_out


def _has_one_host(cells: list[Cell]) -> bool:
    return len({cell.host for cell in cells}) == 1


def _keys_of_panels(cells: list[Cell], contrast: Contrast) -> set[str]:
    """The data, the backbone, and any axis that every method has alike, unless it is what is compared."""
    methods = grouped(cells, lambda cell: cell.place["method"]).values()
    keys = {key for cell in cells for key in cell.place if not of_regularizer(key)} - {*contrast.axes}
    return {
        key
        for key in keys
        if of_contest(key)
        or (len({frozenset(cell.place.get(key) for cell in own) for own in methods}) == 1 and "method." not in key)
    }
