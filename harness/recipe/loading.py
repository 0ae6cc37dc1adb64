"""Reading a recipe, with what it extends and the command line's overrides, into runs."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness.bounds import Seed
from harness.errors import InputError, Origin, Problem, collecting, suggest
from harness.files import digest
from harness.recipe.assignments import Assignment, flatten, names_first
from harness.recipe.checking import check
from harness.recipe.grid import Grid, merged_grids, read_grid
from harness.recipe.report_settings import ReportSettings, report_problems
from harness.recipe.resolving import Resolver
from harness.recipe.runs import Run
from harness.recipe.schema import START
from harness.recipe.search_settings import Dimension, SearchSettings, WrittenSearch
from harness.recipe.search_space import Search, Space, clashes, make_search
from harness.recipe.shipped import find_recipe
from harness.recipe.source import COMMAND_LINE, Node, parse, read_file
from harness.recipe.values import Setting, resolve_path

MAX_RUNS = 100_000
_TEXT, _SEED = Setting(str), Setting(Seed)
RecipeSource = str | Path | Mapping[str, Any]
Overrides = Iterable[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Recipe:
    """`source` and `overrides` are as the user gave them; `axes` are the dotted keys that the grid writes."""

    name: str
    runs: list[Run]
    report: ReportSettings
    axes: list[str]
    source: str
    overrides: list[str]
    # The keys of overrides that no run has, such as a weight where there is no regularizer.
    idle_overrides: list[str]
    tag: str = ""
    search: Search | None = None

    def tagged(self, tag: str | None) -> "Recipe":
        """The same runs as a separate set; with None, as they are."""
        if tag is None:
            return self
        if not re.fullmatch(r"\w[\w.:+/@-]{0,99}", tag):
            fix = "Use up to 100 letters, digits and . _ - : + / @, starting with a letter or digit."
            raise InputError(Problem(f"'{tag}' cannot be a tag", fix))
        return replace(self, runs=[run.tagged(tag) for run in self.runs], tag=tag)


@dataclass
class _Draft:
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
        if head in ("grid", "report", "search") and rest:
            key, node = head, replace(node, value={rest: node})
        with collecting(self.problems):
            if key == "name":
                self.name = _TEXT.read(key, node).strip() or self.name
            elif key == "seeds":
                self.written_seeds = _seeds(node)
            elif key == "grid":
                self.grids = merged_grids(self.grids, node, self.problems)
            elif key == "report" and isinstance(node.value, dict | None):
                self.report |= node.value or {}
            elif key == "report":
                raise InputError(node.problem(key, "should be a mapping", "Write report: {against: none}."))
            elif key == "search":
                self._add_search(node)
            else:
                return flatten(key, node, self.problems)
        return []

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


def load_recipe(source: RecipeSource, overrides: Overrides = ()) -> Recipe:
    """Raises InputError with every mistake that it finds."""
    problems: list[Problem] = []
    chain: tuple[Path, ...] = ()
    if isinstance(source, Mapping):
        root, draft = Node.of(dict(source), Origin("recipe"), Path.cwd()), _Draft("recipe", problems)
    else:
        path = find_recipe(str(source), Path(source).expanduser())
        root, draft, chain = read_file(path, problems), _Draft(path.stem, problems), (path.resolve(),)
    try:
        draft.add_file(root, chain)
    except InputError as error:
        raise InputError(*problems, *error.problems) from None
    given = _parsed(overrides, problems)
    for key, node in given:
        with collecting(problems):
            draft.add_override(key, node)
    grids = [read_grid(axes, draft.pinned, problems) for axes in draft.grids]
    _refuse_if_too_large(sum(grid.size for grid in grids) * len(draft.seeds), root)
    axis_values = [value for grid in grids for axis in grid.axes for value in axis.values]
    searching = draft.search and draft.search.settings(draft.seeds, problems)
    dimensions = draft.search.dimensions(problems) if draft.search else []
    problems += clashes(dimensions, [axis for grid in grids for axis in grid.axes])
    check(
        [*draft.files, *axis_values, *(value for one in dimensions for value in one.values)], draft.overrides, problems
    )
    report = _report_settings(draft.report, problems)
    runs, cells = ([], []) if problems else _runs(draft, grids, dimensions, root)
    search = _search(searching, dimensions, cells, draft) if searching and not problems else None
    if not problems:
        problems += _tuning_problems(runs, draft)
    if not problems:
        problems += [
            draft.report.get(key, root).problem(f"report.{key}", message, fix)
            for key, message, fix in report_problems(report, runs)
            if not (draft.is_narrowed and key != "figures" and draft.report[key] not in dict(given).values())
        ]
    if problems:
        raise InputError(*sorted(problems, key=_place))
    axes = list(dict.fromkeys(assignment.key for value in axis_values for assignment in value))
    shown = "" if isinstance(source, Mapping) else str(source)
    typed = [f"{key}={node.text or node.plain()}" for key, node in given]
    return Recipe(draft.name, runs, report, axes, shown, typed, draft.idle_overrides, search=search)


def _place(problem: Problem) -> tuple[str, int]:
    return (problem.origin.source, problem.origin.line or 0) if problem.origin else ("", 0)


def _parsed(overrides: Overrides, problems: list[Problem]) -> list[tuple[str, Node]]:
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
            removes = text.strip() == "null" and key.strip().partition(".")[0] in ("grid", "search")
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


def _refuse_if_too_large(count: int, node: Node, key: str = "grid") -> None:
    if count > MAX_RUNS:
        message = f"spans {count:,} runs, and the limit is {MAX_RUNS:,}"
        raise InputError(
            node.problem(key, message, "Shorten its axes or the seeds." if key == "grid" else "Lower trials.")
        )


def _report_settings(written: dict[str, Node], problems: list[Problem]) -> ReportSettings:
    try:
        return ReportSettings.model_validate({key: node.plain() for key, node in written.items()})
    except ValidationError as error:
        for entry in error.errors():
            key = str(entry["loc"][0])
            unknown = entry["type"] == "extra_forbidden" and len(entry["loc"]) == 1
            message = "unknown key" if unknown else entry["msg"].removeprefix("Value error, ")
            fix = suggest(key, ReportSettings.model_fields) if unknown else ""
            problems.append(written[key].problem(f"report.{key}", message, fix))
        return ReportSettings()


def _runs(draft: _Draft, grids: list[Grid], dimensions: list[Dimension], root: Node) -> tuple[list[Run], list[Space]]:
    """Every distinct run, in the grid's order, each after the run that it starts from. Then each cell to search."""
    base = [assignment for file in draft.files for assignment in file]
    axes = [axis for grid in grids for axis in grid.axes]
    in_axes = [assignment for axis in axes for assignment in axis.assignments]
    resolver = Resolver({assignment for assignment in in_axes + draft.overrides if not assignment.beside_name})
    cells: dict[str, Run] = {}
    spaces: list[Space] = []
    # Where a searched setting has no default, the untuned run takes the space's first value for it.
    first_values = names_first([assignment for one in dimensions for assignment in one.values[0]])
    for point in (point for grid in grids for point in grid.points()):
        assignments = base + point + draft.overrides
        if not any(assignment.key == "dataset.name" for assignment in assignments):
            draft.problems.append(root.problem("dataset", "is missing", "Name one, such as dataset: digits."))
            return [], []
        if dimensions:
            spaces.append(Space(base + point, draft.overrides, resolver.floating, dimensions))
        with collecting(draft.problems):
            try:
                run = resolver.resolve(assignments)
            except InputError:
                run = resolver.resolve(base + point + first_values + draft.overrides)
            for stage in run.stages:
                cells.setdefault(stage.cell, stage)
    if any(assignment.is_name for assignment in first_values):  # an axis may be meant for a searched component
        resolver.applied.update(in_axes + draft.overrides)
    if not draft.problems and not draft.is_narrowed:
        pinned = draft.pinned
        resolver.applied.update(assignment for assignment in in_axes if assignment.key in pinned)
        draft.problems += [
            axis.node.problem(f"grid.{axis.key}", "applies to no run", "Remove it, or add a run that has it.")
            for axis in axes
            if resolver.applied.isdisjoint(axis.assignments)
        ]
    last = {assignment.key: assignment for assignment in draft.overrides}
    draft.idle_overrides = [key for key, assignment in last.items() if assignment not in resolver.applied]
    _refuse_if_too_large(len(cells) * len(draft.seeds), root)
    return [run.seeded(seed) for run in cells.values() for seed in draft.seeds], spaces


def _search(settings: SearchSettings, dimensions: list[Dimension], cells: list[Space], draft: _Draft) -> Search | None:
    with collecting(draft.problems):
        _refuse_if_too_large(len(cells) * max(settings.trials, len(cells[0].corners)), dimensions[0].node, "search")
        return make_search(settings, dimensions, cells, draft.is_narrowed)
    return None


def _tuning_problems(runs: list[Run], draft: _Draft) -> list[Problem]:
    """Tables leave the tuned settings out of a cell's name, so something else must tell the cells apart."""
    cells = [run for run in runs if run.tuned and run.seed == draft.seeds[0]]
    if not cells:
        return []
    groups = [*draft.files, draft.overrides]
    written = [one.node for group in groups for one in group if one.key == "tuned"]
    if not written:
        return [Problem("cannot be an axis", "Write it outside the grid.", "tuned")]
    known = {key for run in runs for key in run.settings}
    known |= {START + key for run in runs if run.start for key in run.start.settings}
    problems = [
        written[-1].problem("tuned", f"'{key}' is not a setting of any run", suggest(key, known))
        for key in cells[0].tuned
        if key not in known and not draft.is_narrowed
    ]
    if len({digest(run.untuned(run.tuned)) for run in cells}) < len(cells):
        message = "some cells differ only in tuned settings, so their comparisons would be ambiguous"
        problems.append(written[-1].problem("tuned", message, "Keep one of them, or remove that key from tuned."))
    return problems
