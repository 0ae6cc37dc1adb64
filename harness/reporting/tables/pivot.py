"""Arranging cells in rows and columns, so that each has a position of its own."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

from harness.reporting.cells import Cell, Place
from harness.reporting.grouping import grouped
from harness.reporting.settings import hashable, of_regularizer
from harness.reporting.wording import BASELINE, capitalised, setting_value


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
    """A block is the lines that differ only in regularizer. `titles` are the columns'."""

    columns: list[Place]
    titles: list[str]
    blocks: list[list[Line]]


def pivot(
    cells: list[Cell], across: Sequence[str] = ("dataset",), down: Sequence[str] = (), unsaid: Set[str] = frozenset()
) -> Pivot:
    """Whatever does not go across goes down, those in `down` first. Nothing is ever averaged away.

    Labels leave out the keys in `unsaid`, for a table that shows them in another way.
    """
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

    said = {cell: tuple(key for key, _ in row_of(cell) if key not in cell.unsaid) for cell in cells}
    kinds = sorted(dict.fromkeys(said.values()), key=len)

    def order_of(cell: Cell) -> tuple[bool, float, int, list[tuple[str, bool, float]]]:
        """The baseline is first, and a regularizer's settings stay together, from the usual one on."""
        regularizer = ranks["regularizer", cell.place["regularizer"]]
        return bool(cell.run.terms), regularizer, kinds.index(said[cell]), position(row_of(cell))

    def words(cell: Cell) -> list[str]:
        return replace(cell, unsaid=cell.unsaid | dict.fromkeys(unsaid, "")).words(block_of(cell), row_of(cell))

    def block_of(cell: Cell) -> Place:
        pairs = list(cell.where(lambda key: key not in across and (key in down or not of_regularizer(key))))
        return tuple(sorted(pairs, key=lambda pair: down.index(pair[0]) if pair[0] in down else len(down)))

    # A cell that lacks a column's setting, as a baseline lacks a weight, stands in every column that it fits.
    found = sorted(set(map(column_of, cells)), key=position)
    columns = [column for column in found if not any(set(column) < set(other) for other in found)]
    blocks = []
    for _, members in sorted(grouped(cells, block_of).items(), key=lambda item: position(item[0])):
        members.sort(key=order_of)
        rows = grouped(members, row_of)
        above, lines = None if members[0].run.terms else words(members[0])[0], []
        for own in rows.values():
            by_column = {frozenset(column_of(cell)): cell for cell in sorted(own, key=lambda c: -len(column_of(c)))}
            fitted = [next((by_column[key] for key in by_column if key <= set(column)), None) for column in columns]
            lines.append(Line(_label(words(own[0]), own[0], above), fitted))
        blocks.append(lines)
    heads = {column_of(cell): cell for cell in cells}
    return Pivot(columns, [_heading(column, heads[column]) for column in columns], blocks)


def _heading(column: Place, cell: Cell) -> str:
    (text,) = cell.words((key, setting_value(value) if value is None else value) for key, value in column)
    return capitalised(text) if column and "." in column[0][0] and not cell.names else text


def _label(words: list[str], cell: Cell, above: str | None) -> str:
    """`above` is how the block's baseline reads, if it has one."""
    host, regularizer = words
    if not host or not regularizer:
        return host or regularizer
    if not cell.run.terms:
        return host if regularizer == BASELINE else f"{host}, {regularizer}"
    return f"+ {regularizer}" if host == above else f"{host} + {regularizer}"
