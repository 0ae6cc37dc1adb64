"""Keeping a plug-in's source in the store, so that a worker that starts days later runs the same code."""

import importlib.util
import sys
import tokenize
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.errors import Origin
from harness.files import digest, replacing
from harness.recipe.plugin_files import own_sources
from harness.recipe.plugins import Plugin, read_plugin
from harness.recipe.source import Node


@dataclass(frozen=True)
class PluginCopy:
    """`files` lay under `root`, and lie under `folder`. There are none for an installed package."""

    kind: str
    name: str
    root: Path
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
        return cls(plugin.kind, plugin.name, root, folder, tuple(texts))

    def describe(self) -> dict[str, Any]:
        """For a run's record, which must outlive a move of the store."""
        files = [path.as_posix() for path in self.files]
        return {"kind": self.kind, "name": self.name, "root": str(self.root), "copy": self.folder.name, "files": files}

    @classmethod
    def described(cls, description: dict[str, Any], store: Path) -> "PluginCopy":
        kind, name, root, copy, files = (description[key] for key in ("kind", "name", "root", "copy", "files"))
        return cls(kind, name, Path(root), store / "plugins" / copy, tuple(map(Path, files)))

    def load(self) -> Plugin:
        return replace(read_plugin(self.kind, Node.of(self.locate(), Origin("worker"), self.folder)), name=self.name)

    def locate(self) -> str:
        """Its name for a recipe: where it was written while it is unchanged there, as it may read files beside it."""
        place, _, class_name = self.name.rpartition(":")
        unchanged = all(_text(self.root / path) == _text(self.folder / path) for path in self.files)
        root = self.root if unchanged else self.folder
        if place.endswith(".py"):
            place = str(root / Path(place).name)
        elif self.files and str(root) not in sys.path:
            sys.path.insert(0, str(root))
        return f"{place}:{class_name}"


def _sources(plugin: Plugin) -> tuple[Path, dict[Path, str]]:
    if plugin.module.endswith(".py"):
        path = Path(plugin.module)
        return path.parent, own_sources(path, path.parent)
    path = Path(getattr(sys.modules[plugin.module], "__file__", None) or "")
    if path.suffix != ".py" or plugin.module == "__main__":
        return path, {}
    root = path.parents[plugin.module.count(".") + (path.name == "__init__.py")]
    if root.name in ("site-packages", "dist-packages") or plugin.module.startswith("harness."):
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
