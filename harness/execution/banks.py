"""Choosing the crops of view banks before any training, and refusing banks for which there is no room."""

from collections import defaultdict
from functools import cache

from harness.caches.budget import obstacle
from harness.errors import InputError, Problem
from harness.execution.resources import Resources
from harness.planning.cohorts import split_key, trunk_key
from harness.recipe import Run
from harness.store.history import History
from harness.store.record import Record
from harness.store.store import Store
from harness.training.job import Job
from harness.utils.text import size


def with_crops_by_position(runs: list[Run], store: Store, resources: Resources) -> set[Run]:
    """The runs of every bank that the first release has trained on in this store, so that all stay paired."""
    banked: dict[tuple[object, ...], list[Run]] = defaultdict(list)
    for run in (run for run in runs if run.banked_views):
        banked[split_key(run), (run.banked_views, run.bank_seed, run.train.flip, *{*run.augmentations})].append(run)
    records, found = store.records() if banked else [], set()
    for (_, bank), members in banked.items():
        fingerprint_with = cache(resources.split(members[0]).fingerprint_with)
        for record in (record for record in records if _bank_of(record) == bank):
            data = record.description["data"]
            if fingerprint_with(data["split"]) == data["fingerprint"] and History.of(record).has_crops_by_position:
                found.update(members)
                break
    return found


def _bank_of(record: Record) -> tuple[object, ...]:
    settings = record.description["settings"]
    seed = record.description["seed"] if "view_bank" in settings.get("vary", ()) else 0
    return settings.get("train.view_bank"), seed, settings.get("train.flip"), settings.get("train.augmentation")


def check_banks(jobs: list[Job], resources: Resources, were_granted: bool = False) -> None:
    """A view bank is part of a run's identity, so one that cannot be kept is refused, not done without."""
    distinct = {
        (trunk_key(run), run.banked_views, run.bank_seed, run.train.flip, run.augmentations): job
        for job in jobs
        if (run := job.run).banked_views
    }
    feeds = (resources.feed(job.run, None, job.crops_by_position) for job in distinct.values())
    missing: dict[tuple[str, int], set[str]] = defaultdict(set)
    for bank in filter(None, (feed.bank for feed in feeds)):
        for view in bank.caches:
            missing[view.name, view.row_bytes].update(view.missing(bank.tags))
    needed = sum(row_bytes * len(tags) for (_, row_bytes), tags in missing.items())
    if cause := obstacle(needed, were_granted):
        fix = "Bank fewer views or 0, run `bia clean`, raise BIA_CACHE_GB, or point BIA_CACHE at a larger disk."
        raise InputError(Problem(f"the bank needs {size(needed)}, but {cause}", fix, "train.view_bank"))
