"""Keeping MLflow up to date while runs train, and carrying on when it cannot be reached."""

import logging
import os
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from harness.errors import InputError
from harness.recipe import Recipe
from harness.store.imports import imported_records
from harness.store.record import Record
from harness.store.store import Store
from harness.tracking.database import LOCAL, database_path, is_whole, sqlite_uri
from harness.tracking.passwords import cause_of
from harness.tracking.tracker import Tracker, experiment_names

log = logging.getLogger(__name__)
_INTERVAL_SECONDS = 10


def _trouble(tracker: Tracker, error: Exception) -> str:
    """What is wrong with MLflow, and what mends it where that is known."""
    if getattr(error, "error_code", None) in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
        return (
            "It refuses this login: check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or "
            f"MLFLOW_TRACKING_TOKEN. {cause_of(error)}"
        )
    if "out-of-date database schema" in str(error):
        path, is_ours = database_path(tracker.store), tracker.name == LOCAL
        uri = shlex.quote(sqlite_uri(path)) if is_ours else '"$MLFLOW_TRACKING_URI"'
        rebuilding = f", or delete {path} to have it built again from the runs" * is_ours
        return f"Its database is from another version of MLflow. Run `mlflow db upgrade {uri}`{rebuilding}."
    return f"It cannot be reached: {cause_of(error)}"


def deleted_records(tracker: Tracker, records: list[Record]) -> list[Record]:
    """Those deleted in MLflow, alone or with their experiment, which count as not done."""
    try:
        return [record for record in records if tracker.was_deleted(record)]
    except Exception as error:
        log.warning("MLflow (%s) cannot say which runs were deleted. %s", tracker.name, _trouble(tracker, error))
        return []


def set_aside_deleted_imports(recipe: Recipe, store: Store) -> None:
    """Nothing trains an imported result again, so deleting it in MLflow takes it out of the recipe."""
    if not (records := imported_records(recipe.name, store)) or not os.access(store.folder, os.W_OK):
        return
    with suppress(InputError):  # whoever sends the runs says what is wrong with the address
        for record in deleted_records(Tracker(store), records):
            log.info("%s was deleted in MLflow, so it leaves the recipe.", record.description["title"])
            store.set_aside(record)


def check_connection(tracker: Tracker) -> bool:
    """A wrong address or login is told now, and not after days of training."""
    try:
        tracker.client.get_experiment_by_name(next(experiment_names("Default", tracker.name)))
    except Exception as error:
        log.warning("Training goes on without MLflow (%s). %s", tracker.name, _trouble(tracker, error))
        return False
    return True


def deliver_all(tracker: Tracker, records: list[Record]) -> Exception | None:
    """Send what is unsent, and return the last error. Three failures in a row are taken for an outage."""
    failure: Exception | None = None
    in_a_row = 0
    for record in records:
        try:
            tracker.deliver(record)
            in_a_row = 0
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
    if not os.access(store.folder, os.W_OK):
        return None
    if tracker.name == LOCAL and not is_whole(store):
        deleted_records(tracker, records)  # the database is built again, and the runs that it had fall behind
    _deliver_or_warn(tracker, [record for record in records if tracker.is_behind(record)])
    return None


def _deliver_or_warn(tracker: Tracker, records: list[Record]) -> None:
    if failure := deliver_all(tracker, records):
        log.warning(
            "MLflow (%s) has not received everything. %s\n"
            "    Nothing is lost: once that is mended, `bia status` or `bia run` sends the rest.",
            tracker.name,
            _trouble(tracker, failure),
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
