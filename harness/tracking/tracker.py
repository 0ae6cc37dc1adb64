"""Copying runs' journals into MLflow, each row once."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from filelock import FileLock

from harness.errors import InputError, Problem
from harness.files import digest
from harness.store.history import History
from harness.store.record import Record
from harness.store.store import Store
from harness.tracking.connection import LOCAL, artifacts_uri, connect, prepare_environment, tracker_name

_MAX_NAME = 250
_STATUSES = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "pending": "KILLED",
    "pruned": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}


class Tracker:
    def __init__(self, store: Store) -> None:
        self.store, self.name = store, tracker_name()

    @cached_property
    def client(self) -> Any:
        return connect(self.store)

    def find_experiment(self, name: str) -> str | None:
        """The id of the experiment for a recipe."""
        found = self.client.get_experiment_by_name(name[:_MAX_NAME])
        if found and found.lifecycle_stage == "deleted":
            fix = (
                f"Restore it with `mlflow experiments restore --experiment-id {found.experiment_id}` "
                f"(MLFLOW_TRACKING_URI={self.client.tracking_uri if self.name == LOCAL else self.name}), "
                "or give the recipe another name."
            )
            raise InputError(Problem(f"the MLflow experiment '{name}' was deleted, and still holds that name", fix))
        return found and found.experiment_id

    def was_deleted(self, record: Record) -> bool:
        """Whether someone deleted the run in MLflow. One that MLflow has merely lost will be sent again."""
        from mlflow.exceptions import MlflowException

        delivery = record.deliveries().get(self.name)
        if not delivery:
            return False
        try:
            return self.client.get_run(delivery["run_id"]).info.lifecycle_stage == "deleted"
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            record.note_delivery(self.name, None)
            return False

    def is_behind(self, record: Record) -> bool:
        """Whether the run has news for this tracker, and belongs to no other. Reads neither MLflow nor the journal."""
        deliveries = record.deliveries()
        if self.name not in deliveries:
            meant = record.description.get("tracker") or next(iter(deliveries), self.name)
            return meant == self.name and record.journal_size() > 0
        delivery = deliveries[self.name]
        return delivery["status"] == "running" or delivery.get("bytes") != record.journal_size()

    def deliver(self, record: Record) -> None:
        """A run that was deleted in MLflow is left alone, and one that MLflow has lost is sent anew."""
        prepare_environment()
        from mlflow.exceptions import MlflowException

        try:
            self._deliver(record)
        except MlflowException as error:
            if error.error_code not in ("INVALID_PARAMETER_VALUE", "INVALID_STATE", "RESOURCE_DOES_NOT_EXIST"):
                raise
            if not self.was_deleted(record):
                self._deliver(record)

    def _deliver(self, record: Record) -> None:
        """Rows keep their journal's timestamps, so MLflow drops any that a crash makes us send again."""
        from mlflow.entities import Metric, RunTag

        with FileLock(record.folder / "tracking.lock"):
            size = record.journal_size()
            history, delivery = History.of(record), record.deliveries().get(self.name)
            status, sent = history.status(), delivery["sent"] if delivery else 0
            if not history.events or (delivery and (sent, delivery["status"]) == (len(history.events), status)):
                return
            delivery = delivery or self._enrol(history)
            metrics = [Metric(*row) for row in _rows(history, sent)]
            tags = [RunTag(f"bia.{name}", _text(value)[:5000]) for name, value in _tags(history, status).items()]
            self.client.log_batch(delivery["run_id"], metrics, tags=tags)
            if status == "running":
                self.client.update_run(delivery["run_id"], "RUNNING")
            else:
                self.client.set_terminated(delivery["run_id"], _STATUSES[status], history.events[-1]["time"])
            record.note_delivery(self.name, delivery | {"sent": len(history.events), "status": status, "bytes": size})

    def _enrol(self, history: History) -> dict[str, Any]:
        from mlflow.entities import Param

        description = history.record.description
        settings = description["settings"] | {"seed": description["seed"]}
        with FileLock(self.store.folder / "experiments.lock"):
            name, location = description["recipe"], artifacts_uri(self.store) if self.name == LOCAL else None
            experiment = self.find_experiment(name) or self.client.create_experiment(name[:_MAX_NAME], location)
        tags = {"bia.uid": description["uid"], "bia.key": description["key"], "bia.record": history.record.name}
        found = self.client.search_runs([experiment], f"tags.`bia.uid` = '{description['uid']}'")
        run = (
            found[0]
            if found
            else self.client.create_run(experiment, history.events[0]["time"], tags, description["title"])
        )
        self.client.log_batch(run.info.run_id, params=[Param(key, _text(value)) for key, value in settings.items()])
        self.client.log_dict(run.info.run_id, settings, "settings.json")
        return {"run_id": run.info.run_id, "experiment_id": experiment}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _metric_name(name: str) -> str:
    """A user's method names its own terms, and one name that MLflow refuses would lose the whole batch."""
    kind, slash, term = name.partition("/")
    return kind + slash + re.sub(r"[^\w -]", "_", term)[:200]


def _rows(history: History, first: int) -> Iterator[tuple[str, float, int, int]]:
    """The first scoring to give a metric has its plain name; another way of scoring gets a prefix."""
    scored: set[str] = set()
    for place, entry in enumerate(history.events):
        metrics, prefix = entry.get("metrics", {}), ""
        if entry["event"] == "scored":
            prefix = f"rescored-{digest(entry['scoring'])[:8]}/" if scored & metrics.keys() else ""
            scored |= metrics.keys()
        if place >= first:
            yield from (
                (prefix + _metric_name(name), value, entry["time"], entry["step"]) for name, value in metrics.items()
            )


def _tags(history: History, status: str) -> dict[str, Any]:
    description, scores = history.record.description, history.all("scored")
    tags = {"status": status, "message": history.message, "weights": description["weights"], **history.environment}
    tags |= {"data": description["data"]["fingerprint"], "split": description["data"]["split"]}
    tags |= {"objective": by} if (by := description["settings"].get("tuned_by")) else {}
    tags |= history.notes | ({"tag": description["tag"]} if description.get("tag") else {})
    if scores:
        tags["protocol"] = scores[0]["protocol"]
        tags["uses_hidden_labels"] = any(entry["uses_hidden_labels"] for entry in scores)
    return tags | {f"rescored-{digest(entry['scoring'])[:8]}": entry["scoring"] for entry in scores[1:]}
