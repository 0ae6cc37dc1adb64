"""Listing what can be freed, asking, and freeing it."""

import sys

import typer

from harness.execution.executors.slurm_queue import waiting_in_slurm
from harness.store.leftovers import Leftover, in_cache, in_store
from harness.store.store import Store
from harness.utils.console import output, say
from harness.utils.files import cache_folder
from harness.utils.text import count, size


def clean_up(store: Store, older_than_days: float | None, yes: bool, dry_run: bool) -> None:
    leftovers = [*in_cache(), *in_store(store, older_than_days, waiting_in_slurm(store))]
    if not store.exists:
        say(f"There is no store at {store.folder}, so only the cache is looked at.")
    if not leftovers:
        output.print(f"Nothing to remove in {store.folder} or {cache_folder()}.", soft_wrap=True)
        return
    for leftover in leftovers:
        output.print(f"{size(leftover.byte_count):>10}  {leftover.path}  ({leftover.reason})", soft_wrap=True)
    output.print(f"To remove: {_amount(leftovers)}. Caches are made again when they are needed.", soft_wrap=True)
    if dry_run or not (yes or (sys.stdin.isatty() and typer.confirm("Remove them?"))):
        output.print("Nothing was removed; `bia clean --yes` removes them.")
        return
    removed = [leftover for leftover in leftovers if _remove(leftover)]
    output.print(f"Removed {_amount(removed)}.")


def _remove(leftover: Leftover) -> bool:
    try:
        if leftover.remove():
            return True
        cause = "it is in use"
    except OSError as error:
        cause = str(error.strerror)
    say(f"warning: {leftover.path} was kept: {cause}", "yellow")
    return False


def _amount(leftovers: list[Leftover]) -> str:
    return f"{count(len(leftovers), 'file')}, {size(sum(leftover.byte_count for leftover in leftovers))}"
