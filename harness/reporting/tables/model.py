"""A table, before it is set in any format."""

from dataclasses import dataclass, field, replace
from itertools import accumulate, compress
from typing import Literal

from harness.reporting.grouping import even_parts

# More columns than this fit neither a paper nor a printed page.
MOST_COLUMNS = 12


@dataclass(frozen=True)
class Entry:
    """`spread` and `marks` follow the text and `detail` goes under it. Screens also have room for `remark`."""

    text: str = ""
    spread: str = ""
    marks: str = ""
    detail: str = ""
    remark: str = ""
    verdict: str = ""
    bold: bool = False


@dataclass(frozen=True)
class Row:
    """A `delta` or an `aside` belongs to the row above it."""

    label: str
    entries: list[Entry]
    kind: Literal["main", "delta", "aside"] = "main"


@dataclass(frozen=True)
class Group:
    """Columns under one heading."""

    title: str
    columns: list[str]


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files, `corner` heads the rows' labels, and rules separate the `blocks`.

    The first `fixed` groups describe the rows, so every panel repeats them.
    """

    name: str
    title: str
    caption: str
    corner: str
    groups: list[Group]
    blocks: list[list[Row]]
    notes: list[str] = field(default_factory=list)
    fixed: int = 0

    @property
    def columns(self) -> list[str]:
        return [column for group in self.groups for column in group.columns]

    @property
    def group_starts(self) -> set[int]:
        return set(accumulate((len(group.columns) for group in self.groups), initial=0))

    @property
    def has_group_titles(self) -> bool:
        return any(group.title for group in self.groups)

    @property
    def is_wide(self) -> bool:
        return len(self.columns) >= 8

    def panels(self, most_columns: int = MOST_COLUMNS) -> list["Table"]:
        """The table cut between its groups into narrower ones, each without the rows that it leaves empty."""
        fixed, others = self.groups[: self.fixed], self.groups[self.fixed :]
        widest, lead = max((len(group.columns) for group in others), default=1), sum(len(one.columns) for one in fixed)
        fits = len(self.columns) - lead <= most_columns
        panels, start = [], lead
        for groups in even_parts(others, len(others) if fits else max(1, most_columns // widest)):
            end = start + sum(len(group.columns) for group in groups)
            blocks = [_cut(block, lead, start, end) for block in self.blocks if block]
            panels.append(replace(self, groups=[*fixed, *groups], blocks=[block for block in blocks if block]))
            start = end
        return panels or [self]


def _cut(block: list[Row], lead: int, start: int, end: int) -> list[Row]:
    rows = [replace(row, entries=row.entries[:lead] + row.entries[start:end]) for row in block]
    filled = [any(entry.text for entry in row.entries[lead:]) for row in rows]
    # The first row names the method for those under it.
    filled[0] |= rows[0].kind == "main" and any(filled)
    return list(compress(rows, filled))
