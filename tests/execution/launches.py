"""Launching a grid as a real process, and comparing what it leaves with an undisturbed launch."""

import json
import os
import shutil
from collections import Counter
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from unittest.mock import patch

from harness.execution.launching import enrol, train_missing
from harness.execution.resources import Resources
from harness.recipe import load_recipe
from harness.runtime.devices import Machine
from harness.store.history import History
from harness.store.store import Store
from harness.training import checkpoints
from tests.cluster.services import BIN, Service
from tests.search.searches import trials_in
from tests.tiny import TINY, identical

WATCHED = "watched.py:Watched"
GRID = TINY | {"seeds": [0, 1], "grid": {"regularizer": ["none", "bia", WATCHED]}, "report": {"figures": []}}
GRID["train"] = TINY["train"] | {"epochs": 4}
_launches = count()


@dataclass(frozen=True)
class Project:
    """A folder with grid.yaml and the plug-in that it names."""

    folder: Path
    verb: str = "run"

    @classmethod
    def make(cls, folder, **recipe):
        (folder / "watch").mkdir(parents=True)
        (folder / "grid.yaml").write_text(json.dumps(GRID | recipe))
        shutil.copy(Path(__file__).with_name("watched.py"), folder)
        return cls(folder, "search" if "search" in recipe else "run")

    @property
    def store(self):
        return Store(self.folder / "runs")

    def command(self, *arguments, **variables):
        environment = os.environ | {"BIA_TEST_WATCH": str(self.folder / "watch")} | variables
        log = self.folder / f"launch-{next(_launches)}.log"
        return Service([BIN / "bia", *arguments], log, env=environment, cwd=self.folder)

    def launch(self, *options, **variables):
        return self.command(self.verb, "grid.yaml", "--threads", 1, *options, **variables)

    def hold(self):
        """Workers will wait at the start of the third epoch, until they are released or told to stop."""
        (self.folder / "watch/hold").touch()

    def let_pass(self):
        """Release those that wait now, and hold the next."""
        for mark in self.folder.glob("watch/*.held"):
            mark.unlink()

    def release(self):
        (self.folder / "watch/hold").unlink()

    @property
    def held(self):
        """The ids of the processes that have been held."""
        return [int(mark.stem) for mark in self.folder.glob("watch/*.held")]

    @property
    def steps(self):
        """How often each step was taken, over all watched runs."""
        return Counter((self.folder / "watch/steps").read_text().split())

    def resume(self):
        """In this process, which saves starting one."""
        self.release()
        with patch.dict(os.environ, BIA_TEST_WATCH=str(self.folder / "watch")):
            self._train(self.store)

    def undisturbed(self):
        return self._train(Store(self.folder / "undisturbed"))

    def _train(self, store):
        resources = Resources(Machine.choose("cpu"))
        store.create()
        train_missing(enrol(load_recipe(self.folder / "grid.yaml"), store, resources), resources, 64)
        return store


def finished(launch, status=0):
    """The output of a launch that has been started, or that starts now."""
    if not hasattr(launch, "process"):
        with launch:
            return finished(launch, status)
    assert launch.process.wait(900) == status, launch.output
    return launch.output


def _measurements(record):
    events = [entry for entry in record.events() if "metrics" in entry]
    return [(entry["event"], entry["step"], entry["metrics"] | {"seconds": 0}) for entry in events]


def assert_same_results(store, expected):
    assert [record.name for record in store.records()] == [record.name for record in expected.records()] != []
    for record, other in zip(store.records(), expected.records(), strict=True):
        assert History.of(record).status() == "finished", History.of(record).message
        assert _measurements(record) == _measurements(other)
        assert identical(*(checkpoints.read(one.weights)["model"] for one in (record, other)))


def assert_a_search_ends_as_a_local_one(folder, launch):
    search = {"trials": 4, "space": {"train.lr": {"low": 1e-3, "high": 0.3, "log": True}}}
    recipe = {"seeds": [0], "grid": {}, "train": TINY["train"] | {"epochs": 2}, "search": search}
    recipe["dataset"] = {"name": "digits", "max_per_class": 60}  # on fewer images the trials tie
    there, here = (Project.make(folder / name, **recipe) for name in ("there", "here"))
    launch(there)
    finished(here.launch())
    found, expected = (trials_in(project.folder / "reports/grid") for project in (there, here))
    assert found == expected
    assert {row["status"] for row in found} == {"pruned", "finished"}


def assert_logged_once(client, store):
    """MLflow has one finished run for each record, with each of its journal's rows once, and no others."""
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    runs = client.search_runs(experiments)
    assert sorted(run.info.run_id for run in runs) == sorted(record.run_id for record in store.records())
    for run in runs:
        events = store.record(run.data.tags["bia.record"]).events()
        written = [(name, entry["step"], value) for entry in events for name, value in entry.get("metrics", {}).items()]
        rows = [row for name in run.data.metrics for row in client.get_metric_history(run.info.run_id, name)]
        assert sorted((row.key, row.step, row.value) for row in rows) == sorted(written)
        assert (run.info.status, len({row[:2] for row in written})) == ("FINISHED", len(written))
