"""Which component a written name means, and which settings a section has with it."""

from dataclasses import replace

from harness.errors import InputError, suggest
from harness.recipe.assignments import Assignment
from harness.recipe.components import Component, built_in, find_built_in
from harness.recipe.plugins.plugin import Plugin, read_plugin
from harness.recipe.schema import NO_REGULARIZER, START
from harness.recipe.values import Setting, common_settings
from harness.utils.text import plain_name

TERMS = "terms"
Choice = Component | str
_TEXT = Setting(str)


def chosen(assignment: Assignment) -> Choice:
    """The component that a name picks; or `none`, `terms` or a backbone's name."""
    if None not in assignment.values:
        assignment.values[None] = _look_up(assignment)
    return assignment.values[None]


def with_chosen_start(method: Component, assignment: Assignment) -> Component:
    """The method as it is when it starts from the one that `method.start.method` names."""
    if method not in assignment.values:
        start, named = method.declared.start, chosen(assignment)
        assignment.values[method] = method.starting_from(replace(start, method=named)) if start else method
    return assignment.values[method]


def metrics_named(assignment: Assignment) -> tuple[Plugin, ...]:
    if "metrics" not in assignment.values:
        nodes = assignment.node.value if isinstance(assignment.node.value, list) else [assignment.node]
        if misnamed := [node for node in nodes if node.value is not None and ":" not in node.text]:
            raise InputError(misnamed[0].problem(assignment.key, "should name a class", "Write file.py:MyMetric."))
        found = [read_plugin(assignment.key, node, "metric") for node in nodes if node.value is not None]
        if len({plugin.portable_name for plugin in found}) < len(found):
            raise InputError(assignment.node.problem(assignment.key, "has two metrics of one name", "Rename one."))
        assignment.values["metrics"] = tuple(found)
    return assignment.values["metrics"]


def choice_name(choice: Choice) -> str:
    return choice if isinstance(choice, str) else choice.name


def _look_up(assignment: Assignment) -> Choice:
    key, node, kind = assignment.key, assignment.node, assignment.section
    if assignment.setting == TERMS:
        return TERMS
    if kind == "regularizer" and (node.value is None or plain_name(node.text) == NO_REGULARIZER):
        return NO_REGULARIZER
    name = _TEXT.read(key, node).strip()
    if kind == "backbone":
        return name.removeprefix("hf-hub:").removeprefix("timm/")
    if ":" in name and name.rpartition(":")[2].isidentifier():
        return read_plugin(key, node)
    if component := find_built_in(kind, name):
        return component
    fix = suggest(name, [*built_in(kind), *([NO_REGULARIZER] if kind == "regularizer" else [])])
    if name.removesuffix(":").endswith(".py"):
        fix = f"Name the class too: {name.removesuffix(':')}:My{kind.capitalize()}."
    elif kind == "dataset" and "/" in name:
        fix = f"For a folder of images, write dataset: {{name: folder, root: {name}}}."
    raise InputError(node.problem(key, f"unknown {kind} '{name}'", fix))


def settings_of(section: str, choice: Choice | None) -> dict[str, Setting]:
    """Everything that may be written in `section` beside that name."""
    if choice == TERMS:
        return {"label": common_settings(section)["label"]}
    if not isinstance(choice, Component):
        return common_settings(section)
    settings = common_settings(section) | choice.settings
    if start := choice.declared.start:
        prefix, of_start = START.removeprefix("method."), settings_of("method", start.method) | {"name": _TEXT}
        settings |= {f"{prefix}train.{name}": setting for name, setting in common_settings("train").items()}
        settings |= {f"{prefix}method.{name}": setting for name, setting in of_start.items()}
    return settings


def value_of(assignment: Assignment, setting: Setting) -> object:
    """The checked value. One assignment may serve several components, each with its own type."""
    if setting not in assignment.values:
        assignment.values[setting] = setting.read(assignment.key.removeprefix(START), assignment.node)
    return assignment.values[setting]
