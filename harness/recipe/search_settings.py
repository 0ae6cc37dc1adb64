"""The `search` section of a recipe: how to search, and which settings may take which values."""

from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt

from harness.bounds import Positive, Seed
from harness.errors import InputError, Problem, collecting, suggest
from harness.recipe.assignments import Assignment, flatten
from harness.recipe.grid import Axis, key_problems
from harness.recipe.schema import OBJECTIVE_HELD_OUT, SECTIONS, START, Objective
from harness.recipe.values import Setting
from harness.recipe.yaml_tree import Node

_RANGE_KEYS = ("low", "high", "log", "step")
_SHAPES = "Write a list of choices, or a range such as {low: 1e-4, high: 1e-1, log: true}."
_Share = Annotated[float, Gt(0), Lt(1)]
_Budget = Annotated[int, Ge(1), Le(10_000)]


@dataclass(frozen=True)
class SearchSettings:
    trials: _Budget = 24
    """Each cell gets this many trials."""
    objective: Literal["auto", Objective] = "auto"
    """Trials are scored by how they group `neighbours`, on `held_out` labels, or by an `oracle` on the hidden ones,
    which marks every result. `auto` is the first of these that applies."""
    round: _Budget = 8
    """Each cell's study trains this many trials at once."""
    prune: bool = True
    """Weak trials are stopped early, unless this is false."""
    seed: Seed = 1000
    """This seeds the trials, the settings drawn and the held-out labels. It cannot be one of `seeds`."""
    held_out_classes: _Share = 0.25
    """Under `held_out`, this share of the known classes loses its labels in a trial, and serves as novel classes."""
    held_out_images: _Share = 0.25
    """Under `held_out`, this share of a class's labelled images is held out in a trial."""


_SETTINGS = {one.name: Setting(one.type, one.default) for one in fields(SearchSettings)}


@dataclass(eq=False)
class Dimension(Axis):
    """One setting of the space. Its `values` are its choices, or the two ends of its range."""

    is_range: bool = False
    log: bool = False
    step: float | None = None

    @property
    def written_ends(self) -> list[Any]:
        return [value[0].node.plain() for value in self.values]

    def value_at(self, coordinate: float) -> Any:
        return coordinate if self.is_range else self.node.value[int(coordinate)].plain()

    def at(self, coordinate: float) -> list[Assignment]:
        """A coordinate is a number of the range, or the index of a choice."""
        if not self.is_range:
            return self.values[int(coordinate)]
        return [Assignment(self.key, Node.of(coordinate, self.node.origin, self.node.folder))]

    def problem(self, message: str, fix: str = "") -> Problem:
        return self.node.problem(f"search.space.{self.key}", message, fix)


@dataclass
class WrittenSearch:
    """What the files and the command line have said under `search`. Later beats earlier, key by key."""

    node: Node
    options: dict[str, Node] = field(default_factory=dict)
    space: dict[str, Node] = field(default_factory=dict)

    def add(self, key: str, node: Node) -> None:
        head, _, rest = key.partition(".")
        if head != "space":
            self.options[key] = node
        elif rest:
            self._add_dimension(rest, node)
        elif node.value is None:
            self.space.clear()
        elif isinstance(node.value, dict):
            for name, item in node.value.items():
                self._add_dimension(name, item)
        else:
            fix = "Write space: {train.lr: [0.01, 0.1]}."
            raise InputError(node.problem("search.space", "should map settings to their values", fix))

    def _add_dimension(self, key: str, node: Node) -> None:
        parent, _, last = key.rpartition(".")
        is_section = key in SECTIONS or f"{key}." in (START, f"{START}train.", f"{START}method.")
        if is_section and isinstance(node.value, dict) and node.value.keys().isdisjoint(_RANGE_KEYS):
            for name, item in node.value.items():
                self._add_dimension(f"{key}.{name}", item)
        elif last in _RANGE_KEYS and parent in self.space and isinstance(self.space[parent].value, dict):
            self.space[parent] = replace(node, value=self.space[parent].value | {last: node})
        elif node.value is None and key in self.space:
            del self.space[key]
        else:
            self.space[key] = node

    def settings(self, seeds: list[int], problems: list[Problem]) -> SearchSettings:
        values = {}
        for key, node in self.options.items():
            with collecting(problems):
                if key not in _SETTINGS:
                    misplaced = key.partition(".")[0] in SECTIONS
                    fix = "It belongs under 'space'." if misplaced else suggest(key, [*_SETTINGS, "space"])
                    raise InputError(node.problem(f"search.{key}", "unknown key", fix))
                values[key] = _SETTINGS[key].read(f"search.{key}", node)
        if values.get("seed") in seeds:
            message = "is also one of the recipe's seeds, which must be fresh to confirm the winners"
            problems.append(self.options["seed"].problem("search.seed", message, "Choose another."))
        if values.get("objective", "auto") == "auto" and any(key.startswith("held_out") for key in values):
            values["objective"] = OBJECTIVE_HELD_OUT
        first = SearchSettings.seed
        values.setdefault("seed", min(set(range(first, first + len(seeds) + 1)) - set(seeds)))
        return SearchSettings(**values)

    def dimensions(self, problems: list[Problem]) -> list[Dimension]:
        if not self.space:
            fix = "Say what to search, such as space: {train.lr: [0.01, 0.1]}."
            problems.append(self.node.problem("search.space", "is missing", fix))
        found = []
        for key, node in self.space.items():
            with collecting(problems):
                found.append(_dimension(key, node, problems))
        return found


def _dimension(key: str, node: Node, problems: list[Problem]) -> Dimension:
    place = f"search.space.{key}"
    if unknown := key_problems(key, node):
        raise InputError(*unknown)
    if key.partition(".")[0] not in SECTIONS:
        raise InputError(node.problem(place, "is not a setting that can be searched"))
    if isinstance(node.value, dict):
        return _range(key, node)
    if not isinstance(node.value, list) or not node.value:
        raise InputError(node.problem(place, "has no values to choose from", _SHAPES))
    choices = node.plain()
    if any(choice in choices[:index] for index, choice in enumerate(choices[:1000])):
        raise InputError(node.problem(place, "has a choice twice", "Keep one."))
    return Dimension(key, node, [flatten(key, item, problems) for item in node.value])


def _range(key: str, node: Node) -> Dimension:
    place, parts = f"search.space.{key}", node.value
    problems = [
        parts[name].problem(f"{place}.{name}", "unknown key", suggest(name, _RANGE_KEYS))
        for name in parts
        if name not in _RANGE_KEYS
    ]
    if not problems and not {"low", "high"} <= parts.keys():
        problems.append(node.problem(place, "a range needs both low and high", _SHAPES))
    values = {}
    for name, kind in (("low", float), ("high", float), ("log", bool), ("step", Positive)):
        if name in parts:
            with collecting(problems):
                values[name] = Setting(kind).read(f"{place}.{name}", parts[name])
    if problems:
        raise InputError(*problems)
    low, high, log, step = values["low"], values["high"], values.get("log", False), values.get("step")
    if low >= high:
        problems.append(node.problem(place, f"low ({low:g}) should be less than high ({high:g})"))
    elif step and (Fraction(str(high)) - Fraction(str(low))) % Fraction(str(step)):
        problems.append(node.problem(place, f"steps of {step:.15g} do not lead from {low:g} to {high:g}"))
    if log and low <= 0:
        fix = "Raise low, or list the choices to include 0."
        problems.append(node.problem(place, f"a logarithmic range cannot start at {low:g}", fix))
    if log and step:
        problems.append(node.problem(place, "cannot have both log and step", "Keep one, or list the choices."))
    if problems:
        raise InputError(*problems)
    return Dimension(key, node, [[Assignment(key, parts[end])] for end in ("low", "high")], True, log, step)
