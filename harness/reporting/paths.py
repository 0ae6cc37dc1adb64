"""Keeping the machine's folders out of a page that will be shared."""

import re
from collections.abc import Iterable
from pathlib import PurePath

# A folder's name may hold spaces, but not at its ends: that keeps two paths in one sentence apart.
_FOLDERS = re.compile(r"""(?<![\w/.:~…})<])(?:/|[A-Za-z]:\\)(?:[^\s/\\'":,]+(?: [^\s/\\'":,]+){0,3}[/\\])+""")


def short_paths(paths: Iterable[str]) -> dict[str, str]:
    """For each path, its shortest ending that no other of them has."""
    parts = {path: PurePath(path).parts for path in paths}
    short = {}
    for path, own in parts.items():
        others = [other for other in parts.values() if other != own]
        length = next((n for n in range(1, len(own)) if all(other[-n:] != own[-n:] for other in others)), len(own))
        short[path] = PurePath(*own[-length:]).as_posix()
    return short


def without_folders(text: str) -> str:
    """The text with each absolute path cut down to its last name."""
    return _FOLDERS.sub("…/", text)
