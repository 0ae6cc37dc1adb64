"""Reading a recipe, with what it extends and the command line's overrides, into runs."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness.errors import InputError, Origin, Problem, collecting, suggest
from harness.recipe.assignments import names_first
from harness.recipe.checking import check
from harness.recipe.draft import Draft, Overrides, parsed_overrides
from harness.recipe.grid import Grid, lost_by_pinning, read_grid
from harness.recipe.more_seeds import SeedRule, read_seed_rule
from harness.recipe.report_settings import ReportSettings, report_problems
from harness.recipe.resolving import Resolver
from harness.recipe.runs import Run
from harness.recipe.schema import START
from harness.recipe.search_settings import Dimension, SearchSettings
from harness.recipe.search_space import Search, Space, clashes, make_search
from harness.recipe.shipped import find_recipe
from harness.recipe.variants import told_apart
from harness.recipe.yaml_tree import Node, read_file
from harness.utils.files import digest

MAX_RUNS = 100_000
RecipeSource = str | Path | Mapping[str, Any]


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
    seed_rule: SeedRule | None = None
    # The keys that stood beside a name in an axis, which the command line replaced with the bare name.
    lost_keys: tuple[str, ...] = ()

    def tagged(self, tag: str | None) -> "Recipe":
        """The same runs as a separate set; with None, as they are."""
        if tag is None:
            return self
        if not re.fullmatch(r"\w[\w.:+/@-]{0,99}", tag):
            fix = "Use up to 100 letters, digits and . _ - : + / @, starting with a letter or digit."
            raise InputError(Problem(f"'{tag}' cannot be a tag", fix))
        return replace(self, runs=[run.tagged(tag) for run in self.runs], tag=tag)


def load_recipe(
    source: RecipeSource,
    overrides: Overrides = (),
    *,
    imported: Callable[[str], list[str]] = lambda recipe: [],
    checks_report: bool = True,
) -> Recipe:
    """Raises InputError with every mistake that it finds.

    Args:
        imported: Gives the names of the methods that were imported into a recipe, which its report may refer to.
        checks_report: False for the commands that come before an import, whose method the report may already name.
    """
    problems: list[Problem] = []
    chain: tuple[Path, ...] = ()
    if isinstance(source, Mapping):
        root, draft = Node.of(dict(source), Origin("recipe"), Path.cwd()), Draft("recipe", problems)
    else:
        path = find_recipe(str(source), Path(source).expanduser())
        root, draft, chain = read_file(path, problems), Draft(path.stem, problems), (path.resolve(),)
    try:
        draft.add_file(root, chain)
    except InputError as error:
        raise InputError(*problems, *error.problems) from None
    given = parsed_overrides(overrides, problems)
    for key, node in given:
        with collecting(problems):
            draft.add_override(key, node)
    grids = [read_grid(axes, draft.pinned, problems) for axes in draft.grids]
    rule = read_seed_rule(draft.more_seeds, draft.seeds, bool(draft.search), problems) if draft.more_seeds else None
    most_seeds = max(len(draft.seeds), rule.settings.max_seeds if rule else 0)
    _refuse_if_too_large(sum(grid.size for grid in grids) * most_seeds, root)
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
    if not problems and checks_report and report_problems(report, runs):
        reported = runs + [run.as_imported(name, draft.name) for name in imported(draft.name) for run in runs]
        mistakes = (
            _typed_mistakes(report, reported, [key for key, _ in given])
            if draft.is_narrowed
            else report_problems(report, reported)
        )
        problems += [draft.report.get(key, root).problem(f"report.{key}", *rest) for key, *rest in mistakes]
    if problems:
        raise InputError(*sorted(problems, key=_place))
    return Recipe(
        draft.name,
        runs,
        report,
        axes=list(dict.fromkeys(assignment.key for value in axis_values for assignment in value)),
        source="" if isinstance(source, Mapping) else str(source),
        overrides=[f"{key}={node.text or node.plain()}" for key, node in given],
        idle_overrides=draft.idle_overrides,
        search=search,
        seed_rule=rule,
        lost_keys=tuple(key for own in draft.grids for key in lost_by_pinning(own, draft.overrides)),
    )


def _typed_mistakes(report: ReportSettings, runs: list[Run], typed: list[str]) -> list[tuple[str, str, str]]:
    """A pinned name may leave the recipe's own report idle, but not what the command line adds to it."""
    paths = [key.split(".", 2)[1:] for key in typed if key.startswith("report.")]
    entries = {
        key: {name: one for name, one in getattr(report, key).items() if [key] in paths or [key, name] in paths}
        for key in ("names", "parts")
    }
    checked = {"figures", *(path[0] for path in paths)}
    return [found for found in report_problems(report.model_copy(update=entries), runs) if found[0] in checked]


def _place(problem: Problem) -> tuple[str, int]:
    return (problem.origin.source, problem.origin.line or 0) if problem.origin else ("", 0)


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


def _runs(draft: Draft, grids: list[Grid], dimensions: list[Dimension], root: Node) -> tuple[list[Run], list[Space]]:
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
    return [run.seeded(seed) for run in told_apart([*cells.values()]) for seed in draft.seeds], spaces


def _search(settings: SearchSettings, dimensions: list[Dimension], cells: list[Space], draft: Draft) -> Search | None:
    with collecting(draft.problems):
        _refuse_if_too_large(len(cells) * max(settings.trials, len(cells[0].corners)), dimensions[0].node, "search")
        return make_search(settings, dimensions, cells, draft.is_narrowed)
    return None


def _tuning_problems(runs: list[Run], draft: Draft) -> list[Problem]:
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
