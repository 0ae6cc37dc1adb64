"""A user's own regularizer, method or data set, named `package.module:Class` or `file.py:Class`."""

import inspect
import json
import sys
import traceback
import typing
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.errors import InputError, suggest
from harness.files import digest
from harness.recipe.compiled_code import compiled_code
from harness.recipe.components import Component
from harness.recipe.plugin_files import import_file, import_package, module_sources
from harness.recipe.plugin_kinds import KINDS
from harness.recipe.source import Node
from harness.recipe.values import OPAQUE, REQUIRED, Setting, resolve_path


@dataclass(frozen=True, eq=False)
class Plugin(Component):
    """`kind` is its section of a recipe, and `supplied` are the arguments that the harness fills in."""

    kind: str
    definition: type
    source_digest: str
    supplied: tuple[str, ...]

    @property
    def portable_name(self) -> str:
        return self.class_name

    @property
    def code(self) -> Any:
        return self.source_digest

    def load(self) -> Any:
        return self.definition


def read_plugin(key: str, node: Node) -> Plugin:
    """`key` begins with the plug-in's kind."""
    section = key.partition(".")[0]
    kind, (place, _, class_name) = KINDS[section], node.text.rpartition(":")
    if place.endswith(".py"):
        path = resolve_path(key, place, node)
        if not path.is_file():
            raise InputError(node.problem(key, f"{path} does not exist", "Paths start at the recipe's folder."))
        place = str(path)
    try:
        module = import_file(Path(place)) if place.endswith(".py") else import_package(place)
    except (Exception, SystemExit) as error:
        raise InputError(node.problem(key, f"importing {place} failed: {describe_failure(error, place)}")) from None
    definition = getattr(module, class_name, None)
    if not inspect.isclass(definition):
        classes = [name for name, value in vars(module).items() if inspect.isclass(value)]
        fix = suggest(class_name, classes) if classes else ""
        raise InputError(node.problem(key, f"{place} has no class {class_name}", fix))
    if objection := kind.objection(definition):
        raise InputError(node.problem(key, f"{class_name} {objection[0]}", objection[1]))
    settings = _constructor_settings(definition)
    if taken := sorted(settings.keys() & kind.reserved(definition)):
        message = f"{class_name} has an argument '{taken[0]}', a key that the harness applies itself"
        raise InputError(node.problem(key, message, "Remove or rename the argument."))
    supplied = tuple(name for name in kind.supplied if name in settings and settings[name].default is REQUIRED)
    return Plugin(
        name=f"{place}:{class_name}",
        summary="",
        settings={name: setting for name, setting in settings.items() if name not in supplied},
        facts=kind.facts(definition),
        module=place,
        class_name=class_name,
        kind=section,
        definition=definition,
        source_digest=_source_digest(definition, module),
        supplied=supplied,
    )


def describe_failure(error: BaseException, place: str) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == place]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")


def _source_digest(definition: type, module: ModuleType) -> str:
    """Covers the class's file, its bases' files and what they import; built-in bases count by revision."""
    code: list[Any] = []
    modules = [module]
    for base in definition.__mro__:
        package = base.__module__.partition(".")[0]
        if package == "harness":
            code.append(getattr(base, "revision", 1))
        elif package != "torch" and package not in sys.stdlib_module_names:
            modules.append(sys.modules.get(base.__module__, module))
            code += [] if module_sources(modules[-1]) else [compiled_code(base)]
    return digest([code, sorted({text for owner in modules if not _is_ours(owner) for text in module_sources(owner)})])


def _is_ours(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] == "harness"


def _constructor_settings(definition: type) -> dict[str, Setting]:
    """The constructor's named arguments, and its bases' too while it passes **kwargs on."""
    settings: dict[str, Setting] = {}
    for base in definition.__mro__:
        constructor = vars(base).get("__init__")
        if base.__module__.startswith("torch.") or base is object:
            break
        if constructor is None:
            continue
        try:
            hints = typing.get_type_hints(constructor, include_extras=True)
        except (NameError, TypeError):
            hints = {}
        arguments = list(inspect.signature(constructor).parameters.values())[1:]
        for argument in arguments:
            if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
                settings.setdefault(argument.name, _setting(argument, hints.get(argument.name)))
        if not any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
            break
    return settings


def _setting(argument: inspect.Parameter, annotation: Any) -> Setting:
    if argument.default is argument.empty:
        return Setting(annotation or Any)
    try:
        default = json.loads(json.dumps(argument.default))
    except (TypeError, ValueError):
        return Setting(annotation or Any, OPAQUE)
    guessed = {bool: bool, float: float, int: int | float}.get(type(default), Any)
    return Setting(annotation or guessed, default)
