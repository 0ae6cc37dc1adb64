"""Replacing an earlier report without touching anything else in its folder."""

import re
from pathlib import Path

from filelock import FileLock

from harness.errors import InputError, Problem
from harness.reporting.index import PAGE, is_index
from harness.utils.files import move_aside, read_json, remove_partials, replacing, write_json

_MANIFEST = ".report-files.json"
_LOCK = ".report.lock"
_OUR_NAMES = re.compile(r"((tables|figures)/)?\w[\w.-]*")


def write_files(out: Path, files: dict[str, bytes]) -> list[str]:
    """Returns a warning for each file that was in the way, and has been renamed."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / _LOCK):
            return _replace(out, files)
    except OSError as error:
        message = f"cannot write the report to {error.filename or out}: {error.strerror}"
        raise InputError(Problem(message, "Choose another folder with --out.")) from None


def _replace(out: Path, files: dict[str, bytes]) -> list[str]:
    earlier = _written_earlier(out) | ({PAGE} if is_index(out / PAGE) else set())
    for name in (*earlier, _MANIFEST):
        remove_partials(out, name)
    moved = [_move_aside(out / name) for name in files if name not in earlier and (out / name).exists()]
    # Claimed before they are written, so that an interrupted report is still known to be ours.
    write_json(out / _MANIFEST, sorted(earlier | files.keys()))
    for name, content in files.items():
        with replacing(out / name) as partial:
            partial.write_bytes(content)
    for name in earlier - files.keys():
        (out / name).unlink(missing_ok=True)
    write_json(out / _MANIFEST, sorted(files))
    return moved


def _written_earlier(out: Path) -> set[str]:
    try:
        return {name for name in read_json(out / _MANIFEST) if _OUR_NAMES.fullmatch(name)}
    except (FileNotFoundError, ValueError, TypeError):
        return set()


def _move_aside(path: Path) -> str:
    return f"{path.name} was not part of an earlier report, and has been kept as {move_aside(path).name}."
