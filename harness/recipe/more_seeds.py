"""The `more_seeds` section of a recipe."""

from dataclasses import MISSING, dataclass, fields
from typing import Annotated

from annotated_types import Ge, Le

from harness.bounds import Positive
from harness.errors import InputError, Problem, collecting, suggest
from harness.recipe.values import REQUIRED, Setting
from harness.recipe.yaml_tree import Node

KEY = "more_seeds"


@dataclass(frozen=True)
class MoreSeeds:
    width: Positive
    """Seeds are added until every 95% interval of a Δ in All is narrower than this many points, from end to end."""
    max_seeds: Annotated[int, Ge(2), Le(1000)] = 20
    """A cell gets at most this many seeds in all."""
    max_hours: Positive | None = None
    """The added seeds may take this much run time, going by what the first seeds took."""


SETTINGS = {
    one.name: Setting(one.type, REQUIRED if one.default is MISSING else one.default) for one in fields(MoreSeeds)
}


@dataclass(frozen=True)
class SeedRule:
    """`first` are the recipe's own seeds, whose spread decides how many follow."""

    settings: MoreSeeds
    first: tuple[int, ...]

    def added(self, number: int) -> range:
        return range(max(self.first) + 1, max(self.first) + 1 + number)


def merged_more_seeds(inherited: Node | None, node: Node) -> Node | None:
    """Later beats earlier, key by key, and null turns the rule off."""
    if node.value is None:
        return None
    if not isinstance(node.value, dict):
        raise InputError(node.problem(KEY, "should be a mapping", "Write more_seeds: {width: 1, max_seeds: 20}."))
    return Node((inherited.value if inherited else {}) | node.value, node.origin, node.folder)


def read_seed_rule(node: Node, seeds: list[int], has_search: bool, problems: list[Problem]) -> SeedRule | None:
    before, values = len(problems), {}
    for key, item in node.value.items():
        with collecting(problems):
            if key not in SETTINGS:
                raise InputError(item.problem(f"{KEY}.{key}", "unknown key", suggest(key, SETTINGS)))
            values[key] = SETTINGS[key].read(f"{KEY}.{key}", item)
    if "width" not in node.value:
        problems.append(node.problem(f"{KEY}.width", "is missing", "Say how narrow, in points, such as width: 1."))
    if has_search:
        problems.append(node.problem(KEY, "cannot be part of a search", "Give it when you run the search's best.yaml."))
    if len(seeds) < 2:
        fix = "Write seeds: [0, 1, 2, 3, 4], or turn it off with more_seeds=null."
        problems.append(node.problem(KEY, "needs at least two seeds to see a spread", fix))
    return SeedRule(MoreSeeds(**values), tuple(seeds)) if len(problems) == before else None
