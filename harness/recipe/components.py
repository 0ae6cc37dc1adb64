"""The built-in methods, regularizers and data sets, read from their source without importing it.

A component is a class with a `name` in its kind's package. Its settings are its constructor's arguments or
its dataclass fields, and its facts are its `ClassVar`s. Both must be literals. Parsing the files, and not
running them, keeps torch out of `bia plan` while each component stays one file.
"""

import ast
import importlib
import typing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from harness import bounds
from harness.exits import exits_as_errors
from harness.recipe.values import OPAQUE, REQUIRED, Setting
from harness.text import plain_name

_PACKAGES = {"dataset": "data.readers", "method": "methods", "regularizer": "regularizers"}
_ANNOTATION_NAMES = vars(typing) | vars(bounds) | {"Path": Path}


@dataclass(frozen=True, eq=False)
class Component:
    name: str
    summary: str
    settings: dict[str, Setting]
    facts: dict[str, Any]
    module: str
    class_name: str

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
        return self.load()(**changed, **supplied)


@cache
def built_in(kind: str) -> dict[str, Component]:
    package = _PACKAGES[kind]
    classes = {
        statement.name: (f"harness.{package}.{path.stem}", statement)
        for path in sorted(Path(__file__).parents[1].joinpath(*package.split(".")).glob("[!.]*.py"))
        for statement in ast.parse(path.read_bytes()).body
        if isinstance(statement, ast.ClassDef)
    }
    definitions = {name: definition for name, (_, definition) in classes.items()}
    components = {}
    for class_name, (module, definition) in classes.items():
        if any(_target(statement) == "name" and _is_fact(statement) for statement in definition.body):
            settings, facts = _declared(definition, definitions)
            summary = (ast.get_docstring(definition) or "").partition("\n")[0]
            components[facts["name"]] = Component(facts["name"], summary, settings, facts, module, class_name)
    return components


def find_built_in(kind: str, name: str) -> Component | None:
    return next((found for found in built_in(kind).values() if plain_name(found.name) == plain_name(name)), None)


def _target(statement: ast.stmt) -> str | None:
    """The name that a statement gives an annotated value to."""
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name) and statement.value:
        return statement.target.id
    return None


def _is_fact(statement: Any) -> bool:
    return ast.unparse(statement.annotation).startswith("ClassVar")


def _declared(
    definition: ast.ClassDef, definitions: dict[str, ast.ClassDef]
) -> tuple[dict[str, Setting], dict[str, Any]]:
    settings: dict[str, Setting] = {}
    facts: dict[str, Any] = {}
    for base in map(ast.unparse, reversed(definition.bases)):
        if base in definitions:
            inherited_settings, inherited_facts = _declared(definitions[base], definitions)
            settings |= inherited_settings
            facts |= inherited_facts
    statement: Any
    for statement in definition.body:
        if (name := _target(statement)) and _is_fact(statement):
            facts[name] = ast.literal_eval(statement.value)
        elif name:
            settings[name] = _setting(statement.annotation, statement.value)
        elif isinstance(statement, ast.FunctionDef) and statement.name == "__init__":
            arguments = statement.args
            named = arguments.args[1:] + arguments.kwonlyargs
            defaults = [*arguments.defaults, *arguments.kw_defaults]
            defaults = [None] * (len(named) - len(defaults)) + defaults
            settings = {
                argument.arg: _setting(argument.annotation, default)
                for argument, default in zip(named, defaults, strict=True)
            }
    return settings, facts


def _setting(annotation: ast.expr | None, default: ast.expr | None) -> Setting:
    return Setting(
        eval(ast.unparse(annotation), dict(_ANNOTATION_NAMES)) if annotation else Any,
        REQUIRED if default is None else ast.literal_eval(default),
    )
