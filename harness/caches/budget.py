"""Whether there is room for more rows in the caches."""

import os
import shutil

from harness.caches.token_cache import tokens_folder
from harness.errors import InputError, Problem
from harness.utils.files import cache_folder
from harness.utils.text import size

DEFAULT_BUDGET_GB = 50.0
_DISK_RESERVE = 1e9


def budget_bytes() -> float:
    text = os.environ.get("BIA_CACHE_GB") or str(DEFAULT_BUDGET_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(Problem(f"BIA_CACHE_GB is '{text}'", "Set it to a number of gigabytes.")) from None


def obstacle(byte_count: int, was_granted: bool = False) -> str | None:
    """Say why this many more bytes cannot be kept, if they cannot.

    What `was_granted` room by a launcher keeps it, whatever other caches have been made since.
    """
    budget, folder = budget_bytes(), tokens_folder()
    if not byte_count:
        return None
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        return f"{cache_folder()} cannot be written ({error.strerror})"
    used = sum(path.stat().st_size for path in folder.glob("*.float??"))
    if used + byte_count > budget and not was_granted:
        return f"the budget of {cache_folder()} is {size(budget)}, of which {size(used)} is taken"
    if byte_count + _DISK_RESERVE > (free := shutil.disk_usage(folder).free):
        return f"the disk of {cache_folder()} has {size(free)} free, and {size(_DISK_RESERVE)} must stay free"
    return None
