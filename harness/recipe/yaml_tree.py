"""YAML 1.2 as a tree that remembers where each value was written."""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, nodes
from ruamel.yaml.error import YAMLError

from harness.errors import InputError, Origin, Problem
from harness.utils.text import decode

MAX_BYTES = 1_000_000
COMMAND_LINE = Origin("command line")
_TAG = "tag:yaml.org,2002:"


@dataclass(frozen=True)
class Node:
    """A scalar, a list of nodes or a dict of nodes. `text` is a scalar as typed; `folder` anchors paths."""

    value: Any
    origin: Origin
    folder: Path
    text: str = ""

    @classmethod
    def of(cls, value: Any, origin: Origin, folder: Path) -> "Node":
        """The tree for a value that was given in Python."""
        if isinstance(value, dict):
            return cls({str(key): cls.of(item, origin, folder) for key, item in value.items()}, origin, folder)
        if isinstance(value, list | tuple | range):
            return cls([cls.of(item, origin, folder) for item in value], origin, folder)
        return cls(str(value) if isinstance(value, Path) else value, origin, folder, str(value))

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def as_text(self) -> Any:
        """The value where text is expected: a class called 007 is not the number 7."""
        return self.plain() if self.value is None or isinstance(self.value, dict | list) else self.text

    def problem(self, key: str, message: str, fix: str = "") -> Problem:
        return Problem(message, fix, key, self.origin)


def read_file(path: Path, problems: list[Problem]) -> Node:
    """Parse a file. Repeated keys are added to `problems`; anything worse is raised."""
    origin = Origin(str(path))
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(Problem(f"cannot be read ({error.strerror})", origin=origin)) from None
    if len(content) > MAX_BYTES:
        raise InputError(Problem("is over 1 MB, which is too large for a recipe", origin=origin))
    return parse(decode(content, path), origin, path.absolute().parent, problems)


def parse(text: str, origin: Origin, folder: Path, problems: list[Problem]) -> Node:
    # Text pasted from a web page has no-break spaces where YAML needs plain ones, and the parser refuses a last tab.
    text = re.sub(r"[ \t]+(?![^\r\n])", "", text.replace("\u00a0", " "))
    builder = _TreeBuilder(origin, folder, problems)
    try:
        with warnings.catch_warnings(action="ignore"):
            documents = [builder.build(root) for root in YAML(typ="safe", pure=True).compose_all(text)]
    except YAMLError as error:
        raise InputError(_syntax_problem(error, text, origin)) from None
    except RecursionError:
        raise InputError(Problem("nests too deeply, or has an alias to itself", origin=origin)) from None
    written = [document for document in documents if document.value is not None]
    if len(written) > 1:
        raise InputError(written[1].problem("", "a second YAML document starts here", "Remove the '---'."))
    return written[0] if written else Node(None, origin, folder)


def _at(origin: Origin, line_index: int) -> Origin:
    return origin if origin == COMMAND_LINE else Origin(origin.source, line_index + 1)


def _syntax_problem(error: YAMLError, text: str, origin: Origin) -> Problem:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return Problem("is not a YAML text file", origin=origin)
    line = re.split(r"\r\n?|\n", text)[mark.line]
    cause = getattr(error, "problem", "")
    fix = "Check the indentation, brackets and quotes here and on the line before."
    if "\t" in line:
        fix = "Use spaces: YAML does not allow a tab here."
    elif "${" in line:
        fix = "Inside {...} or [...], put quotes around a value that holds ${VAR}."
    elif "\\" in line and '"' in line:
        fix = "Put a path with backslashes in single quotes."
    return Problem(f"not valid YAML: {cause}", fix, origin=_at(origin, mark.line))


class _TreeBuilder:
    """Counts what it builds, so that aliases cannot expand past the size limit."""

    def __init__(self, origin: Origin, folder: Path, problems: list[Problem]) -> None:
        self.origin, self.folder, self.problems = origin, folder, problems
        self.size = 0
        self.built: dict[int, tuple[Node, int]] = {}
        self.scalars = YAML(typ="safe", pure=True).constructor

    def build(self, node: nodes.Node) -> Node:
        if id(node) in self.built:
            tree, size = self.built[id(node)]
            self._grow(size)
            return tree
        before = self.size
        origin = _at(self.origin, node.start_mark.line)
        if isinstance(node, nodes.MappingNode):
            tree = Node(self._mapping(node), origin, self.folder)
        elif isinstance(node, nodes.SequenceNode):
            tree = Node([self.build(item) for item in node.value], origin, self.folder)
        else:
            self._grow(len(node.value))
            tree = Node(self._scalar(node, origin), origin, self.folder, node.value)
        self._grow(1)
        if node.anchor:
            self.built[id(node)] = tree, self.size - before
        return tree

    def _grow(self, size: int) -> None:
        self.size += size
        if self.size > MAX_BYTES:
            raise InputError(Problem("its aliases expand to over 1 MB", origin=self.origin))

    def _scalar(self, node: nodes.Node, origin: Origin) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if kind in ("str", "timestamp", "value", "merge"):
            return node.value
        if kind not in ("null", "bool", "int", "float"):
            raise InputError(Problem(f"the tag {node.tag} is not supported", "Remove it.", origin=origin))
        try:
            return self.scalars.construct_object(node)
        except (ValueError, KeyError, IndexError):
            return node.value

    def _mapping(self, node: nodes.MappingNode) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key_node, value_node in node.value:
            key, item = self.build(key_node), self.build(value_node)
            if isinstance(key.value, dict | list):
                self.problems.append(key.problem("", "a key must be a plain word"))
            elif str(key_node.tag) == _TAG + "merge":
                for parent in item.value if isinstance(item.value, list) else [item]:
                    if isinstance(parent.value, dict):
                        merged = parent.value | merged
                    else:
                        self.problems.append(key.problem("<<", "only mappings can be merged"))
            elif key.text in own:
                first = own[key.text].origin
                self.problems.append(key.problem(key.text, f"repeated key (first at {first})", "Keep one."))
            else:
                own[key.text] = replace(item, origin=key.origin)
        return merged | own
