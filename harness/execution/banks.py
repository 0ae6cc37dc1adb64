"""Refusing, before any training, view banks for which there is no room."""

from collections import defaultdict

from harness.caches.budget import obstacle
from harness.errors import InputError, Problem
from harness.execution.resources import Resources
from harness.planning.cohorts import trunk_key
from harness.recipe import Run
from harness.utils.text import size


def check_banks(runs: list[Run], resources: Resources, were_granted: bool = False) -> None:
    """A view bank is part of a run's identity, so one that cannot be kept is refused, not done without."""
    distinct = {
        (trunk_key(run), run.banked_views, run.bank_seed, run.train.flip, run.augmentations): run for run in runs
    }
    missing: dict[tuple[str, int], set[str]] = defaultdict(set)
    for bank in filter(None, (resources.feed(run).bank for run in distinct.values() if run.banked_views)):
        for cache in bank.caches:
            missing[cache.name, cache.row_bytes].update(cache.missing(bank.tags))
    needed = sum(row_bytes * len(tags) for (_, row_bytes), tags in missing.items())
    if cause := obstacle(needed, were_granted):
        fix = "Bank fewer views or 0, run `bia clean`, raise BIA_CACHE_GB, or point BIA_CACHE at a larger disk."
        raise InputError(Problem(f"the bank needs {size(needed)}, but {cause}", fix, "train.view_bank"))
