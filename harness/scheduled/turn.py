"""One turn of a job: it has the job to itself, and a tag of its own."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from harness.errors import InputError
from harness.files import read_json, write_json
from harness.store.store import Store

log = logging.getLogger(__name__)


class StillRunningError(Exception):
    """The job's last turn has not ended."""


@contextmanager
def taking_turn(name: str, store: Store) -> Iterator[str]:
    """Yields the tag to train under. A turn that is cut off leaves its tag for the next one to finish."""
    store.create()
    note = store.folder / "jobs" / f"{name}.json"
    note.parent.mkdir(exist_ok=True)
    try:
        held = FileLock(note.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:
        raise StillRunningError from None
    with held:
        if left := _left_unfinished(note):
            log.info("The last job was cut off, so this one finishes its tag, %s.", left)
        tag = left or f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        write_json(note, {"tag": tag})
        try:
            yield tag
        except InputError:
            if not left:
                note.unlink()
            raise
        note.unlink()


def _left_unfinished(note: Path) -> str:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return str(read_json(note)["tag"])
    return ""
