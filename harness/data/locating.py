"""Finding a data set's files at its root, or one folder level down or up."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from harness.data.listing import subfolders
from harness.errors import InputError, Problem

Test = Callable[[Path], object]
_ARCHIVES = (".tar", ".tgz", ".tar.gz", ".zip")


def find(root: Path, places: Iterable[str], accept: Test = Path.exists) -> Path | None:
    """The first of the relative `places` that passes `accept`: under `root`, its subfolders or its parent."""
    places = list(places)
    below = subfolders(root) if root.is_dir() else []
    for bases in ([root], below, [root.parent]):
        for place in places:
            found = {(base / place).resolve(): base / place for base in bases if _passes(accept, base / place)}
            if len(found) > 1:
                message = f"{root} holds several copies: {' and '.join(map(str, found.values()))}"
                raise InputError(Problem(message, "Name the folder of the one that you mean.", "dataset.root"))
            if found:
                return next(iter(found.values()))
    return None


def not_found(root: Path, wanted: str) -> InputError:
    if not root.exists():
        return InputError(Problem(f"{root} does not exist, and its parent has no {wanted}", key="dataset.root"))
    archives = [path.name for path in (root, *root.glob("*")) if path.name.endswith(_ARCHIVES)]
    fix = f"Is it still packed in {' or '.join(sorted(archives))}? Unpack it." if archives else ""
    return InputError(Problem(f"found no {wanted} in {root}, or one folder level up or down", fix, "dataset.root"))


def require(root: Path, places: Iterable[str], wanted: str, accept: Test = Path.exists) -> Path:
    if found := find(root, places, accept):
        return found
    raise not_found(root, wanted)


def holds(pattern: str, depth: int = 1) -> Test:
    """A test for a folder with an entry whose whole name fits `pattern`, at most `depth` levels down."""

    def test(folder: Path, depth: int = depth) -> bool:
        with os.scandir(folder) as found:
            return any(
                re.fullmatch(pattern, entry.name) or (depth > 1 and entry.is_dir() and test(Path(entry), depth - 1))
                for entry in found
            )

    return test


def _passes(accept: Test, path: Path) -> bool:
    try:
        return bool(accept(path))
    except OSError:  # not there, not a folder, or somebody else's
        return False
