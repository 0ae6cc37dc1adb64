"""Keeping MLflow up to date while runs train, and carrying on when it cannot be reached."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from harness.errors import InputError
from harness.store.record import Record
from harness.store.store import Store
from harness.tracking.tracker import Tracker

log = logging.getLogger(__name__)
_INTERVAL_SECONDS = 10


def _cause(error: Exception) -> str:
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:160]}"


def deleted_records(tracker: Tracker, experiment: str, records: list[Record]) -> list[Record]:
    """Those deleted in MLflow, which count as not done. Also refuses an experiment that was deleted."""
    try:
        tracker.find_experiment(experiment)
        return [record for record in records if tracker.was_deleted(record)]
    except InputError:
        raise
    except Exception as error:
        log.warning("MLflow (%s) cannot be reached; training goes on without it. %s", tracker.name, _cause(error))
        return []


def deliver_all(tracker: Tracker, records: list[Record]) -> Exception | None:
    """Send what is unsent, and return the last error. Three failures in a row are taken for an outage."""
    failure: Exception | None = None
    in_a_row = 0
    for record in records:
        try:
            tracker.deliver(record)
            in_a_row = 0
        except InputError as error:  # its experiment was deleted, and others' may not be
            failure = error
        except Exception as error:
            failure, in_a_row = error, in_a_row + 1
            if in_a_row == 3:
                break
    return failure


def catch_up(store: Store, records: list[Record]) -> None:
    """Send what jobs have written since their launcher left. Runs that went to another tracker stay there."""
    try:
        tracker = Tracker(store)
    except InputError as error:
        return log.warning("%s", error)
    behind = [record for record in records if tracker.is_behind(record)]
    if behind and os.access(store.folder, os.W_OK):
        _deliver_or_warn(tracker, behind)
    return None


def _deliver_or_warn(tracker: Tracker, records: list[Record]) -> None:
    if failure := deliver_all(tracker, records):
        log.warning(
            "MLflow (%s) has not received everything. Nothing is lost: `bia status` or `bia run` sends the rest. %s",
            tracker.name,
            _cause(failure),
        )


@contextmanager
def feeding(tracker: Tracker, records: list[Record]) -> Iterator[None]:
    """Send these records now and then from another thread, and once more at the end."""
    stop = threading.Event()

    def feed() -> None:
        seen: dict[Record, int] = {}
        while not stop.wait(_INTERVAL_SECONDS):
            sizes = {record: record.journal_size() for record in records}
            if not deliver_all(tracker, [record for record in records if sizes[record] != seen.get(record, 0)]):
                seen = sizes

    thread = threading.Thread(target=feed, name="mlflow-feed", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        _deliver_or_warn(tracker, records)
