"""Training whatever a recipe still lacks."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from harness.errors import InputError, Problem
from harness.execution import checked_images
from harness.execution.banks import check_banks, with_crops_by_position
from harness.execution.diagnostics import add_from_the_data, wanted_figures
from harness.execution.executors.config import read_config
from harness.execution.executors.local import ThisProcess, local_executor
from harness.execution.executors.ray_cluster import RayCluster
from harness.execution.executors.slurm import Slurm
from harness.execution.options import Options
from harness.execution.payload import Packer
from harness.execution.preflight import check_runs
from harness.execution.resources import Resources
from harness.execution.work import Executor, Work, longest_first
from harness.planning.cohorts import form_cohorts
from harness.planning.sizing import sized
from harness.recipe import Recipe, Run
from harness.runtime import stopping
from harness.runtime.devices import Machine, using_threads
from harness.runtime.faults import explaining_full_disk
from harness.runtime.random_state import restored_afterwards
from harness.store.history import History
from harness.store.journal import event
from harness.store.plugin_notes import refuse_lookalikes
from harness.store.record import Record
from harness.store.store import Store
from harness.tracking.connection import tracker_name
from harness.tracking.feeding import check_connection, deleted_records, deliver_all, feeding
from harness.tracking.tracker import Tracker
from harness.training.final_files import has_lost_weights, rename_classes
from harness.training.job import Job
from harness.utils.text import count

log = logging.getLogger(__name__)


@contextmanager
def launching(store: Store, options: Options) -> Iterator["Launcher"]:
    """The data, weights and workers stay open from one call of the launcher to the next."""
    config, tracker = read_config(options.executor_config, options.executor), Tracker(store)
    is_local, packer = options.executor == "local", Packer(store, options.exact)
    resources = Resources(Machine.choose(options.device if is_local else "cpu", options.loaders, options.exact))
    with stopping.at_once(), explaining_full_disk(store.folder), using_threads(options.threads):
        executor: Executor
        if is_local:
            executor = local_executor(options, resources, packer)
        else:
            executor = (RayCluster if options.executor == "ray" else Slurm)(options, config, packer)
        with closing(executor):
            yield Launcher(store, options, tracker, resources, executor, packer)


@dataclass(eq=False)
class Launcher:
    store: Store
    options: Options
    tracker: Tracker
    resources: Resources
    executor: Executor
    packer: Packer

    def check(self, runs: list[Run]) -> None:
        """Open the data and weights, and raise InputError for whatever would keep these runs from training."""
        with restored_afterwards(self.resources.machine.device):
            check_runs(runs, self.resources)
        refuse_lookalikes(runs)

    def train(
        self,
        recipe: Recipe,
        pauses: Mapping[Run, int] | None = None,
        notes: Mapping[Run, dict[str, Any]] | None = None,
        repair: bool = False,
    ) -> dict[Run, Record]:
        """Train what is missing. A run's failure goes into its record, and is not raised.

        Args:
            pauses: A run listed here is evaluated and saved after that many epochs, and goes no further for now.
            notes: For a run's journal, and from there its `bia.` tags in MLflow.
            repair: Whether to make the missing or damaged files of finished runs again.
        """
        self.check(recipe.runs)
        self._keep_scripts_classes_here(recipe.runs)
        self.store.create()
        if not self.executor.is_local:
            checked_images.leave_in(self.store, (self.resources.pool(run).images for run in recipe.runs))
        self._set_aside_deleted(recipe.runs)
        records = enrol(recipe, self.store, self.resources, self.packer)
        for run, said in (notes or {}).items():
            if not said.items() <= History.of(records[run]).notes.items():
                with records[run].lock():
                    records[run].append(event("noted", notes=said))
        with feeding(self.tracker, list(dict.fromkeys(records.values()))):
            try:
                how = self.executor, self.options.wait, repair, wanted_figures(recipe, self.resources)
                train_missing(records, self.resources, self.options.max_cohort, pauses, *how)
            except BaseException:
                self.executor.close()  # now, so that MLflow is sent what the workers save
                raise
        return records

    def _set_aside_deleted(self, runs: list[Run]) -> None:
        expected = {self.store.record_for(run, *self.resources.inputs(run)): run for run in runs}
        for record in deleted_records(self.tracker, list(expected)) if check_connection(self.tracker) else ():
            if not record.is_held():
                log.info("%s was deleted in MLflow, so it will be trained again.", expected[record])
                self.store.set_aside(record)

    def _keep_scripts_classes_here(self, runs: list[Run]) -> None:
        """No other process can import what a script or notebook has defined."""
        names = [plugin.name for run in runs for plugin in run.all_plugins if plugin.module == "__main__"]
        if not names or isinstance(self.executor, ThisProcess):
            return
        if not self.executor.is_local or self.options.workers:
            raise InputError(Problem(f"workers cannot import {names[0]}", "Put it in a file, and write file.py:Class."))
        log.warning("Only one GPU is used, since workers cannot import %s. Put it in a file.", names[0])
        self.executor = ThisProcess(self.resources)

    def prune(self, records: list[Record], message: str) -> None:
        """Give up paused runs and free their checkpoints. Whoever asks for one later has it trained anew."""
        for record in records:
            with record.lock():
                if History.of(record).status() in ("pending", "running") and not record.weights.exists():
                    record.append(event("pruned", message=message))
                if History.of(record).status() == "pruned":  # perhaps by a command that was killed just here
                    record.checkpoint.unlink(missing_ok=True)
        deliver_all(self.tracker, records)


def enrol(recipe: Recipe, store: Store, resources: Resources, packer: Packer | None = None) -> dict[Run, Record]:
    """A record notes the copies of its method's and data set's source, which whoever loads the run will need."""
    records, copies = {}, (packer or Packer(store)).copy_plugins(recipe.runs)
    store.plugin_notes().keep_at_launch(recipe.runs)
    for run in recipe.runs:
        start = store.record_for(run.start, *resources.inputs(run.start)) if run.start else None
        plugins = [copies[plugin.name].describe() for plugin in run.plugins.values()]
        records[run] = store.enrol(run, recipe.name, *resources.inputs(run), start, tracker_name(), plugins)
        rename_classes(records[run], run, resources.split(run))
    add_from_the_data(recipe, records, resources)
    return records


def train_missing(
    records: dict[Run, Record],
    resources: Resources,
    max_cohort: int,
    pauses: Mapping[Run, int] | None = None,
    executor: Executor | None = None,
    wait: bool = True,
    repair: bool = False,
    figures: Mapping[Run, frozenset[str]] | None = None,
) -> None:
    executor = executor or ThisProcess(resources)
    later = (Job([run], records[run], repairs=repair) for run in records if run.start)
    awaited = {job.record.start for job in later if not job.is_settled}
    by_position: set[Run] = set()

    def job(runs: list[Run]) -> Job:
        # A trial may also be another trial's first stage, which needs all its epochs.
        is_awaited = records[runs[0]] in awaited
        pause_at = None if is_awaited else (pauses or {}).get(runs[0])
        wanted = (figures or {}).get(runs[0], frozenset())
        return Job(runs, records[runs[0]], is_awaited, pause_at, repair, runs[0] in by_position, figures=wanted)

    missing = [run for run in records if not job([run]).is_settled]
    untrained = [run for run in missing if not records[run].weights.exists() or has_lost_weights(records[run])]
    settled = set(records.values()) - {records[run] for run in missing}
    if lost := sorted(str(record.weights) for record in settled if has_lost_weights(record)):
        log.warning(
            "The weights of %s are missing or damaged, such as %s. Scores stand without them, but loading, "
            "`bia predict` and `bia export` need them: `bia run --repair` trains them again.",
            *(count(len(lost), "finished run"), lost[0]),
        )
    if not missing:
        log.info("Nothing to train: the store has %s.", count(len(records), "run"))
        return
    by_position |= with_crops_by_position(missing, Store(records[missing[0]].folder.parents[1]), resources)
    if executor.is_local:
        check_banks([job([run]) for run in untrained], resources)
    cost = resources.cost
    cohorts = sized(form_cohorts(missing, max_cohort), cost, executor.capacity)
    log.info(
        "%s done, %s to score and %s to train, in %s on %s.",
        *(count(len(records) - len(missing), "run"), len(missing) - len(untrained), len(untrained)),
        *(count(len(cohorts), "cohort"), executor.description),
    )
    works = [Work([*map(job, cohort.trainings)], cost(cohort).flops) for cohort in cohorts]
    executor.train(longest_first(works), wait)
