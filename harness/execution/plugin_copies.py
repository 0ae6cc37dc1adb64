"""Keeping a plug-in's source in the store, so that a worker that starts days later runs the same code."""

import sys
import tokenize
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.errors import Origin
from harness.recipe.plugins.importing import forget
from harness.recipe.plugins.plugin import Plugin, read_plugin
from harness.recipe.plugins.sources import Source, import_root, is_installed, read_source, sources_of, syntax_digest
from harness.recipe.yaml_tree import Node
from harness.utils.files import digest, replacing


@dataclass(frozen=True)
class PluginCopy:
    """`files` lie under `folder`, and lay under `root` or else `elsewhere`. There are none for an installed package."""

    kind: str
    name: str
    code: str
    root: Path | None
    folder: Path
    files: tuple[Path, ...]
    elsewhere: dict[str, str] | None = None

    @classmethod
    def make(cls, plugin: Plugin, store: Path) -> "PluginCopy":
        root, sources = _sources(plugin)
        texts = {Path(source.name): source.text for source in sources.values()}
        folder = store / "plugins" / _digest(texts)[:20]
        for path, text in texts.items():
            if _text(folder / path) != text:
                with replacing(folder / path) as partial:
                    partial.write_bytes(_encoded(text))
        elsewhere = {one.name.as_posix(): str(path) for path, one in sources.items() if path != root / one.name}
        return cls(plugin.kind, plugin.name, plugin.code, root, folder, tuple(texts), elsewhere)

    def describe(self) -> dict[str, Any]:
        """For a run's record, which must outlive a move of the store."""
        files, root = [path.as_posix() for path in self.files], self.root and str(self.root)
        about = {"kind": self.kind, "name": self.name, "code": self.code}
        return about | {"root": root, "copy": self.folder.name, "files": files, "elsewhere": self.elsewhere}

    @classmethod
    def described(cls, about: dict[str, Any], store: Path) -> "PluginCopy":
        root, folder = about["root"] and Path(about["root"]), store / "plugins" / about["copy"]
        files = tuple(map(Path, about["files"]))
        return cls(about["kind"], about["name"], about["code"], root, folder, files, about.get("elsewhere"))

    def holds(self, plugin: Plugin) -> bool:
        """Whether this is the code that was copied. An older copy, without `elsewhere`, has a digest of its text."""
        is_older_copy = self.elsewhere is None and bool(self.files) and self._is_whole
        return is_older_copy or self.code in (plugin.code, plugin.verbatim.digest)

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
        if self.root and (not self._is_whole or all(self._is_unchanged(self.root, path) for path in self.files)):
            return self.root
        return self.folder

    @property
    def _is_whole(self) -> bool:
        return _digest({path: _text(self.folder / path) for path in self.files}).startswith(self.folder.name)

    def _is_unchanged(self, root: Path, path: Path) -> bool:
        original = Path((self.elsewhere or {}).get(path.as_posix(), root / path))
        try:
            return syntax_digest(read_source(original)) == syntax_digest(read_source(self.folder / path))
        except (OSError, SyntaxError, ValueError):
            return False

    def _name_at(self, root: Path) -> str:
        place, _, class_name = self.name.rpartition(":")
        return f"{root / Path(place).name}:{class_name}" if place.endswith(".py") else self.name


def _sources(plugin: Plugin) -> tuple[Path, dict[Path, Source]]:
    if plugin.module.endswith(".py"):
        return Path(plugin.module).parent, plugin.sources
    path = plugin.file
    if not path or plugin.module == "__main__" or plugin.module.startswith("harness."):
        return Path(), {}
    root = import_root(path, plugin.module)
    if is_installed(root):
        return root, {}
    packages = (root / folder / "__init__.py" for folder in path.relative_to(root).parents[:-1])
    return root, {file: source for one in packages for file, source in sources_of(one, root).items()} | plugin.sources


def _digest(texts: Mapping[Path, str | None]) -> str:
    return digest({path.as_posix(): text for path, text in texts.items()})


def _text(path: Path) -> str | None:
    try:
        return read_source(path)
    except (OSError, SyntaxError, ValueError):
        return None


def _encoded(text: str) -> bytes:
    """In the encoding that its first lines may name."""
    lines = iter(text.encode().splitlines(keepends=True))
    return text.encode(tokenize.detect_encoding(lambda: next(lines, b""))[0])
