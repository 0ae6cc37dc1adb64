"""A cohort as plain data, for a worker in another process or on another machine."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.execution.plugin_copies import PluginCopy
from harness.execution.work import Work
from harness.recipe import Run
from harness.recipe.components import Component, built_in
from harness.recipe.runs import Term
from harness.store.store import Store
from harness.training.job import Job

Packed = dict[str, Any]


@dataclass(frozen=True)
class Assignment:
    """`device`, `threads`, `loaders` and `exact` are as the options of `bia run`, and are resolved by the worker."""

    title: str
    store: Path
    jobs: list[Packed]
    plugins: dict[str, PluginCopy]
    waits: bool
    device: str
    threads: int | None
    loaders: int | None
    exact: bool
    # The part of the device that is this worker's, and whether others can take the work if it is in use.
    share: float = 1.0
    may_decline: bool = False
    # Its part of the main memory, where that is shared with other workers.
    host_bytes: float | None = None
    # Whether the launcher has found room for the view banks in this worker's cache.
    has_room: bool = False

    def unpack(self) -> list[Job]:
        store = Store(self.store)
        plugins = {name: copy.load() for name, copy in self.plugins.items()}
        components: dict[str, Component] = built_in("regularizer") | plugins

        def run(packed: Packed) -> Run:
            terms = tuple(Term(components[name], *values) for name, *values in packed["terms"])
            own = {kind: plugins[name] for kind, name in packed["plugins"].items()}
            metrics, start = (
                tuple(plugins[name] for name in packed["metrics"]),
                packed["start"] and run(packed["start"]),
            )
            return replace(Run(**packed), terms=terms, plugins=own, metrics=metrics, start=start)

        return [
            replace(Job(**job), runs=[*map(run, job["runs"])], record=store.record(job["record"])) for job in self.jobs
        ]


@dataclass(eq=False)
class Packer:
    """Copies each plug-in once, so that an edit during a launch reaches none of its workers."""

    store: Store
    exact: bool = False
    _copies: dict[str, PluginCopy] = field(default_factory=dict)

    def copy_plugins(self, runs: list[Run]) -> dict[str, PluginCopy]:
        plugins = {plugin.name: plugin for run in runs for plugin in run.all_plugins}
        for name in plugins.keys() - self._copies.keys():
            self._copies[name] = PluginCopy.make(plugins[name], self.store.folder)
        return {name: self._copies[name] for name in plugins}

    def pack(self, work: Work, device: str, threads: int | None, loaders: int | None) -> Assignment:
        jobs = [vars(job) | {"runs": [*map(_packed, job.runs)], "record": job.record.name} for job in work.jobs]
        plugins = self.copy_plugins([run for job in work.jobs for run in job.runs])
        return Assignment(str(work), self.store.folder, jobs, plugins, work.waits, device, threads, loaders, self.exact)


def _packed(run: Run) -> Packed:
    terms = [
        (term.component.name, term.weight, term.warmup_epochs, term.arguments, term.is_share) for term in run.terms
    ]
    plugins = {kind: plugin.name for kind, plugin in run.plugins.items()}
    metrics, start = [metric.name for metric in run.metrics], run.start and _packed(run.start)
    return vars(replace(run)) | {"terms": terms, "plugins": plugins, "metrics": metrics, "start": start}
