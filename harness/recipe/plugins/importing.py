"""Importing a plug-in as it is now, past every import cache, so that the code that runs matches its key."""

import importlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

from harness.recipe.plugins.opened_files import content_of, files_opened_by, watch
from harness.recipe.plugins.sources import Source, import_root, is_library, read_source, sources_of
from harness.utils.files import digest

# Every file that an earlier plug-in brought along. Another plug-in may have its own of the same name.
_brought_along: set[Path] = set()
_text_at_import: WeakKeyDictionary[ModuleType, str] = WeakKeyDictionary()
_sources_at_import: WeakKeyDictionary[ModuleType, dict[Path, Source]] = WeakKeyDictionary()


def import_file(path: Path) -> ModuleType:
    name = f"bia_plugin_{digest(str(path))[:16]}"
    if name in sys.modules and not _has_changed(sys.modules[name]):
        return sys.modules[name]
    _forget_files([*_brought_along, *(file for file in files_opened_by(name) if file.suffix == ".py")])
    if _are_edited(sources := sources_of(path, path.parent)):
        _forget_files(sources)
    watch(name, afresh=True)
    module = sys.modules[name] = ModuleType(name)
    module.__file__, folder, before = str(path), str(path.parent), {*sys.modules}
    sys.path.insert(0, folder)
    try:
        with _without_bytecode():
            exec(compile(read_source(path), path, "exec"), vars(module))
        _note(module)
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        files = {*_files_of(module)} - {path}
        _brought_along.update(file for file in files if file.is_relative_to(folder))
        _brought_along.update(file for other, file in _imported(files).items() if other not in before)
        sys.path.remove(folder)
        if folder not in sys.path:  # for imports inside its functions
            sys.path.append(folder)
    return module


def import_package(name: str) -> ModuleType:
    module, is_fixed = sys.modules.get(name), name.partition(".")[0] in ("__main__", "harness")
    if module and not is_fixed and _has_changed(module):
        _forget_files(_files_of(module))
        forget(name)
    watch(name, afresh=not is_fixed and name.partition(".")[0] not in sys.modules)
    with _without_bytecode():
        module = importlib.import_module(name)
    _note(module)
    return module


def forget(name: str) -> dict[str, ModuleType]:
    """Take a module's whole package out of Python's imports, and return what was there."""
    package = name.partition(".")[0]
    taken = {other: sys.modules.pop(other) for other in [*sys.modules] if other.partition(".")[0] == package}
    importlib.invalidate_caches()
    return taken


def module_sources(module: ModuleType) -> dict[Path, Source]:
    """Its file and the user's own that it imports. There are none for a notebook."""
    path = Path(getattr(module, "__file__", None) or "")
    if path.suffix != ".py" or module.__name__.partition(".")[0] == "harness":
        return {}
    return sources_of(path, import_root(path, module.__name__))


@contextmanager
def _without_bytecode() -> Iterator[None]:
    """Cached bytecode misses an edit within the same second."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before


def _note(module: ModuleType) -> None:
    sources = _sources_at_import[module] = module_sources(module)
    for name, file in _imported(sources).items():
        _text_at_import[sys.modules[name]] = sources[file].text


def _files_of(module: ModuleType) -> list[Path]:
    return [*(_sources_at_import.get(module) or ()), *files_opened_by(module.__name__)]


def _has_changed(module: ModuleType) -> bool:
    if any(content not in (None, content_of(path)) for path, content in files_opened_by(module.__name__).items()):
        return True
    if module not in _sources_at_import:  # the user imported it
        _sources_at_import[module] = module_sources(module)
        return _are_edited(_sources_at_import[module])
    return _sources_at_import[module] != module_sources(module)


def _are_edited(sources: dict[Path, Source]) -> bool:
    """One that the user imported counts as edited if its file is newer than this process."""
    import psutil

    return any(
        _text_at_import[module] != sources[file].text
        if (module := sys.modules[name]) in _text_at_import
        else not is_library(file) and file.stat().st_mtime > psutil.Process().create_time()
        for name, file in _imported(sources).items()
    )


def _forget_files(files: Iterable[Path]) -> None:
    """A package's other modules go with it, or Python would not put them in the new one."""
    names = [*_imported(files)]
    beginnings = tuple(f"{name}." for name in names)
    for other in [other for other in sys.modules if f"{other}.".startswith(beginnings)]:
        del sys.modules[other]
    for name in names:
        parent, _, child = name.rpartition(".")
        if parent in sys.modules:  # or `from parent import child` would find the old one
            vars(sys.modules[parent]).pop(child, None)
    importlib.invalidate_caches()


def _imported(files: Iterable[Path]) -> dict[str, Path]:
    """The modules that Python has imported from any of these files, by name."""
    wanted, found = {*files}, {}
    endings = tuple(file.parent.name + os.sep + file.name if file.stem == "__init__" else file.name for file in wanted)
    for name, module in [*sys.modules.items()]:
        written = vars(module).get("__file__") if isinstance(module, ModuleType) and name != "__main__" else None
        if isinstance(written, str) and written.endswith(endings):
            for file in wanted & {Path(written), Path(written).resolve()}:
                found[name] = file
    return found
