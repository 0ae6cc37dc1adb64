"""A recipe's grids, and the points that they span."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from harness.errors import Problem
from harness.recipe.assignments import Assignment, flatten
from harness.recipe.strength import STRENGTH_KEYS
from harness.recipe.yaml_tree import Node


@dataclass(eq=False)
class Axis:
    """`values` holds the assignments that each of the axis's values makes."""

    key: str
    node: Node
    values: list[list[Assignment]]

    @property
    def is_dotted(self) -> bool:
        return "." in self.key

    @property
    def assignments(self) -> list[Assignment]:
        return [assignment for value in self.values for assignment in value]


@dataclass
class Grid:
    axes: list[Axis]

    @property
    def size(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes)

    def points(self) -> Iterator[list[Assignment]]:
        """Each point's assignments, those of dotted axes last. The first axis changes most slowly."""
        order = sorted(range(len(self.axes)), key=lambda index: self.axes[index].is_dotted)
        for values in itertools.product(*(axis.values for axis in self.axes)):
            yield [assignment for index in order for assignment in values[index]]


def merged_grids(inherited: list[dict[str, Node]], node: Node, problems: list[Problem]) -> list[dict[str, Node]]:
    """A mapping adds to or replaces inherited axes, where null removes one. A list or null replaces them all."""
    if node.value is None or node.value == []:
        return [{}]
    parts = node.value if isinstance(node.value, list) else [node]
    if not all(isinstance(part.value, dict) for part in parts):
        fix = "Write grid: {regularizer: [none, bia]}, or a list of such mappings."
        problems.append(node.problem("grid", "should map settings to lists of values", fix))
        return inherited
    if isinstance(node.value, list):
        return [part.value for part in parts]
    removed = {key for key, axis in node.value.items() if axis.value is None}
    removed &= {key for axes in inherited for key in axes}
    return [{key: axis for key, axis in (axes | node.value).items() if key not in removed} for axes in inherited]


def read_grid(axes: dict[str, Node], pinned: set[str], problems: list[Problem]) -> Grid:
    """The grid without the axes that the command line has pinned."""
    grid = Grid([])
    for key, node in axes.items():
        if not pinned.isdisjoint((key, f"{key}.name")):
            continue
        if not isinstance(node.value, list) or not node.value:
            inner = next(iter(node.value), "name") if isinstance(node.value, dict) else None
            fix = f"Write {key}.{inner}: [a, b]." if inner else f"Write {key}: [a, b]."
            problems.append(node.problem(f"grid.{key}", "an axis should be a list of values", fix))
            continue
        if unknown := key_problems(key, node):
            problems += unknown
        else:
            grid.axes.append(Axis(key, node, [flatten(key, item, problems) for item in node.value]))
    problems += _contradictions(grid)
    return grid


def lost_by_pinning(axes: dict[str, Node], overrides: list[Assignment]) -> Iterator[str]:
    """`method=cms` replaces the axis, and so the settings beside that name in it, which looks like choosing from it."""
    given = {*axes, *(assignment.key for assignment in overrides)}
    if given.intersection(STRENGTH_KEYS):  # each replaces the other
        given.update(STRENGTH_KEYS)
    for name in (assignment for assignment in overrides if assignment.is_name):
        items = axes[name.section].value if name.section in axes else None
        values = [flatten(name.section, item, []) for item in items] if isinstance(items, list) else []
        named = (value for value in values if value and value[0].is_name)
        alike = [value[1:] for value in named if value[0].node.text.lower() == name.node.text.lower()]
        lost = [[assignment.key for assignment in value if assignment.key not in given] for value in alike]
        yield from lost[0] if lost and all(lost) else ()


def key_problems(key: str, node: Node) -> list[Problem]:
    """Reported once, at the axis, and not at each of its values."""
    problems: list[Problem] = []
    flatten(key, Node({}, node.origin, node.folder), problems)
    return problems


def _contradictions(grid: Grid) -> Iterator[Problem]:
    for dotted in (axis for axis in grid.axes if axis.is_dotted):
        values = [assignment.node.plain() for assignment in dotted.assignments]
        for other in (axis for axis in grid.axes if axis is not dotted):
            for written in other.assignments:
                if written.key == dotted.key and values != [written.node.plain()]:
                    yield dotted.node.problem(
                        f"grid.{dotted.key}",
                        f"contradicts the value written inside the axis '{other.key}' at {written.node.origin}",
                        "Remove one of them, or put them in separate grids of a list.",
                    )
