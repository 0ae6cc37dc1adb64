"""Copying runs' journals into MLflow, each row once."""

import json
import logging
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import Any

from filelock import FileLock

from harness.store.history import History
from harness.store.record import Record
from harness.store.store import Store
from harness.tracking.connection import connect, prepare_environment, tracker_name
from harness.tracking.database import LOCAL, artifacts_uri, give_id
from harness.tracking.passwords import cause_of
from harness.utils.files import digest

log = logging.getLogger(__name__)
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
        self._writes_artifacts = True

    @cached_property
    def client(self) -> Any:
        return connect(self.store)

    def experiment(self, recipe: str) -> str:
        """The id of the experiment for a recipe. A deleted one keeps its name, so its successor gets a number."""
        names = experiment_names(recipe, self.name)
        with FileLock(self.store.folder / "experiments.lock"):
            while found := self.client.get_experiment_by_name(name := next(names)):
                if found.lifecycle_stage != "deleted":
                    return found.experiment_id
            return self.client.create_experiment(name, artifacts_uri(self.store) if self.name == LOCAL else None)

    def _find_run(self, run_id: str) -> Any:
        from mlflow.exceptions import MlflowException

        try:
            return self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None

    def was_deleted(self, record: Record) -> bool:
        """Whether someone deleted the run in MLflow. One that MLflow has merely lost will be sent again."""
        delivery = record.deliveries().get(self.name)
        if not delivery:
            return False
        if run := self._find_run(delivery["run_id"]):
            return run.info.lifecycle_stage == "deleted"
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
            is_current = delivery and (sent, delivery["status"]) == (len(history.events), status)
            if not history.events or (is_current and delivery and not delivery.get("lacks_settings")):
                return
            delivery = delivery or self._enrol(history)
            metrics = [Metric(*row) for row in _rows(history, sent)]
            tags = [RunTag(f"bia.{name}", _text(value)[:5000]) for name, value in _tags(history, status).items()]
            self.client.log_batch(delivery["run_id"], metrics, tags=tags)
            if status == "running":
                self.client.update_run(delivery["run_id"], "RUNNING")
            else:
                self.client.set_terminated(delivery["run_id"], _STATUSES[status], history.events[-1]["time"])
            if delivery.get("lacks_settings") and self._sent_settings(delivery["run_id"], record):
                del delivery["lacks_settings"]
            record.note_delivery(self.name, delivery | {"sent": len(history.events), "status": status, "bytes": size})

    def _enrol(self, history: History) -> dict[str, Any]:
        from mlflow.entities import Param

        record = history.record
        run = next(filter(None, map(self._find_run, record.ids)), None) or self._find_or_create_run(history)
        delivery = {"run_id": run.info.run_id, "experiment_id": run.info.experiment_id, "lacks_settings": True}
        if run.info.lifecycle_stage == "deleted":  # so that `was_deleted` knows of it
            record.note_delivery(self.name, delivery | {"sent": 0, "status": ""})
        if new := [Param(key, _text(value)) for key, value in _settings(record).items() if key not in run.data.params]:
            self.client.log_batch(run.info.run_id, params=new)
        return delivery

    def _find_or_create_run(self, history: History) -> Any:
        record, description = history.record, history.record.description
        experiment = self.experiment(description["recipe"])
        if found := self.client.search_runs([experiment], f"tags.`bia.uid` = '{description['uid']}'"):
            return found[0]
        tags = {"bia.uid": description["uid"], "bia.key": description["key"], "bia.record": record.name}
        run = self.client.create_run(experiment, history.events[0]["time"], tags, description["title"])
        if self.name == LOCAL and record.ids:
            give_id(self.store, run.info.run_id, record.run_id)
            return self.client.get_run(record.run_id)
        return run

    def _sent_settings(self, run_id: str, record: Record) -> bool:
        """The client may have to write artifacts itself, to a place that it cannot reach."""
        if self._writes_artifacts:
            try:
                self.client.log_dict(run_id, _settings(record), "settings.json")
            except Exception as error:  # each kind of artifact store has its own
                self._writes_artifacts = False
                log.warning(
                    "MLflow's artifact store cannot be written, so runs there lack settings.json. They have their "
                    "parameters and metrics, and `bia run` tries again. %s",
                    cause_of(error),
                )
        return self._writes_artifacts


def experiment_names(recipe: str, tracker: str) -> Iterator[str]:
    """On Databricks an experiment's name is a path in the workspace."""
    name = f"/Shared/bia-{recipe}" if tracker.startswith("databricks") and not recipe.startswith("/") else recipe
    for ending in (f" ({number})" if number > 1 else "" for number in count(1)):
        yield name[: _MAX_NAME - len(ending)] + ending


def _settings(record: Record) -> dict[str, Any]:
    return record.description["settings"] | {"seed": record.description["seed"]}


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
    tags |= {"run_id": ids[0]} if (ids := history.record.ids) else {}
    tags |= {"objective": by} if (by := description["settings"].get("tuned_by")) else {}
    tags |= history.notes | ({"tag": description["tag"]} if description.get("tag") else {})
    if scores:
        tags["protocol"] = scores[0]["protocol"]
        tags["uses_hidden_labels"] = any(entry["uses_hidden_labels"] for entry in scores)
    return tags | {f"rescored-{digest(entry['scoring'])[:8]}": entry["scoring"] for entry in scores[1:]}
