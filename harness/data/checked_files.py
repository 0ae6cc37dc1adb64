"""Decoding each image file once, and remembering what was found for later commands."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_info

from harness.data.decoding import Traits, traits_of_file, why_unreadable
from harness.data.levels import Span
from harness.errors import InputError, Problem
from harness.utils import progress
from harness.utils.files import cache_folder, read_json, write_json

_MAX_NAMED = 20
_MAX_NAMED_MISSING = 3


class Checked(NamedTuple):
    content: str
    traits: Traits


def memo_folder() -> Path:
    return cache_folder() / "checked"


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def check_files(
    paths: Sequence[str], stamp_of: Callable[[str], str], read: Callable[[str], bytes], memo_path: Path
) -> tuple[dict[str, Checked], dict[str, Exception]]:
    """Returns the readable files, and the others' errors. The memo is trusted while a file's stamp holds."""
    memo: dict[str, list[Any]] = {}
    with suppress(OSError, ValueError):
        memo = read_json(memo_path)
    before = dict(memo)

    def check(path: str) -> Checked | Exception:
        try:
            stamp, entry = stamp_of(path), memo.get(path, [])
            if len(entry) != 2 + len(Traits._fields) or entry[0] != stamp:
                content = read(path)
                memo[path] = [stamp, content_digest(content), *traits_of_file(content)]
            _, content_hash, look, contrast, span, *flags = memo[path]
            return Checked(content_hash, Traits(look, contrast, span and Span(*span), *flags))
        except Exception as error:  # Pillow's decoders raise many kinds
            error.__context__ = None  # neither this nor the traceback may keep the file's pixels alive
            return error.with_traceback(None)

    checked, failed = {}, {}
    with ThreadPoolExecutor(_threads()) as pool, progress.task("Checking images", len(paths)) as advance:
        for path, outcome in zip(paths, pool.map(check, paths), strict=True):
            if isinstance(outcome, Checked):
                checked[path] = outcome
            else:
                failed[path] = outcome
            advance(1)
    if memo != before:
        with suppress(OSError):
            write_json(memo_path, memo)
    return checked, failed


def refusal(root: Path, failed: dict[str, Exception]) -> InputError:
    """Many missing files have one cause, and so get one sentence."""
    missing = [path for path, error in failed.items() if isinstance(error, FileNotFoundError)]
    problems = []
    if len(missing) > _MAX_NAMED_MISSING:
        message = f"{len(missing):,} images are missing, such as {root / missing[0]}"
        problems.append(Problem(message, "Was the copying or unpacking cut short?"))
        failed = {path: error for path, error in failed.items() if not isinstance(error, FileNotFoundError)}
    named = [Problem(f"cannot read the image {root / path}: {why_unreadable(error)}") for path, error in failed.items()]
    if named:
        rest = len(named) - _MAX_NAMED
        last = Problem(f"and {rest} more" if rest > 0 else "nothing was done", "Repair or remove those files.")
        problems += [*named[:_MAX_NAMED], last]
    return InputError(*problems)


def _threads() -> int | None:
    """`--threads` has set the limit of the numerical libraries, and the check keeps to it too."""
    return min((library["num_threads"] for library in threadpool_info()), default=os.cpu_count())
