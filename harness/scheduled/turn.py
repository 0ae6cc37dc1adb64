"""One turn of a job: it has the job to itself, and a tag of its own."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from harness.reporting.tags import editions
from harness.scheduled.job import Job
from harness.store.store import Store
from harness.utils.files import read_json, write_json

log = logging.getLogger(__name__)
# Long enough for a turn that need not wait to pass through the queue.
_SECONDS_TO_QUEUE = 2


class QueueFullError(Exception):
    """One turn of the job is running, and another is waiting."""


@contextmanager
def taking_turn(job: Job, store: Store) -> Iterator[str]:
    """Yields the tag to train under. Only one turn may wait, so a job that outlasts its interval builds no backlog."""
    store.create()
    note = store.folder / "jobs" / f"{job.name}.json"
    running = FileLock(note.with_suffix(".running"))
    try:
        with FileLock(note.with_suffix(".waiting"), timeout=_SECONDS_TO_QUEUE):
            try:
                running.acquire(blocking=False)
            except Timeout:
                log.info("The last job is still running, so this one waits for it.")
                running.acquire()
    except Timeout:
        raise QueueFullError from None
    except OSError as error:
        raise store.unwritable(error) from None
    try:
        tag = _next_tag(job, store, _last_tag(note))
        write_json(note, {"tag": tag})
        yield tag
    finally:
        running.release()


def _last_tag(note: Path) -> str | None:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return str(read_json(note)["tag"])
    return None


def _next_tag(job: Job, store: Store, last: str | None) -> str:
    for edition in editions(job.recipe, store):
        if edition.tag == last and not edition.has_ended:
            log.info("The last job was cut off, so this one finishes its tag, %s.", last)
            return edition.tag
    while (tag := f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}") == last:
        time.sleep(0.1)
    return tag
