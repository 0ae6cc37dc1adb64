"""The digest of a plug-in's text, comments and all, by which older stores know its runs. It must never change."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.recipe.plugins.sources import import_root, is_installed, read_source, syntax_digest
from harness.utils.files import digest


@dataclass(frozen=True)
class VerbatimCode:
    """`of_bases` stands for the classes that have no source, and `texts` has the files that the digest covers."""

    of_bases: list[Any]
    texts: dict[Path, str]

    @classmethod
    def of(cls, of_bases: list[Any], modules: list[ModuleType]) -> "VerbatimCode":
        return cls(of_bases, {file: text for module in modules for file, text in _texts(module).items()})

    @property
    def digest(self) -> str:
        return digest([self.of_bases, sorted({*self.texts.values()})])

    def as_worded_in(self, copies: dict[Path, str]) -> "VerbatimCode | None":
        """With the comments and layout of a copy, if that has the same code in each file."""
        texts = {}
        for file, text in self.texts.items():
            same = [copy for copy in copies if syntax_digest(copies[copy]) == syntax_digest(text)]
            if not same:
                return None
            texts[file] = copies[max(same, key=lambda copy: (copy.name == file.name, file.match(copy.as_posix())))]
        return VerbatimCode(self.of_bases, texts)


def _texts(module: ModuleType) -> dict[Path, str]:
    """The text of its file, and of whatever that imports from under the same root."""
    path = Path(getattr(module, "__file__", None) or "")
    if path.suffix != ".py":
        return {}
    root = import_root(path, module.__name__)
    package = path.relative_to(root).parts[0].removesuffix(".py")
    texts: dict[Path, str] = {}
    waiting = [path]
    while waiting:
        file = waiting.pop()
        if file in texts or not file.is_file() or not file.is_relative_to(root):
            continue
        top = file.relative_to(root).parts[0].removesuffix(".py")
        if top == package or not (is_installed(root) or top == "harness"):
            texts[file] = read_source(file)
            waiting += _imported_files(ast.parse(texts[file], file), file, root)
    return texts


def _imported_files(tree: ast.AST, file: Path, root: Path) -> Iterator[Path]:
    for statement in ast.walk(tree):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            level, module = getattr(statement, "level", 0), getattr(statement, "module", None) or ""
            for alias in statement.names:
                place = file.parents[level - 1] if level else root
                for part in filter(None, f"{module}.{alias.name}".split(".")):
                    place /= part
                    yield from (place.with_name(f"{part}.py"), place / "__init__.py")
