"""Arranging cells in rows and columns, so that each has a position of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.reporting.cells import Cell, Place
from harness.reporting.grouping import grouped
from harness.reporting.settings import hashable, of_regularizer
from harness.reporting.wording import describe


@dataclass(frozen=True)
class Line:
    """One row's cells, with None where the grid has none for a column."""

    label: str
    cells: list[Cell | None]

    @property
    def present(self) -> list[Cell]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True)
class Pivot:
    """A block is the lines that differ only in regularizer."""

    columns: list[Place]
    blocks: list[list[Line]]


def pivot(cells: list[Cell], across: Sequence[str] = ("dataset",), down: Sequence[str] = ()) -> Pivot:
    """Whatever does not go across goes down, those in `down` first. Nothing is ever averaged away."""
    # A setting that is swept for some cells still has its one value for the others, and they belong under that.
    swept = [key for key in across if any(key in cell.place for cell in cells)]
    places = {
        cell: {key: hashable(cell.run.settings[key]) for key in swept if key in cell.run.settings} | cell.place
        for cell in cells
    }
    ranks: dict[tuple[str, object], int] = {}
    for pair in (pair for place in places.values() for pair in place.items()):
        ranks.setdefault(pair, len(ranks))

    def position(place: Place) -> list[tuple[str, bool, float]]:
        """Numbers go by size, after anything else, which keeps the grid's order."""
        return [
            (key, True, value) if type(value) in (int, float) else (key, False, ranks[key, value])
            for key, value in place
        ]

    def column_of(cell: Cell) -> Place:
        return tuple((key, places[cell][key]) for key in across if key in places[cell])

    def row_of(cell: Cell) -> Place:
        return tuple(pair for pair in cell.regularizer if pair[0] not in (*across, *down))

    def block_of(cell: Cell) -> Place:
        pairs = list(cell.where(lambda key: key not in across and (key in down or not of_regularizer(key))))
        return tuple(sorted(pairs, key=lambda pair: down.index(pair[0]) if pair[0] in down else len(down)))

    # A cell that lacks a column's setting, as a baseline lacks a weight, stands in every column that it fits.
    found = sorted(set(map(column_of, cells)), key=position)
    columns = [column for column in found if not any(set(column) < set(other) for other in found)]
    blocks = []
    for block, members in sorted(grouped(cells, block_of).items(), key=lambda item: position(item[0])):
        members.sort(key=lambda cell: bool(cell.run.terms))
        rows = grouped(members, row_of)
        host, lines = describe(block), []
        for regularizer, own in rows.items():
            by_column = {frozenset(column_of(cell)): cell for cell in sorted(own, key=lambda c: -len(column_of(c)))}
            fitted = [next((by_column[key] for key in by_column if key <= set(column)), None) for column in columns]
            lines.append(Line(_label(host, describe(regularizer), own, members[0]), fitted))
        blocks.append(lines)
    return Pivot(columns, blocks)


def _label(host: str, regularizer: str, cells: list[Cell], first_of_block: Cell) -> str:
    if not host:
        return regularizer
    if not cells[0].run.terms:
        label = cells[0].run.settings.get("regularizer.label")
        return f"{host}, {label}" if label and regularizer else host
    if not regularizer:
        return host
    return f"{host} + {regularizer}" if first_of_block.run.terms else f"+ {regularizer}"
