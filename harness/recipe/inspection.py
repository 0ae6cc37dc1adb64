"""Reading a component from its class. Built-in ones and users' own are read by the same functions."""

import inspect
import json
import typing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from harness.recipe.components import START_REGULARIZER, constructor_arguments
from harness.recipe.declarations import Form, MethodFacts, Stage
from harness.recipe.values import OPAQUE, Setting

# The harness applies these itself, so only its own classes may declare them.
APPLIED_BY_THE_HARNESS = {"name", "start", "k", "k_max", "selection", "start_regularizer", "regularize_in"}
_DECLARATIONS = {"name", "title", "revision", "presets", "tasks", "ignores", "trains_on", "earlier_stages"}
_OF_ANY_DATA = {"needs_root": True, "has_truth": True, "looks_in_parent": False, "images": None, "classes": None}


def is_ours(definition: type) -> bool:
    return definition.__module__.partition(".")[0] == "harness"


def derives_from(definition: type, module: str) -> bool:
    """Classes are told by their modules' names, which needs no torch."""
    return any(base.__module__ == module for base in definition.__mro__)


def settings_of_class(definition: type) -> dict[str, Setting]:
    """Its constructor's named arguments and, for a method, its annotated attributes that have a default."""
    arguments, is_open = constructor_arguments(definition)
    settings = {name: _setting(argument.default, hint) for name, (argument, hint) in arguments.items()}
    if not derives_from(definition, "harness.methods.base"):
        return settings
    fixed = set() if is_open else _set_by_constructor(definition)
    attributes = {name: setting for name, setting in _attribute_settings(definition).items() if name not in fixed}
    has_stages = getattr(definition, "earlier_stages", ())
    return attributes | settings | (START_REGULARIZER if has_stages else {})


def _attribute_settings(definition: type) -> dict[str, Setting]:
    found = {}
    for base in reversed(definition.__mro__):
        if base.__module__.startswith("torch."):
            continue
        try:
            hints = inspect.get_annotations(base, eval_str=True)
        except (NameError, TypeError):
            hints = dict.fromkeys(inspect.get_annotations(base))
        for name, hint in hints.items():
            is_taken = name in _DECLARATIONS or (
                name in APPLIED_BY_THE_HARNESS and not is_ours(base) and name not in found
            )
            if name in vars(base) and not (
                is_taken or name.startswith("_") or ClassVar in (hint, typing.get_origin(hint))
            ):
                found[name] = _setting(getattr(definition, name), hint)
    return found


def _set_by_constructor(definition: type) -> set[str]:
    """An inherited setting that a subclass's constructor fixes is no longer a setting."""
    with suppress(Exception):  # it may need arguments, and is checked again when it is built
        return set(vars(definition()))
    return set()


def has_layers_before_build(definition: type) -> bool:
    with suppress(Exception):  # it may need arguments
        return any(True for _ in definition().parameters())
    return True


def _setting(default: Any, annotation: Any) -> Setting:
    if default is inspect.Parameter.empty:
        return Setting(annotation or Any)
    try:
        default = json.loads(json.dumps(default))
    except (TypeError, ValueError):
        return Setting(annotation or Any, OPAQUE)
    guessed = {bool: bool, float: float, int: int | float}.get(type(default), Any)
    return Setting(annotation or guessed, default)


def facts_of(kind: str, definition: type) -> dict[str, Any]:
    """A subclass inherits neither its parent's title nor, unless it is ours, its name."""
    title = (getattr(definition, "title", None) if is_ours(definition) else vars(definition).get("title")) or None
    own = {"name": getattr(definition, "name", ""), "revision": getattr(definition, "revision", 1)}
    facts = (own if is_ours(definition) else {"name": ""}) | {"title": str(title or definition.__name__)}
    if kind != "dataset":
        return facts
    asked = _OF_ANY_DATA if is_ours(definition) else ["needs_root"]
    return facts | _OF_ANY_DATA | {name: getattr(definition, name, _OF_ANY_DATA[name]) for name in asked}


def declared_by(definition: Any, component_of: Callable[[Any], Any]) -> MethodFacts:
    """`component_of` finds the component for a stage's class."""
    tasks = definition.tasks if isinstance(definition.tasks, dict) else dict.fromkeys(definition.tasks, Form())
    if "tasks" not in vars(definition) and not is_ours(definition):
        tasks = {task: replace(form, title=None) for task, form in tasks.items()}
    if definition.earlier_stages and not is_ours(definition):
        # Under `supervised` a method with two stages is its first alone, which is not the user's code.
        tasks = {task: form for task, form in tasks.items() if task != "supervised"}
    named = (vars(base).get("name") for base in definition.__mro__ if is_ours(base))
    start = None
    for stage in (one if isinstance(one, Stage) else Stage(one) for one in definition.earlier_stages):
        method = component_of(stage.method)
        start = replace(stage, method=method.starting_from(start) if start else method)
    return MethodFacts(
        trains_on=definition.trains_on,
        start=start,
        tasks=tasks,
        ignores=tuple(definition.ignores),
        presets=tuple(filter(None, (vars(base).get("presets") for base in reversed(definition.__mro__)))),
        authors_rule=getattr(definition, "authors_rule", None),
        scoring_options=_with_defaults(definition).build_clusterer().options,
        is_stackable=definition._is_stackable,
        built_in_base=next(filter(None, named), ""),
        tries_k=any(is_ours(base) and "trial_epochs" in vars(base) for base in definition.__mro__),
        asks_for_labels=any(is_ours(base) and "label_budget" in vars(base) for base in definition.__mro__),
    )


def _with_defaults(definition: Any) -> Any:
    """An instance that has its settings and nothing else."""
    blank = definition.__new__(definition)
    vars(blank).update({name: setting.default for name, setting in settings_of_class(definition).items()})
    return blank
