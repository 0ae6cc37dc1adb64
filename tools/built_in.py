"""The table of built-in components, which lets recipes and plans be read without importing torch."""

import importlib
import inspect
import json
import pkgutil
from collections.abc import Iterator
from typing import Any

from harness.recipe.inspection import declared_by, facts_of, settings_of_class
from harness.recipe.values import REQUIRED

_PACKAGES = {"dataset": "harness.data.readers", "method": "harness.methods", "regularizer": "harness.regularizers"}


def _classes(package: str) -> Iterator[type]:
    """A component is a class of the package that gives itself a `name`. A clusterer's name is for protocols."""
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__):
        module = importlib.import_module(f"{package}.{found.name}")
        for definition in dict.fromkeys(filter(inspect.isclass, vars(module).values())):
            is_component = package != _PACKAGES["method"] or hasattr(definition, "step")
            if definition.__module__ == module.__name__ and "name" in vars(definition) and is_component:
                yield definition


def _written(annotation: Any) -> str:
    return annotation.__name__ if annotation in (bool, int, float, str) else repr(annotation).replace("typing.", "")


def _entry(kind: str, definition: Any) -> dict[str, Any]:
    settings = {
        name: [
            _written(setting.annotation),
            *([] if setting.default is REQUIRED else [setting.default]),
        ]
        for name, setting in settings_of_class(definition).items()
    }
    declared = {"declared": repr(declared_by(definition, lambda stage: stage.name))} if kind == "method" else {}
    return {
        "summary": (vars(definition)["__doc__"] or "").partition("\n")[0],
        "module": definition.__module__,
        "class_name": definition.__name__,
        "facts": facts_of(kind, definition),
        "settings": settings,
    } | declared


def built_in_table() -> str:
    """A component takes one line."""
    kinds = {
        kind: ",\n".join(f"  {json.dumps(one.name)}: {json.dumps(_entry(kind, one))}" for one in _classes(package))
        for kind, package in _PACKAGES.items()
    }
    return "{\n" + ",\n".join(f' "{kind}": {{\n{entries}\n }}' for kind, entries in kinds.items()) + "\n}\n"
