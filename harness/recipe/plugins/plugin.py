"""A user's own regularizer, method, data set or metric, named `package.module:Class` or `file.py:Class`."""

import ast
import inspect
import re
import sys
import traceback
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.errors import InputError, suggest
from harness.recipe.components import Component, find_built_in
from harness.recipe.declarations import MethodFacts
from harness.recipe.inspection import (
    declared_by,
    derives_from,
    facts_of,
    has_layers_before_build,
    is_ours,
    settings_of_class,
)
from harness.recipe.plugins.compiled_code import compiled_code
from harness.recipe.plugins.importing import import_file, import_package, module_sources
from harness.recipe.plugins.kinds import KINDS, presets_objection
from harness.recipe.plugins.opened_files import files_opened_by, watch
from harness.recipe.plugins.sources import Source, import_root, is_library, syntax_digest
from harness.recipe.plugins.verbatim_code import VerbatimCode
from harness.recipe.values import REQUIRED, resolve_path
from harness.recipe.yaml_tree import Node
from harness.utils.files import digest

# The classes of this module have no code, and so no part in a key.
_ONLY_SETTINGS = "harness.methods.shared_settings"


@dataclass(frozen=True, eq=False)
class Plugin(Component):
    """`kind` is its section of a recipe, and `supplied` are the arguments that the harness fills in.

    `modules` are its own, first, and its bases'. `sources` has their files, and the user's own that they import.
    """

    kind: str
    definition: type
    supplied: tuple[str, ...]
    modules: list[ModuleType]
    sources: dict[Path, Source]
    verbatim: VerbatimCode

    @property
    def portable_name(self) -> str:
        return self.class_name

    @cached_property
    def code(self) -> Any:
        """A declared revision stands for all its source. Built-in bases count by their own revisions."""
        if self.revision is None:
            return self.source_digest
        ours = (base for base in self.definition.__mro__ if is_ours(base) and base.__module__ != _ONLY_SETTINGS)
        return digest(["revision", str(self.revision), [getattr(base, "revision", 1) for base in ours]])

    @property
    def revision(self) -> int | float | str | None:
        """An inherited one says nothing of the subclass's code."""
        declared = vars(self.definition).get("revision")
        is_own = self.definition.__module__.partition(".")[0] != "harness" and "revision" not in self.settings
        return declared if is_own and isinstance(declared, int | float | str) else None

    @cached_property
    def source_digest(self) -> str:
        """Its own file may have any name. Two helpers that swap their contents are other code."""
        named = {
            ("" if file == self.file else one.name.as_posix().removesuffix("/__init__.py"), syntax_digest(one.text))
            for file, one in self.sources.items()
        }
        return digest([self.verbatim.of_bases, sorted(named)])

    @property
    def file(self) -> Path | None:
        return next(iter(self.sources), None) if getattr(self.modules[0], "__file__", None) else None

    @property
    def opened_files(self) -> dict[Path, str | None]:
        """The digest of each other file that this process has seen it read, or None for one that it writes."""
        if self.kind == "dataset" or self.revision is not None:
            return {}
        opened = {path: found for module in self.modules for path, found in files_opened_by(module.__name__).items()}
        sources = {path.resolve() for path in self.sources} if opened else set()
        return {path: content for path, content in opened.items() if path not in sources and not self._is_sibling(path)}

    def _is_sibling(self, path: Path) -> bool:
        """Its package may import other plug-ins' modules, which matter only if it imports by a computed name."""
        if path.suffix != ".py" or not self.file or self.module.endswith(".py"):
            return False
        package = import_root(self.file, self.module) / self.module.partition(".")[0]
        is_dynamic = any(re.search("import_module|__import__", source.text) for source in self.sources.values())
        return path.is_relative_to(package.resolve()) and not is_dynamic

    def load(self) -> Any:
        return self.definition


def read_plugin(key: str, node: Node, section: str = "") -> Plugin:
    """Unless `section` gives the plug-in's kind, `key` begins with it."""
    section = section or key.partition(".")[0]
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
    settings = settings_of_class(definition)
    if taken := sorted(settings.keys() & kind.reserved(definition)):
        message = f"{class_name} has an argument '{taken[0]}', a key that the harness applies itself"
        raise InputError(node.problem(key, message, "Remove or rename the argument."))
    supplied = tuple(name for name in kind.supplied if name in settings and settings[name].default is REQUIRED)
    declared = _declared(definition, module, key, node) if section == "method" else MethodFacts()
    if section == "method" and (objection := presets_objection(definition, settings)):
        raise InputError(node.problem(key, f"{class_name} {objection[0]}", objection[1]))
    of_bases, modules = _bases(definition, module)
    for one in modules:
        if not is_library(Path(getattr(one, "__file__", None) or "")):
            watch(one.__name__)
    return Plugin(
        name=f"{place}:{class_name}",
        summary="",
        settings={name: setting for name, setting in settings.items() if name not in supplied},
        facts=facts_of(section, definition),
        declared=declared,
        module=place,
        class_name=class_name,
        kind=section,
        definition=definition,
        supplied=supplied,
        modules=modules or [module],
        sources={file: source for one in modules for file, source in module_sources(one).items()},
        verbatim=VerbatimCode.of(of_bases, modules),
    )


def describe_failure(error: BaseException, place: str) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == place]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")


def _bases(definition: type, module: ModuleType) -> tuple[list[Any], list[ModuleType]]:
    """What stands for the classes that are ours or have no source, and the modules of those that are not ours."""
    code: list[Any] = []
    modules = [module]
    for base in definition.__mro__:
        package = base.__module__.partition(".")[0]
        if package == "harness":
            code += [] if base.__module__ == _ONLY_SETTINGS else [getattr(base, "revision", 1)]
        elif package != "torch" and package not in sys.stdlib_module_names:
            modules.append(sys.modules.get(base.__module__, module))
            code += [] if module_sources(modules[-1]) else [compiled_code(base)]
    modules = [one for one in dict.fromkeys(modules) if not _is_ours(one)]
    code += ["its own layers train"] * _had_idle_layers(definition, modules)
    return code, modules


def _had_idle_layers(definition: type, modules: list[ModuleType]) -> bool:
    """Say whether results that are stored without this mark may come from code in which its layers never trained.

    That befell what a subclass of SimGCD added, and what any method put on the attention of the class-token block.
    """
    if not derives_from(definition, "harness.methods.base"):
        return False
    own = {name for base in definition.__mro__ if not is_ours(base) for name in vars(base)}
    trees = (ast.parse(source.text) for module in modules for source in module_sources(module).values())
    named = {node.attr for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    adds_layers = "build" in own or ("__init__" in own and has_layers_before_build(definition))
    return (adds_layers and derives_from(definition, "harness.methods.simgcd")) or {"tail", "attn"} <= named


def _is_ours(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] == "harness"


def _stage_component(stage: Any, module: ModuleType, key: str, node: Node) -> Component:
    """A stage is a built-in method, by its class or its name, or a class that the plug-in's own module has."""
    if isinstance(stage, str) or (inspect.isclass(stage) and is_ours(stage)):
        if found := find_built_in("method", stage if isinstance(stage, str) else vars(stage).get("name", "")):
            return found
    elif inspect.isclass(stage) and vars(module).get(class_name := stage.__name__) is stage:
        name = f"{node.text.rpartition(':')[0]}:{class_name}"
        return read_plugin(key, Node.of(name, node.origin, node.folder))
    fix = "Give a built-in method, or a class that is defined in that file or imported into it by name."
    raise InputError(node.problem(key, f"its earlier stage {stage!r} is not a method that a recipe can name", fix))


def _declared(definition: type, module: ModuleType, key: str, node: Node) -> MethodFacts:
    try:
        return declared_by(definition, lambda stage: _stage_component(stage, module, key, node))
    except InputError:
        raise
    except Exception as error:
        message = f"cannot read what {definition.__name__} declares: {describe_failure(error, module.__file__ or '')}"
        raise InputError(node.problem(key, message, "build_clusterer may read only the method's settings.")) from None
