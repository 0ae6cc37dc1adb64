"""Checking one written value against its setting's type."""

import math
import os
import re
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from harness.errors import InputError, suggest
from harness.recipe.declarations import Augmentation
from harness.recipe.schema import NAMED_WEIGHTS, SECTIONS
from harness.recipe.yaml_tree import Node
from harness.utils.text import plain_name

REQUIRED: Any = object()
# Stands for a plug-in's default, such as a function, that a recipe could not write. The constructor keeps its own.
OPAQUE = "<the constructor's default>"
_OTHER_SPELLINGS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "unlabeled": "unlabelled"}


@dataclass(frozen=True, eq=False)
class Setting:
    annotation: Any
    default: Any = REQUIRED

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.annotation, config=ConfigDict(arbitrary_types_allowed=True))

    def read(self, key: str, node: Node) -> Any:
        """The value in its one canonical form, ready for JSON."""
        value = self._respelt(key, node)
        if isinstance(value, bool) and not _admits(self.annotation, bool):
            raise InputError(node.problem(key, f"cannot be {node.text}", self._fix(key, value)))
        try:
            value = self.adapter.validate_python(value)
        except ValidationError as error:
            # The command line gives null as text, which it stays for any setting that can take that text.
            if node.value == "null":
                return self.read(key, replace(node, value=None))
            reasons = dict.fromkeys(
                re.sub(r"^\w+ should |, unable to parse.*", "", entry["msg"]) for entry in error.errors()
            )
            message = f"{_shown(value)} should {', or '.join(reasons)}"
            raise InputError(node.problem(key, message, self._fix(key, value))) from None
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(node.problem(key, f"{node.text} should be a finite number"))
        if isinstance(value, Path):
            value = resolve_path(key, str(value), node)
        return _finished(key, self.adapter.dump_python(value, mode="json"), node)

    def _respelt(self, key: str, node: Node) -> Any:
        if key == "dataset.known_classes" and isinstance(node.value, list):
            return [item.as_text() for item in node.value]
        if key == "train.view_bank" and node.text.lower() in ("", "~", "null", "none", "false", "off"):
            return node.plain() if isinstance(node.value, dict | list) else 0
        if self.annotation in (str, str | None):
            return node.as_text()
        if key == "train.views" and _admits(self.annotation, list) and node.value not in (None, "none", "None"):
            if not isinstance(node.value, list):
                raise InputError(node.problem(key, "should be a list", "Name each view, as in [crop, strong]."))
            return [Setting(Augmentation).read(key, item) for item in node.value]
        if key == "evaluate.metrics" and isinstance(node.value, str):
            return [node.value]
        if key in ("vary", "tuned") and not isinstance(node.value, list | dict):
            return [] if node.value is None else [node.value]
        if isinstance(node.value, str):
            word = plain_name(_OTHER_SPELLINGS.get(node.value.lower(), node.value))
            spelt = {plain_name(choice): choice for choice in _choices(self.annotation)}
            if word == "none" and _admits(self.annotation, type(None)) and word not in spelt:
                return None
            return spelt.get(word, node.value)
        return node.plain()

    def _fix(self, key: str, value: Any) -> str:
        if isinstance(value, list) and not _admits(self.annotation, list):
            return f"To try several values, make it an axis: grid: {{{key}: [...]}}."
        if choices := _choices(self.annotation):
            return suggest(str(value), choices)
        if isinstance(value, str) and re.fullmatch(r"-?\d+,\d+", value):
            return "Write numbers with a decimal point and no thousands separator."
        return "" if self.default is REQUIRED else f"Its default is {_shown(self.default)}."


@cache
def common_settings(section: str) -> dict[str, Setting]:
    schema = SECTIONS[section]
    return {field.name: Setting(field.type, field.default) for field in fields(schema)} if schema else {}


def resolve_path(key: str, text: str, node: Node) -> Path:
    """Expand `~` and `${VAR}`, and start a relative path at the folder of the file that holds it."""

    def variable(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise InputError(node.problem(key, f"the variable {match[1]} is not set", "Export it."))
        return os.environ[match[1]]

    expanded = re.sub(r"\$\{(\w+)\}", variable, text)
    if "\0" in expanded:
        raise InputError(node.problem(key, "is not a path"))
    # Unlike Path.expanduser, this leaves an unknown ~name alone.
    return (node.folder / os.path.expanduser(expanded)).resolve()  # noqa: PTH111


def _finished(key: str, value: Any, node: Node) -> Any:
    if key == "backbone.weights" and value.lower() in NAMED_WEIGHTS:
        return value.lower()
    if key in ("dataset.root", "backbone.weights") and value is not None:
        return str(resolve_path(key, value, node))
    if key == "train.view_bank" and value == 1:
        raise InputError(node.problem(key, "each step needs two different views", "Use 2 or more, or 0."))
    if key == "dataset.known_classes" and isinstance(value, list) and len(set(value)) < len(value):
        raise InputError(node.problem(key, "names a class twice"))
    return sorted(set(value)) if key == "vary" else value


def _shown(value: Any) -> str:
    text = "null" if value is None else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [choice for choice in get_args(annotation) if isinstance(choice, str)]
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _admits(annotation: Any, kind: type) -> bool:
    if annotation is Any or kind in (annotation, get_origin(annotation), type(annotation)):
        return True
    return any(_admits(part, kind) for part in get_args(annotation))
