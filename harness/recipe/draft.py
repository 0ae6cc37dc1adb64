"""Gathering what a recipe's files and the command line say, before any run is resolved."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.bounds import Seed
from harness.errors import InputError, Origin, Problem, collecting
from harness.recipe.assignments import Assignment, flatten, names_first
from harness.recipe.grid import merged_grids
from harness.recipe.more_seeds import merged_more_seeds
from harness.recipe.search_settings import WrittenSearch
from harness.recipe.shipped import find_recipe
from harness.recipe.values import Setting, resolve_path
from harness.recipe.yaml_tree import COMMAND_LINE, Node, parse, read_file

_TEXT, _SEED = Setting(str), Setting(Seed)
_WHOLE_RECIPE = ("grid", "report", "search", "more_seeds")
Overrides = Iterable[str] | Mapping[str, Any]


@dataclass
class Draft:
    """What the files and the command line have said so far."""

    name: str
    problems: list[Problem]
    files: list[list[Assignment]] = field(default_factory=list)
    overrides: list[Assignment] = field(default_factory=list)
    idle_overrides: list[str] = field(default_factory=list)
    grids: list[dict[str, Node]] = field(default_factory=lambda: [{}])
    written_seeds: list[int] = field(default_factory=list)
    report: dict[str, Node] = field(default_factory=dict)
    search: WrittenSearch | None = None
    more_seeds: Node | None = None

    @property
    def seeds(self) -> list[int]:
        """A search's winners are confirmed with an interval, which one seed cannot give."""
        return self.written_seeds or ([0, 1, 2] if self.search else [0])

    @property
    def pinned(self) -> set[str]:
        return {assignment.slot for assignment in self.overrides}

    @property
    def is_narrowed(self) -> bool:
        """Whoever pins a name, to run the baseline alone, means to leave the others' axes and tables idle."""
        return any(assignment.is_name for assignment in self.overrides)

    def add_file(self, root: Node, chain: tuple[Path, ...]) -> None:
        if not isinstance(root.value, dict):
            fix = "A recipe starts with lines such as 'dataset: digits'. Put a space after each colon."
            raise InputError(root.problem("", "is empty" if root.value is None else "is not a mapping", fix))
        entries = dict(root.value)
        parent = entries.pop("extends", None)
        if parent and parent.value is not None:
            name = _TEXT.read("extends", parent)
            path = resolve_path("extends", name, parent)
            path = find_recipe(name, path, chain[-1] if chain else None, parent.origin).resolve()
            if path in chain:
                raise InputError(parent.problem("extends", f"{path.name} ends up extending itself"))
            own_name = self.name
            self.add_file(read_file(path, self.problems), (*chain, path))
            self.name = own_name
        self.files.append(names_first([made for key, node in entries.items() for made in self.add(key, node)]))

    def add_override(self, key: str, node: Node) -> None:
        if key == "extends":
            raise InputError(node.problem(key, "can only be given in a recipe"))
        self.overrides += self.add(key, node)

    def add(self, key: str, node: Node) -> list[Assignment]:
        """Take in what concerns the whole recipe, and return the assignments of anything else."""
        head, _, rest = key.partition(".")
        if head in _WHOLE_RECIPE and rest:
            key, node = head, replace(node, value={rest: node})
        with collecting(self.problems):
            if key == "name":
                self.name = _TEXT.read(key, node).strip() or self.name
            elif key == "seeds":
                self.written_seeds = _seeds(node)
            elif key == "more_seeds":
                self.more_seeds = merged_more_seeds(self.more_seeds, node)
            elif key == "grid":
                self.grids = merged_grids(self.grids, node, self.problems)
            elif key == "report" and isinstance(node.value, dict | None):
                self._add_report(node.value or {})
            elif key == "report":
                raise InputError(node.problem(key, "should be a mapping", "Write report: {against: none}."))
            elif key == "search":
                self._add_search(node)
            else:
                return flatten(key, node, self.problems)
        return []

    def _add_report(self, entries: dict[str, Node]) -> None:
        """A dotted key, as in report.against.method=simgcd, adds to its mapping."""
        for key, node in entries.items():
            head, _, rest = key.partition(".")
            earlier = self.report[head].value if head in self.report else None
            kept = earlier if isinstance(earlier, dict) else {}
            self.report[head] = replace(node, value=kept | {rest: node}) if rest else node

    def _add_search(self, node: Node) -> None:
        if node.value is None:
            self.search = None
        elif isinstance(node.value, dict):
            self.search = self.search or WrittenSearch(node)
            for key, item in node.value.items():
                with collecting(self.problems):
                    self.search.add(key, item)
        else:
            fix = "Write search: {trials: 24, space: {train.lr: [0.01, 0.1]}}."
            raise InputError(node.problem("search", "should be a mapping", fix))


def parsed_overrides(overrides: Overrides, problems: list[Problem]) -> list[tuple[str, Node]]:
    if isinstance(overrides, Mapping):
        return [(key, Node.of(value, Origin("overrides"), Path.cwd())) for key, value in overrides.items()]
    parsed = []
    for override in overrides:
        key, equals, text = override.partition("=")
        with collecting(problems):
            if not equals or not key.strip():
                fix = "Write key=value with no spaces, such as train.epochs=5."
                raise InputError(Problem(f"'{override}' is not an override", fix, origin=COMMAND_LINE))
            node = parse(text, COMMAND_LINE, Path.cwd(), problems)
            is_setting = key.strip().partition(".")[0] not in _WHOLE_RECIPE and key.strip() != "regularizer"
            removes = text.strip() == "null" and not is_setting
            # The shell has already taken the quotes off, so a lone value is text even if it holds ': ' or ' #'.
            if not (removes or text.lstrip().startswith(("[", "{", "'", '"'))) and node.text != text.strip():
                node = Node.of(text.strip(), COMMAND_LINE, Path.cwd())
            parsed.append((key.strip(), replace(node, text=node.text or text)))
    return parsed


def _seeds(node: Node) -> list[int]:
    if not isinstance(node.value, list) or not node.value:
        raise InputError(node.problem("seeds", "should be a list", "Write [0] for one seed, [0, 1, 2] for three."))
    seeds = [_SEED.read("seeds", item) for item in node.value]
    if len(set(seeds)) < len(seeds):
        raise InputError(node.problem("seeds", "has a seed twice", "The same seed gives the same run: remove it."))
    return seeds
