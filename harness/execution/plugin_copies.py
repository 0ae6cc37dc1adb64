"""Keeping a plug-in's source in the store, so that a worker that starts days later runs the same code."""

import importlib.util
import sys
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.errors import Origin
from harness.files import digest, replacing
from harness.recipe.plugin_files import forget, import_root, is_installed, own_sources
from harness.recipe.plugins import Plugin, read_plugin
from harness.recipe.source import Node


@dataclass(frozen=True)
class PluginCopy:
    """`files` lay under `root`, and lie under `folder`. There are none for an installed package."""

    kind: str
    name: str
    code: str
    root: Path | None
    folder: Path
    files: tuple[Path, ...]

    @classmethod
    def make(cls, plugin: Plugin, store: Path) -> "PluginCopy":
        root, sources = _sources(plugin)
        texts = {path.relative_to(root): text for path, text in sources.items()}
        folder = store / "plugins" / digest({path.as_posix(): text for path, text in texts.items()})[:16]
        for path, text in texts.items():
            if not (folder / path).exists():
                with replacing(folder / path) as partial:
                    partial.write_bytes(_encoded(text))
        return cls(plugin.kind, plugin.name, plugin.code, root, folder, tuple(texts))

    def describe(self) -> dict[str, Any]:
        """For a run's record, which must outlive a move of the store."""
        files, root = [path.as_posix() for path in self.files], self.root and str(self.root)
        about = {"kind": self.kind, "name": self.name, "code": self.code}
        return about | {"root": root, "copy": self.folder.name, "files": files}

    @classmethod
    def described(cls, about: dict[str, Any], store: Path) -> "PluginCopy":
        root, folder = about["root"] and Path(about["root"]), store / "plugins" / about["copy"]
        return cls(about["kind"], about["name"], about["code"], root, folder, tuple(map(Path, about["files"])))

    def load(self) -> Plugin:
        """For a worker, which has no other use for the plug-in's package."""
        root = self._root
        if self._is_package and str(root) not in sys.path:
            sys.path.insert(0, str(root))
        return replace(read_plugin(self.kind, Node.of(self._name_at(root), Origin("worker"), root)), name=self.name)

    @contextmanager
    def lent(self) -> Iterator[str]:
        """A name that means this code for now. Afterwards the user's own package is what Python imports again."""
        root = self._root
        if not self._is_package or (root == self.root and str(root) in sys.path):
            yield self._name_at(root)
            return
        module = self.name.rpartition(":")[0]
        theirs = forget(module)
        sys.path.insert(0, str(root))
        try:
            yield self.name
        finally:
            sys.path.remove(str(root))
            forget(module)
            sys.modules.update(theirs)

    @property
    def _is_package(self) -> bool:
        return bool(self.files) and not self.name.rpartition(":")[0].endswith(".py")

    @property
    def _root(self) -> Path:
        """Where it was written while it is unchanged there, since it may read files that lie beside it."""
        if self.root and all(_text(self.root / path) == _text(self.folder / path) for path in self.files):
            return self.root
        return self.folder

    def _name_at(self, root: Path) -> str:
        place, _, class_name = self.name.rpartition(":")
        return f"{root / Path(place).name}:{class_name}" if place.endswith(".py") else self.name


def _sources(plugin: Plugin) -> tuple[Path, dict[Path, str]]:
    if plugin.module.endswith(".py"):
        path = Path(plugin.module)
        return path.parent, own_sources(path, path.parent)
    path = Path(getattr(sys.modules[plugin.module], "__file__", None) or "")
    if path.suffix != ".py" or plugin.module == "__main__":
        return path, {}
    root = import_root(path, plugin.module)
    if is_installed(root) or plugin.module.startswith("harness."):
        return root, {}
    entries = [path, *(root / folder / "__init__.py" for folder in path.relative_to(root).parents[:-1])]
    return root, {file: text for entry in entries for file, text in own_sources(entry, root).items()}


def _text(path: Path) -> str | None:
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None


def _encoded(text: str) -> bytes:
    """In the encoding that its first lines may name."""
    lines = iter(text.encode().splitlines(keepends=True))
    return text.encode(tokenize.detect_encoding(lambda: next(lines, b""))[0])
