"""A method, regularizer, data set or metric as a recipe sees it, and the table of the built-in ones.

`make generated` writes that table with the functions of `inspection`, which also read a user's class. Reading the
table in place of importing the classes keeps torch out of `bia plan`.
"""

import importlib
import inspect
import pathlib
import typing
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, Self

import annotated_types

from harness import bounds
from harness.recipe import declarations
from harness.recipe.declarations import MethodFacts, Stage
from harness.recipe.values import OPAQUE, Setting
from harness.runtime.exits import exits_as_errors
from harness.utils.files import read_json
from harness.utils.text import plain_name

BUILT_IN_TABLE = pathlib.Path(__file__).with_name("built_in.json")
# Every method that starts from another has this setting.
START_REGULARIZER = {"start_regularizer": Setting(Literal["none", "same"], "none")}
_NAMES_IN_TABLE = (
    vars(typing) | vars(annotated_types) | vars(declarations) | {"pathlib": pathlib, "NoneType": type(None)}
)


@dataclass(frozen=True, eq=False)
class Component:
    """`facts` has its title and revision, and a data set's sizes. Only a method has `declared` anything."""

    name: str
    summary: str
    settings: dict[str, Setting]
    facts: dict[str, Any]
    module: str
    class_name: str
    declared: MethodFacts = field(default_factory=MethodFacts, kw_only=True)

    @property
    def title(self) -> str:
        """The name in tables."""
        return self.facts.get("title", self.class_name)

    @property
    def portable_name(self) -> str:
        """The name in keys and results, which must not depend on where a file lies."""
        return self.name

    @property
    def code(self) -> Any:
        """What stands for the component's code in a run's key."""
        return self.facts.get("revision", 1)

    def starting_from(self, stage: Stage) -> Self:
        return replace(self, settings=self.settings | START_REGULARIZER, declared=replace(self.declared, start=stage))

    def load(self) -> Any:
        return getattr(importlib.import_module(self.module), self.class_name)

    @exits_as_errors()
    def build(self, values: dict[str, Any], **supplied: Any) -> Any:
        """Only what the recipe changed is passed on, so that the constructor's defaults keep their types."""
        changed = {
            name: self.settings[name].adapter.validate_python(value)
            for name, value in values.items()
            if value not in (OPAQUE, self.settings[name].default)
        }
        definition = self.load()
        arguments, is_open = constructor_arguments(definition)
        changed.pop("start_regularizer", None)
        inherited = {name: value for name, value in changed.items() if name not in arguments}
        if is_open or not inherited:
            instance = definition(**changed, **supplied)
        else:  # the subclass's own constructor knows nothing of its base's settings
            instance = definition.__new__(definition)
            vars(instance).update(inherited)
            instance.__init__(**{name: changed[name] for name in changed.keys() - inherited.keys()}, **supplied)
        if fixed := [name for name, value in inherited.items() if getattr(instance, name) != value]:
            raise ValueError(
                f"its constructor sets {fixed[0]}, which the recipe or a preset sets too. Make it an argument"
            )
        return instance


def constructor_arguments(definition: type) -> tuple[dict[str, tuple[inspect.Parameter, Any]], bool]:
    """Give its named arguments with their annotations, and its bases' too while it passes **kwargs on.

    The second value says whether they pass all the way to a constructor of ours that takes any setting.
    """
    found: dict[str, tuple[inspect.Parameter, Any]] = {}
    for base in definition.__mro__:
        constructor = vars(base).get("__init__")
        if base.__module__.startswith("torch.") or base is object:
            break
        if constructor is None:
            continue
        if base.__module__ == "harness.methods.base":
            return found, True
        # Our regularizers need torch alone, and so import their bounds only for the type checker.
        unimported = vars(bounds) if base.__module__.startswith("harness.regularizers.") else None
        try:
            hints = typing.get_type_hints(constructor, localns=unimported, include_extras=True)
        except (NameError, TypeError):
            hints = {}
        arguments = list(inspect.signature(constructor).parameters.values())[1:]
        for argument in arguments:
            if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
                found.setdefault(argument.name, (argument, hints.get(argument.name)))
        if not any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
            break
    return found, False


@cache
def built_in(kind: str) -> dict[str, Component]:
    entries = read_json(BUILT_IN_TABLE)[kind]

    @cache
    def component(name: str) -> Component:
        entry = entries[name]
        settings = {key: Setting(_evaluated(text), *default) for key, (text, *default) in entry["settings"].items()}
        declared = _evaluated(entry.get("declared", "MethodFacts()"))
        start = declared.start and replace(declared.start, method=component(declared.start.method))
        return Component(name=name, **entry | {"settings": settings, "declared": replace(declared, start=start)})

    return {name: component(name) for name in entries}


@cache
def _evaluated(text: str) -> Any:
    """The table holds annotations and declarations as Python prints them."""
    return eval(text, dict(_NAMES_IN_TABLE))


def find_built_in(kind: str, name: str) -> Component | None:
    return next((found for found in built_in(kind).values() if plain_name(found.name) == plain_name(name)), None)
