"""Running a plug-in's file, and finding the source that goes into its runs' keys."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from harness.files import digest

# Every file that an earlier plug-in brought along. Another plug-in may have its own of the same name.
_brought_along: set[str] = set()
_source_at_import: WeakKeyDictionary[ModuleType, list[str]] = WeakKeyDictionary()


def import_file(path: Path) -> ModuleType:
    """Run the file as it is now, past every import cache, so that the code always matches its key."""
    sources = own_sources(path, path.parent)
    name = f"bia_plugin_{digest([str(path), *sources.values()])[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    _brought_along.update(str(file) for file in sources if file != path)
    for other, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and vars(module).get("__file__") in _brought_along:
            del sys.modules[other]
    importlib.invalidate_caches()
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    folder, wrote_bytecode = str(path.parent), sys.dont_write_bytecode
    sys.path.insert(0, folder)
    sys.dont_write_bytecode = True  # cached bytecode misses an edit within the same second
    try:
        exec(compile(sources[path], path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        sys.path.remove(folder)
        if folder not in sys.path:  # for imports inside its functions
            sys.path.append(folder)
    return module


def import_package(name: str) -> ModuleType:
    """Import a module, and import it again if its source has changed since, so that the code matches its key."""
    module = sys.modules.get(name)
    if module and name.partition(".")[0] not in ("__main__", "harness") and _has_changed(module):
        forget(name)
    return _noted(importlib.import_module(name))


def forget(name: str) -> dict[str, ModuleType]:
    """Take a module's whole package out of Python's imports, and return what was there."""
    package = name.partition(".")[0]
    taken = {other: sys.modules.pop(other) for other in [*sys.modules] if other.partition(".")[0] == package}
    importlib.invalidate_caches()
    return taken


def _has_changed(module: ModuleType) -> bool:
    """One that the user imported has changed if a file of their own is newer than this process."""
    if module in _source_at_import:
        return _source_at_import[module] != module_sources(module)
    import psutil

    files = [path for path in _files_of(module) if not any(map(is_installed, path.parents))]
    return any(path.stat().st_mtime > psutil.Process().create_time() for path in files)


def _noted(module: ModuleType) -> ModuleType:
    _source_at_import[module] = module_sources(module)
    return module


def module_sources(module: ModuleType) -> list[str]:
    return list(_files_of(module).values())


def _files_of(module: ModuleType) -> dict[Path, str]:
    path = Path(getattr(module, "__file__", None) or "")
    return own_sources(path, import_root(path, module.__name__)) if path.suffix == ".py" else {}


def import_root(path: Path, module: str) -> Path:
    """The folder from which this file is imported under that name."""
    return path.parents[module.count(".") + (path.name == "__init__.py")]


def is_installed(root: Path) -> bool:
    return root.name in ("site-packages", "dist-packages")


def own_sources(path: Path, root: Path) -> dict[Path, str]:
    """The text of a file, and of whatever it imports from under `root`. Other libraries are left out."""
    package = path.relative_to(root).parts[0].removesuffix(".py")
    sources: dict[Path, str] = {}
    waiting = [path]
    while waiting:
        file = waiting.pop()
        if file in sources or not file.is_file() or not file.is_relative_to(root):
            continue
        top = file.relative_to(root).parts[0].removesuffix(".py")
        if top == package or not (is_installed(root) or top == "harness"):
            sources[file] = importlib.util.decode_source(file.read_bytes())
            waiting += _imported_files(ast.parse(sources[file], file), file, root)
    return sources


def _imported_files(tree: ast.AST, file: Path, root: Path) -> Iterator[Path]:
    """Every file that an import statement could mean."""
    for statement in ast.walk(tree):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            level, module = getattr(statement, "level", 0), getattr(statement, "module", None) or ""
            for alias in statement.names:
                place = file.parents[level - 1] if level else root
                for part in filter(None, f"{module}.{alias.name}".split(".")):
                    place /= part
                    yield from (place.with_name(f"{part}.py"), place / "__init__.py")
