"""Finding every mistake in what a recipe wrote, before any run is resolved."""

from collections.abc import Iterator

from harness.errors import InputError, Problem, collecting
from harness.recipe.assignments import Assignment, likely_key
from harness.recipe.catalogue import TERMS, Choice, chosen, settings_of, value_of, with_chosen_start
from harness.recipe.components import Component, built_in
from harness.recipe.resolving import RUN_SETTINGS, read_terms
from harness.recipe.schema import DEFAULT_METHOD, NO_REGULARIZER, START, START_METHOD

_WITH_COMPONENTS = ("dataset", "method", "regularizer")


def check(groups: list[list[Assignment]], overrides: list[Assignment], problems: list[Problem]) -> None:
    """`groups` are the files and the axes' values, each with its names first."""
    named: dict[str, list[Choice]] = {section: [] for section in _WITH_COMPONENTS}
    misnamed = set()
    everything = [assignment for group in [*groups, overrides] for assignment in group]
    for assignment in (assignment for assignment in everything if assignment.is_name):
        before = len(problems)
        with collecting(problems):
            named.setdefault(assignment.section, []).append(chosen(assignment))
            if chosen(assignment) == TERMS:
                read_terms(assignment)
        if len(problems) > before:
            misnamed.add(assignment.section)
    named["method"] = named["method"] or [built_in("method")[DEFAULT_METHOD]]
    named = {section: list(dict.fromkeys(choices)) for section, choices in named.items()}
    starts = [assignment for assignment in everything if assignment.key == START_METHOD]
    renamed = {assignment.section for assignment in overrides if assignment.is_name} & set(_WITH_COMPONENTS)
    for group in [*groups, overrides]:
        names = {assignment.section: assignment for assignment in group if assignment.is_name}
        problems += _repeats(group) if group is not overrides else []
        for assignment in (assignment for assignment in group if not assignment.is_name):
            section = assignment.section
            beside = names[section].values.get(None) if assignment.beside_name and section in names else None
            candidates: list[Choice] = [beside] if beside else named.get(section, [])
            # The recipe may have written it for a component that the command line has replaced.
            orphaned = section in renamed and group is not overrides and bool(_owners(assignment))
            with collecting(problems):
                if assignment.key.startswith(START):
                    candidates = _with_their_starts(candidates, starts, group)
                _check_setting(assignment, candidates, may_be_unknown=not beside and (section in misnamed or orphaned))


def _with_their_starts(methods: list[Choice], starts: list[Assignment], group: list[Assignment]) -> list[Choice]:
    """A method may start from its usual stage or any that the recipe names, unless this group names one itself."""
    beside = [start for start in starts if start in group]
    components = [method for method in methods if isinstance(method, Component)]
    changed: list[Choice] = [with_chosen_start(method, start) for method in components for start in beside or starts]
    return changed if beside else methods + changed


def _owners(assignment: Assignment) -> list[str]:
    """The built-in components that have this setting."""
    section = assignment.section
    return [one.name for one in built_in(section).values() if assignment.setting in settings_of(section, one)]


def _repeats(group: list[Assignment]) -> Iterator[Problem]:
    """Catches a key that is written both dotted and nested, and a name beside `terms`."""
    first: dict[str, Assignment] = {}
    for assignment in group:
        earlier = first.setdefault(assignment.slot, assignment)
        if earlier is not assignment:
            message = f"{earlier.key} is already given at {earlier.node.origin}"
            yield assignment.node.problem(assignment.key, message, "Keep one.")


def _check_setting(assignment: Assignment, candidates: list[Choice], may_be_unknown: bool) -> None:
    if assignment.key in RUN_SETTINGS:
        value_of(assignment, RUN_SETTINGS[assignment.key])
        return
    section, name = assignment.section, assignment.setting
    options = [settings_of(section, candidate) for candidate in candidates] or [settings_of(section, None)]
    settings = [option[name] for option in options if name in option]
    for setting in settings:
        value_of(assignment, setting)
    if settings or may_be_unknown:
        return
    fix = likely_key(assignment.key, list({key for option in options for key in option} | {"name"}))
    message = "unknown key"
    if section in _WITH_COMPONENTS:
        titles = [choice.portable_name if isinstance(choice, Component) else choice for choice in candidates]
        message = f"not a setting of {' or '.join(dict.fromkeys(titles) or [NO_REGULARIZER])}"
        if owners := _owners(assignment):
            fix = f"It is a setting of {', '.join(owners)}."
        if candidates == [TERMS]:
            fix = "Give each of the terms its own."
    raise InputError(assignment.node.problem(assignment.key, message, fix))
