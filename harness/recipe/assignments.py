"""What a recipe wrote, as a flat list of dotted keys and values."""

from dataclasses import dataclass, field
from typing import Any

from harness.errors import Problem, suggest
from harness.recipe.schema import NAMED_SECTIONS, RUN_KEYS, SECTIONS, START, START_METHOD
from harness.recipe.values import common_settings
from harness.recipe.yaml_tree import Node

RECIPE_KEYS = ("name", "extends", "seeds", "more_seeds", "grid", "report", "search")
_MISPLACED = {
    "seed": "Write seeds: [0, 1, 2].",
    "train.seed": "Write seeds: [0, 1, 2].",
    "seeds": "The seeds are not an axis: write seeds: [0, 1, 2] outside the grid.",
    "train.learning_rate": "Did you mean 'lr'?",
    "train.wd": "Did you mean 'weight_decay'?",
    "regularizer.lambda": "Did you mean 'weight'?",
}


@dataclass(eq=False)
class Assignment:
    """One written value. `beside_name` is true where its mapping also names the component.

    In an earlier stage, a method's name `stands_for` that of the later stage's method.
    """

    key: str
    node: Node
    beside_name: bool = False
    values: dict[Any, Any] = field(default_factory=dict)
    stands_for: str = ""

    @property
    def section(self) -> str:
        return self.key.partition(".")[0]

    @property
    def setting(self) -> str:
        return self.key.partition(".")[2]

    @property
    def is_name(self) -> bool:
        """A list of terms takes the place of a regularizer's name."""
        return (self.setting == "name" and self.section in NAMED_SECTIONS) or self.key == "regularizer.terms"

    @property
    def slot(self) -> str:
        """Equal for the assignments that set the same thing."""
        return f"{self.section}.name" if self.is_name else self.key


def flatten(key: str, node: Node, problems: list[Problem]) -> list[Assignment]:
    """The assignments that `key: node` makes, with a component's name first."""
    section = key.partition(".")[0]
    if key in RUN_KEYS:
        return [Assignment(key, node)]
    if section not in SECTIONS:
        problems.append(node.problem(key, "unknown key", likely_key(key, [*SECTIONS, *RECIPE_KEYS, *RUN_KEYS])))
        return []
    if key == START_METHOD.removesuffix(".name") and not isinstance(node.value, dict):
        return [Assignment(START_METHOD, node)]
    if key != section and not (f"{key}.".startswith(START) and isinstance(node.value, dict)):
        return [Assignment(key, node)]
    if isinstance(node.value, dict):
        found = [made for name, item in node.value.items() for made in flatten(f"{key}.{name}", item, problems)]
        named = any(assignment.is_name for assignment in found)
        for assignment in found:
            assignment.beside_name = named
        return names_first(found)
    if node.value is None and section != "regularizer":
        return []
    if section in NAMED_SECTIONS and not isinstance(node.value, list):
        return [Assignment(f"{section}.name", node)]
    fix = f"Write {section}: {{key: value}}."
    if section in NAMED_SECTIONS:
        fix = f"To try several, make it an axis: grid: {{{section}: [...]}}."
    problems.append(node.problem(key, "should be a mapping of settings", fix))
    return []


def names_first(assignments: list[Assignment]) -> list[Assignment]:
    return sorted(assignments, key=lambda assignment: not assignment.is_name)


def likely_key(key: str, choices: list[str]) -> str:
    """The fix for an unknown key: a setting of another section, or the nearest of `choices`."""
    if key in _MISPLACED:
        return _MISPLACED[key]
    section, _, word = key.rpartition(".")
    for other in SECTIONS:
        if other != section and word in common_settings(other) and word not in ("name", "k"):
            return f"It belongs under '{other}': write {other}.{word}."
    if section and section.partition(".")[0] not in SECTIONS:
        word = section.partition(".")[0]
    return suggest(word, choices)
