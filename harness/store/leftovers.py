"""The files in a store and in the cache that no result needs."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from harness.store.history import History
from harness.store.record import Record
from harness.store.store import Store
from harness.utils.files import cache_folder

# A younger one may be in the making, under a lock that is not the run's.
_PARTIAL_SECONDS = 60
_CACHE_FILES = {"*.float??": "cache", "*.float??.index": "cache", "*.float??.*.partial": "half-written cache"}


@dataclass(frozen=True)
class Leftover:
    """`lock` is held by whoever may be writing the file. `written` tells the file from a later one in its place."""

    path: Path
    reason: str
    lock: Path
    byte_count: int
    written: int

    @classmethod
    def of(cls, path: Path, reason: str, lock: Path) -> "Leftover | None":
        with suppress(FileNotFoundError):
            facts = path.stat()
            return cls(path, reason, lock, facts.st_size, facts.st_mtime_ns)
        return None

    def remove(self) -> bool:
        """False if it is in use, or has changed since it was listed."""
        with suppress(Timeout, FileNotFoundError), FileLock(self.lock).acquire(blocking=False):
            if self.path.stat().st_mtime_ns == self.written:
                self.path.unlink()
                return True
        return False


def in_cache() -> list[Leftover]:
    """Only names that we write, since BIA_CACHE may be a folder with other things in it."""
    found = []
    for pattern, reason in _CACHE_FILES.items():
        for path in sorted((cache_folder() / "tokens").glob(pattern)):
            whole_name = ".".join(path.name.split(".")[:2])
            found.append(Leftover.of(path, reason, path.with_name(f"{whole_name}.lock")))
    return [*filter(None, found)]


def in_store(store: Store, abandoned_after_days: float | None, spared: set[Record]) -> list[Leftover]:
    same_settings: dict[str, list[Record]] = defaultdict(list)
    for record in store.records():
        same_settings[record.name.partition("-")[0]].append(record)
    found = [
        Leftover.of(path, reason, Path(record.lock().lock_file))
        for records in same_settings.values()
        for record in records
        if record not in spared and not record.is_held()
        for path, reason in _of_record(record, records, abandoned_after_days)
    ]
    return [*filter(None, found)]


def _of_record(record: Record, siblings: list[Record], days: float | None) -> Iterator[tuple[Path, str]]:
    yield from ((path, "damaged") for path in record.folder.glob("*.damaged"))
    yield from ((path, "half-written") for path in record.folder.glob("*.partial") if _age(path) > _PARTIAL_SECONDS)
    if not record.checkpoint.exists():
        return
    if (status := History.of(record).status()) in ("finished", "diverged", "pruned"):
        yield record.checkpoint, f"checkpoint of a {status} run"
    elif any(_supersedes(sibling, record) for sibling in siblings):
        yield record.checkpoint, "checkpoint of a run whose code has changed"
    elif days is not None and _age(record.checkpoint) >= days * 86400:
        yield record.checkpoint, "checkpoint of an unfinished run, which would start again"


def _supersedes(later: Record, earlier: Record) -> bool:
    """Made by other code, and first asked for after the earlier one last was: so not beside it in one grid."""
    is_newer = later.description.get("created", 0) > max(_last_asked_for(earlier), earlier.checkpoint.stat().st_mtime)
    return is_newer and later.description["key"] != earlier.description["key"]


def _last_asked_for(record: Record) -> float:
    return max(seen["time"] for seen in record.description["locations"].values())


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime
