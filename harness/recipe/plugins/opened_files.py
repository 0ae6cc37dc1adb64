"""Watching which files a plug-in reads: its tables and settings, and modules whose names it works out as it runs."""

import importlib.util
import os
import sys
from collections import defaultdict
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

from harness.recipe.plugins.sources import is_library, read_source, syntax_digest
from harness.utils.files import file_digest

# Tracebacks and torch's compiler read files for their own ends, and a data set's images have their own fingerprint.
_READ_FOR_OTHERS = ("linecache", "torch._", "harness.data")
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/")
# By the name of a top-level module: the digest of each file as it was last read, or None for one that it writes.
_opened: dict[str, dict[Path, str | None]] = defaultdict(dict)


def watch(module: str, afresh: bool = False) -> None:
    _listen()
    files = _opened[module.partition(".")[0]]
    if afresh:
        files.clear()


def files_opened_by(module: str) -> dict[Path, str | None]:
    return dict(_opened.get(module.partition(".")[0], {}))


def content_of(path: Path) -> str | None:
    """A digest of the file as it is now, or None if it is not there."""
    with suppress(OSError, ValueError):
        if path.is_file():
            facts = path.stat()
            return _digest(path, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    return None


@lru_cache(maxsize=4096)
def _digest(path: Path, *stamps: int) -> str:
    with suppress(SyntaxError, ValueError):
        if path.suffix == ".py":
            return syntax_digest(read_source(path))
    return file_digest(path)


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or not (module := _opener(sys._getframe().f_back)):
        return
    name = os.fsdecode(arguments[0])
    with suppress(ValueError):
        name = importlib.util.source_from_cache(name) if name.endswith(".pyc") else name
    path, files = Path(name).absolute(), _opened[module]
    if str(path).startswith(_OF_THE_SYSTEM) or is_library(path := path.resolve()):
        return
    if arguments[2] & (os.O_WRONLY | os.O_RDWR):
        files[path] = None
    elif files.get(path, "") is not None and (content := content_of(path)):
        files[path] = content


def _opener(frame: FrameType | None) -> str | None:
    """The watched module that the harness has called, if the file is being opened for it."""
    found = None
    while frame:
        name = str(frame.f_globals.get("__name__"))
        top = name.partition(".")[0]
        if name.startswith(_READ_FOR_OTHERS):
            return None
        if top == "harness":
            return found
        if top in _opened:
            found = top
        elif frame.f_code.co_name == "<module>" and is_library(Path(frame.f_code.co_filename)):
            return None  # a library's own settings, as it is imported
        frame = frame.f_back
    return None
