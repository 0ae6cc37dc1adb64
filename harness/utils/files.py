"""Hashing, and writing files so that a crash never leaves half of one."""

import glob
import hashlib
import itertools
import json
import os
import platform
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from platformdirs import user_cache_path

DEFAULT_STORE = Path("runs")


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    chosen = os.environ.get("BIA_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("bia-harness")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once it is whole and on disk.

    Its name gives the writer's machine and process, so that the next writer there can tell what a killed one left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{path.name}.{digest(platform.node())[:6]}-"
    for earlier in path.parent.glob(f"{glob.escape(prefix)}*.partial"):
        with suppress(OSError, ValueError):
            if _has_ended(int(earlier.name.removeprefix(prefix).partition("-")[0])):
                earlier.unlink()
    partial = path.with_name(f"{prefix}{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def move_aside(path: Path) -> Path:
    """Rename a file of the user's that is in the way, and return its new path."""
    names = (path.with_stem(f"{path.stem}-kept-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def remove_partials(folder: Path, name: str) -> None:
    """Remove what killed writers on any machine left of the file `name`. The caller must hold the writers' lock."""
    for partial in folder.glob(f"{name}.*.partial"):
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=1), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
