"""A run's checkpoint and final weights, kept in step with its journal.

A file holds the events that led up to it, and they reach the journal only after it is on disk. So whenever a
process dies, the journal can be completed from the file, with no event lost or repeated.
"""

import errno
import logging
import zipfile
from pathlib import Path
from typing import Any

import torch

from harness.runtime.faults import is_out_of_memory
from harness.store.history import History
from harness.store.journal import Event
from harness.store.record import Record
from harness.training.plain_state import decoded, encoded
from harness.utils.files import remove_partials, replacing

log = logging.getLogger(__name__)
FORMAT = 1
State = dict[str, Any]


def save(record: Record, path: Path, state: State, events: list[Event]) -> None:
    # Given a path, torch would not say why a write failed.
    with replacing(path) as partial, partial.open("wb") as file:
        torch.save(encoded(state) | {"format": FORMAT, "events": events}, file)
    if path == record.weights and (kinds := torch.serialization.get_unsafe_globals_in_checkpoint(path)):
        log.warning(
            "%s keeps a %s in its state, so it cannot be resumed, scored again or loaded. Keep tensors, arrays, "
            "numbers and strings, in lists, dicts and deques.",
            *(record.description["title"], kinds[0]),
        )
    _complete_journal(record, events)


def read(path: Path) -> State:
    with zipfile.ZipFile(path) as archive:  # torch writes checksums, but does not check them
        if archive.testzip():
            raise zipfile.BadZipFile(f"{path} fails its checksum")
    return decoded(torch.load(path, "cpu", weights_only=True))


def is_readable(path: Path) -> bool:
    try:
        read(path)
    except Exception:
        return False
    return True


def restore(record: Record) -> State | None:
    """The final weights if there are any, or else the checkpoint. A damaged file is set aside."""
    remove_partials(record.folder, "*.pt")  # the launcher writes other files here without the run's lock
    for path in (record.weights, record.checkpoint):
        if not path.exists():
            continue
        try:
            state = read(path)
        except Exception as error:  # a damaged archive can raise anything
            if is_out_of_memory(error) or is_from_the_system(error):
                raise
            log.warning("%s is damaged (%s), so its epochs will be trained again.", path, type(error).__name__)
            path.replace(path.with_suffix(".damaged"))
            continue
        _complete_journal(record, state["events"])
        return state
    return None


def is_from_the_system(error: Exception) -> bool:
    """A network file system may fail to read a whole file. A damaged archive can only cause an invalid seek."""
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)


def _complete_journal(record: Record, events: list[Event]) -> None:
    if events:
        known = {(entry["event"], entry.get("step")) for entry in History.of(record).events}
        record.append(*(entry for entry in events if (entry["event"], entry["step"]) not in known))
