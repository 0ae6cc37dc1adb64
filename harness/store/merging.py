"""Copying one store's runs into another. The source is only read, and the target loses nothing."""

import json
import logging
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from harness.errors import InputError
from harness.store.history import History
from harness.store.plugin_notes import merge_notes
from harness.store.record import Record
from harness.store.store import Store
from harness.utils.files import replacing

log = logging.getLogger(__name__)
ADDED, ADVANCED, PRESENT, DELETED, LEFT_OUT = "added", "brought further", "already there", "deleted", "left out"
# Locks and Slurm's jobs belong to one machine.
_LOCAL_FILES = ("lock", "*.lock", "*.partial", "slurm.json")


def merge(source: Store, target: Store, own_tracker: str, deleted_ids: Collection[str]) -> Counter[str]:
    """How many of the source's runs had each outcome.

    Args:
        own_tracker: What a store's own database is called. The target's has yet to hear of the copied runs.
        deleted_ids: The runs that have been deleted in the source's database.
    """
    target.create()
    with FileLock(target.folder / "store.lock"):
        clashing = merge_notes(source.folder, target.folder)
        _warn_of_shared_studies(source, target)
        for folder in ("plugins", "searches", "accepted", "classes"):
            _copy_missing(source.folder / folder, target.folder / folder)
        gone = {_uid(Record(folder)) for folder in target.folder.glob("deleted/*")}
        records = source.records()
        outcomes = Counter({LEFT_OUT: len(source.folders()) - len(records)})
        for record in records:
            if record.description["uid"] in gone or any(one in deleted_ids for one in record.ids):
                outcomes[DELETED] += 1
            elif reason := _obstacle(record, target.record(record.name), clashing):
                log.warning("%s is left out, because %s.", record.description["title"], reason)
                outcomes[LEFT_OUT] += 1
            else:
                outcomes[_merge_record(record, target, own_tracker)] += 1
    return +outcomes


def _warn_of_shared_studies(source: Store, target: Store) -> None:
    """Each round of trials follows from the earlier ones, so two lists of trials cannot be joined."""
    for theirs in source.folder.glob("searches/*.json"):
        if (ours := target.folder / "searches" / theirs.name).exists() and ours.read_bytes() != theirs.read_bytes():
            log.warning("Both stores have the study %s. This one's stays, and can reuse the other's runs.", ours.stem)


def _uid(record: Record) -> str | None:
    return record.description["uid"] if record.is_described else None


def _obstacle(theirs: Record, ours: Record, clashing: dict[str, str]) -> str:
    if theirs.is_held() or (ours.folder.exists() and ours.is_held()):
        return "it is being trained. Merge again once it has stopped"
    stage: Record | None = theirs
    with suppress(InputError):
        while stage:
            settings = json.dumps(stage.description["settings"], ensure_ascii=False)
            for class_name, file in clashing.items():
                if f':{class_name}"' in settings:
                    return f"the plug-in {class_name} read another {file} in each store"
            stage = stage.start
    return ""


def _merge_record(theirs: Record, target: Store, own_tracker: str) -> str:
    ours = target.record(theirs.name)
    if not ours.folder.exists():
        _copy_record(theirs, target, own_tracker)
        return ADDED
    before, other = History.of(ours), History.of(theirs)
    places = ours.description["locations"] if ours.is_described else {}
    is_further = not ours.is_described or _is_further(other, before)
    if is_further:
        _copy_record(theirs, target, own_tracker)
    elif before.scores and other.scores:
        _settle_rivals(before, other)
    # A report finds a run by where its data was seen.
    kept = target.record(theirs.name)
    if (every := theirs.description["locations"] | places) != kept.description["locations"]:
        kept.describe(kept.description | {"locations": every})
    return ADVANCED if is_further else PRESENT


def _is_further(theirs: History, ours: History) -> bool:
    """A finished run gives way only to its own continuation, so that no reported score changes."""
    if len(theirs.events) > len(ours.events) and theirs.events[: len(ours.events)] == ours.events:
        return True
    return not ours.scores and _progress(theirs) > _progress(ours)


def _progress(history: History) -> tuple[bool, bool, int]:
    return bool(history.scores), bool(history.last("trained")), history.epochs_done


def _settle_rivals(ours: History, theirs: History) -> None:
    """Both stores have finished the run."""
    title = ours.record.description["title"]
    shared = ours.scores.keys() & theirs.scores.keys()
    if any(_accuracies(ours, name) != _accuracies(theirs, name) for name in shared):
        log.warning("Both stores have finished %s, with different scores. Those that were here stay.", title)
        return
    if shared:
        ours.record.keep_ids(theirs.record.ids)
    if theirs.scores.keys() - shared:
        log.warning("%s was also scored in other ways there. `bia run` scores it so here, without training.", title)


def _accuracies(history: History, scoring: str) -> dict[str, float]:
    return {name: value for name, value in history.scores[scoring]["metrics"].items() if "acc_" in name}


def _copy_record(theirs: Record, target: Store, own_tracker: str) -> None:
    """It appears whole or not at all."""
    ours = target.record(theirs.name)
    with tempfile.TemporaryDirectory(".partial", "merge.", target.folder) as scratch:
        copy = Record(Path(scratch, theirs.name))
        copy.folder.mkdir()
        _copy_missing(theirs.folder, copy.folder)
        copy.note_delivery(own_tracker, None)
        if ours.folder.exists():
            if _uid(ours) == _uid(theirs):
                copy.keep_ids(ours.ids, first=True)
            target.set_aside(ours, "replaced")
        copy.folder.rename(ours.folder)


def _copy_missing(source: Path, target: Path) -> None:
    """Contents only, so that the copy of a store that may only be read can be written."""
    for path in sorted(source.rglob("*")):
        copy = target / path.relative_to(source)
        if path.is_file() and not copy.exists() and not any(map(path.match, _LOCAL_FILES)):
            with replacing(copy) as partial:
                shutil.copyfile(path, partial)
