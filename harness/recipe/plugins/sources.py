"""Finding the user's own Python files that a plug-in imports, and telling code from comments and layout."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path, PurePath
from typing import Any

from harness.utils.files import digest

_LIBRARY_FOLDERS = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2])
_NEVER_HELPERS = ("__main__", "harness", "torch")
_IMPORTERS = ("import_module", "__import__")


@dataclass(frozen=True)
class Source:
    """`name` is the file's path from the folder that Python imports it from."""

    name: PurePath
    text: str


def read_source(path: Path) -> str:
    return importlib.util.decode_source(path.read_bytes())


@lru_cache(maxsize=1024)
def syntax_digest(text: str) -> str:
    """It ignores comments, docstrings and layout. `ast.dump` would differ between versions of Python."""
    nodes: list[ast.AST] = [ast.parse(text)]
    described = []
    for node in nodes:  # the list grows as it is read
        for name, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, name, [one for one in value if not _is_docstring(one)])
        fields = ((name, value) for name, value in ast.iter_fields(node) if name != "kind")
        described.append({name: _shape(value) for name, value in fields if value is not None and value != []})
        nodes.extend(ast.iter_child_nodes(node))
    return digest(described)


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _shape(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_shape, value)]
    return type(value).__name__ if isinstance(value, ast.AST) else ascii(value)


def is_installed(root: Path) -> bool:
    return root.name in ("site-packages", "dist-packages")


def is_library(path: Path) -> bool:
    """Whether a file is Python's, ours or an installed package's."""
    return any(is_installed(folder) or folder in _LIBRARY_FOLDERS for folder in path.parents)


@cache
def _holds_packages(folder: Path) -> bool:
    """`pip install --target` fills a folder of any name."""
    return any(folder.glob("*.dist-info"))


def import_root(path: Path, module: str) -> Path:
    """The folder from which this file is imported under that name."""
    return path.parents[module.count(".") + (path.name == "__init__.py")]


def sources_of(path: Path, root: Path) -> dict[Path, Source]:
    """A file that is imported from `root`, and whatever it imports of the user's own, wherever that lies."""
    package = path.relative_to(root).parts[0].removesuffix(".py")
    found: dict[Path, Source] = {}
    waiting: list[tuple[Path, PurePath]] = [(path, path.relative_to(root))]
    while waiting:
        file, name = waiting.pop()
        if file in found or not file.is_file():
            continue
        found[file] = Source(name, read_source(file))
        for level, parts in _imports(ast.parse(found[file].text, file)):
            if 0 < level < len(name.parts):
                waiting += _files_along(file.parents[level - 1], name.parents[level - 1], parts)
            elif not level and parts:
                waiting += _files_in(_places_of(parts[0], root, is_own=parts[0] == package), parts)
    return found


def _imports(tree: ast.AST) -> Iterator[tuple[int, list[str]]]:
    """Each import's number of leading dots, and its dotted name. `import_module` counts where it is given a literal."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = "." * getattr(node, "level", 0) + (f"{module}." if (module := getattr(node, "module", "")) else "")
            names = [start + alias.name for alias in node.names]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _IMPORTERS:
            names = [one.value for one in node.args[:1] if isinstance(one, ast.Constant) and isinstance(one.value, str)]
        else:
            continue
        for name in names:
            yield len(name) - len(name.lstrip(".")), [part for part in name.split(".") if part.isidentifier()]


def _places_of(top: str, root: Path, is_own: bool) -> list[Path]:
    """Where a top-level package or module lies, less any ending: where it was imported from, or else would be."""
    if top in _NEVER_HELPERS:
        return []
    if top not in sys.modules and ((root / f"{top}.py").is_file() or (root / top / "__init__.py").is_file()):
        places = [root / top]
    else:
        try:
            spec = importlib.util.find_spec(top)
        except (ImportError, ValueError):  # a module that was made by hand has no spec
            spec = None
        folders = [*map(Path, spec.submodule_search_locations or ())] if spec else [root / top]
        places = folders or ([Path(spec.origin).with_suffix("")] if spec and spec.origin and spec.has_location else [])
        places = [root / top, *places] if spec and not spec.origin else places
    places = [place.resolve() for place in places]
    return [place for place in places if is_own or not (is_library(place) or _holds_packages(place.parent))]


def _files_in(places: list[Path], parts: list[str]) -> list[tuple[Path, PurePath]]:
    """A namespace package lies in several places. Of two files with one name, the imported one counts, or the first."""
    chosen: dict[PurePath, Path] = {}
    for file, name in (one for place in places for one in _files_along(place, PurePath(parts[0]), parts[1:])):
        module = sys.modules.get(".".join(name.with_suffix("").parts).removesuffix(".__init__"))
        if file.is_file() and (name not in chosen or Path(getattr(module, "__file__", None) or "").resolve() == file):
            chosen[name] = file
    return [(file, name) for name, file in chosen.items()]


def _files_along(place: Path, name: PurePath, parts: list[str]) -> Iterator[tuple[Path, PurePath]]:
    """Every file that these further parts of a dotted name could mean."""
    for part in ("", *parts):
        place, name = place / part, name / part
        yield place / "__init__.py", name / "__init__.py"
        yield place.with_name(f"{place.name}.py"), name.with_name(f"{name.name}.py")
