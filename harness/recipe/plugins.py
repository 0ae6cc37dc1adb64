"""A user's own regularizer, named `package.module:Class` or `file.py:Class`."""

import ast
import importlib
import importlib.util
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
from harness.recipe.components import Component
from harness.recipe.source import Node
from harness.recipe.values import REQUIRED, Setting, common_settings, resolve_path

# Arguments that the harness fills in where the constructor asks for them and gives no default.
SUPPLIED = ("feature_dim", "num_classes")


@dataclass(frozen=True, eq=False)
class Plugin(Component):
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
    place, _, class_name = node.text.rpartition(":")
    if place.endswith(".py"):
        path = resolve_path(key, place, node)
        if not path.is_file():
            raise InputError(node.problem(key, f"{path} does not exist", "Paths start at the recipe's folder."))
        place = str(path)
    try:
        module = _import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise InputError(node.problem(key, f"importing {place} failed: {_describe(error, place)}")) from None
    definition = getattr(module, class_name, None)
    if not inspect.isclass(definition):
        classes = [name for name, value in vars(module).items() if inspect.isclass(value)]
        fix = suggest(class_name, classes) if classes else ""
        raise InputError(node.problem(key, f"{place} has no class {class_name}", fix))
    if not any(base.__module__ == "torch.nn.modules.module" for base in definition.__mro__):
        fix = "Derive it from torch.nn.Module and give it forward(features, context)."
        raise InputError(node.problem(key, f"{class_name} is not a torch module", fix))
    settings = _constructor_settings(definition)
    if taken := sorted(settings.keys() & {"name", "terms", *common_settings("regularizer")}):
        message = f"{class_name} has an argument '{taken[0]}', a key that the harness applies itself"
        raise InputError(node.problem(key, message, "Remove or rename the argument."))
    supplied = tuple(name for name in SUPPLIED if name in settings and settings[name].default is REQUIRED)
    return Plugin(
        name=f"{place}:{class_name}",
        summary="",
        settings={name: setting for name, setting in settings.items() if name not in supplied},
        facts={},
        module=place,
        class_name=class_name,
        definition=definition,
        source_digest=_source_digest(definition, module),
        supplied=supplied,
    )


def _describe(error: BaseException, place: str) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == place]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")


def _import_file(path: Path) -> ModuleType:
    """Run the file as it is now, past every import cache, so that the code always matches its key."""
    sources = _with_neighbours(path)
    name = f"bia_plugin_{digest([str(path), *sources.values()])[:16]}"
    if name not in sys.modules:
        module = ModuleType(name)
        module.__file__ = str(path)
        for neighbour in sources:
            if getattr(sys.modules.get(neighbour.stem), "__file__", None) == str(neighbour):
                del sys.modules[neighbour.stem]
        sys.modules[name] = module
        sys.path.append(str(path.parent))
        try:
            exec(compile(sources[path], path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _with_neighbours(path: Path) -> dict[Path, str]:
    """The text of a file, and of the files beside it that it imports."""
    sources: dict[Path, str] = {}
    waiting = [path]
    while waiting:
        file = waiting.pop()
        if file in sources or not file.is_file():
            continue
        sources[file] = importlib.util.decode_source(file.read_bytes())
        for statement in ast.walk(ast.parse(sources[file], file)):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                names = [getattr(statement, "module", None) or alias.name for alias in statement.names]
                waiting += [file.with_name(f"{name.rpartition('.')[2]}.py") for name in names]
    return sources


def _source_digest(definition: type, module: ModuleType) -> str:
    """Covers the class's file, its bases' files and their neighbours; built-in bases count by revision."""
    code: list[Any] = []
    modules = [module]
    for base in definition.__mro__:
        package = base.__module__.partition(".")[0]
        if package == "harness":
            code.append(getattr(base, "revision", 1))
        elif package != "torch" and package not in sys.stdlib_module_names:
            modules.append(sys.modules[base.__module__])
    for owner in dict.fromkeys(modules):
        if (file := getattr(owner, "__file__", None) or "").endswith(".py"):
            code += _with_neighbours(Path(file)).values()
    return digest(code)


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


# Stands for a default, such as a function, that a recipe could not write. The constructor keeps its own.
OPAQUE = "<the constructor's default>"


def _setting(argument: inspect.Parameter, annotation: Any) -> Setting:
    if argument.default is argument.empty:
        return Setting(annotation or Any)
    try:
        default = json.loads(json.dumps(argument.default))
    except (TypeError, ValueError):
        return Setting(annotation or Any, OPAQUE)
    guessed = {bool: bool, float: float, int: int | float}.get(type(default), Any)
    return Setting(annotation or guessed, default)
