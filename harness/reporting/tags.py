"""A recipe's runs under each tag that a store holds for them."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

from harness.errors import InputError, Problem
from harness.recipe import Recipe, Run
from harness.reporting.grouping import grouped
from harness.reporting.wording import listed
from harness.store.history import History
from harness.store.record import Record
from harness.store.store import Store
from harness.utils.text import count

UNTAGGED = "untagged"
ENDED = ("finished", "failed", "diverged")


class ListedStore(Store):
    """Lists its records once, however many tags are looked up in it."""

    def __init__(self, store: Store, records: list[Record] | None = None) -> None:
        vars(self).update(vars(store))
        self._listed = store.records() if records is None else records

    def records(self) -> list[Record]:
        return self._listed


@dataclass(frozen=True)
class Outcome:
    """How a run ended under one tag, whether or not its code has changed since. Only a finished run has `metrics`."""

    status: str = "missing"
    message: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    # The machine and the cohort's size in each attempt. Two times compare only where these are the same.
    conditions: str = ""
    # The fingerprints of its `data` and `weights`.
    inputs: dict[str, Any] = field(default_factory=dict)

    @property
    def machine(self) -> str:
        return _machine(self.environment)


@dataclass(frozen=True, eq=False)
class Edition:
    """The recipe's runs under one tag. `records` has those that the store holds, by the recipe's own runs."""

    tag: str
    runs: list[Run]
    records: dict[Run, Record]

    @property
    def name(self) -> str:
        return self.tag or UNTAGGED

    @cached_property
    def started(self) -> float:
        return min(map(_created, self.records.values()))

    @cached_property
    def outcomes(self) -> dict[Run, Outcome]:
        return {run: _outcome(run, self.records[run]) if run in self.records else Outcome() for run in self.runs}

    @property
    def has_ended(self) -> bool:
        """Whether nothing that was begun under this tag is left to train."""
        return all(self.outcomes[run].status in ENDED for run in self.records)

    def values(self, runs: list[Run], metric: str) -> dict[int, float]:
        """By seed, for those of one cell's runs that have the metric."""
        found = {run.seed: self.outcomes[run].metrics.get(metric) for run in runs}
        return {seed: value for seed, value in found.items() if value is not None and math.isfinite(value)}


def editions(recipe: Recipe, store: Store, named: Collection[str | None] = ()) -> list[Edition]:
    """Oldest first. Journals are read only when an edition's outcomes are asked for.

    Recipes often share their baselines. Once this one has sets of its own, another's are left out unless `named`.
    """
    found, outlines = [], {run: _outline(run.settings, run.seed) for run in recipe.runs}
    for tag, records in grouped(store.records(), lambda record: record.description.get("tag", "")).items():
        # A run's key must be hashed anew for each tag, and most of a store's tags may be other recipes'.
        present = {_outline(record.description["settings"], record.description["seed"]) for record in records}
        likely = [run for run in recipe.runs if outlines[run] in present]
        matched = ListedStore(store, records).match([run if run.tag == tag else run.tagged(tag) for run in likely])
        if held := {run: record for run, record in zip(likely, matched, strict=True) if record}:
            found.append(Edition(tag, recipe.runs, held))
    if any(_is_own(edition, recipe) for edition in found):
        wanted = {*named, recipe.tag or None}
        found = [edition for edition in found if _is_own(edition, recipe) or {edition.tag, edition.name} & wanted]
    return sorted(found, key=lambda edition: (edition.started, edition.tag))


def _is_own(edition: Edition, recipe: Recipe) -> bool:
    is_whole = all(run in edition.records for run in edition.runs)
    return is_whole or any(record.description["recipe"] == recipe.name for record in edition.records.values())


def require_edition(tag: str, found: list[Edition], option: str) -> Edition:
    for edition in found:
        if edition.tag == tag:
            return edition
    names = [edition.name for edition in reversed(found)]
    fix = f"It has them under, newest first: {listed(names, most=20)}." if found else "Make them with bia run."
    fix += " Runs with other settings or overrides are other runs."
    which = f"under the tag '{tag}'" if tag else "without a tag"
    raise InputError(Problem(f"the store has none of the recipe's runs {which}", fix, option))


def _outline(settings: dict[str, Any], seed: int) -> tuple[Any, ...]:
    return seed, *map(settings.get, ("dataset.name", "backbone.name", "method.name", "train.epochs"))


def _created(record: Record) -> float:
    about = record.description
    return about.get("created") or min(seen["time"] for seen in about["locations"].values())


def _outcome(run: Run, record: Record) -> Outcome:
    history, about = History.of(record), record.description
    wanted, scores = run.scorings(), history.scores
    status = history.status_for(wanted)
    metrics: dict[str, float] = {}
    if status == "finished":
        for name in wanted.values():
            metrics |= scores[name]["metrics"] if name in scores else {}
    data = [about["data"].get(name) for name in ("fingerprint", "split", "test_fingerprint")]
    inputs = {"data": data, "weights": about["weights"]}
    return Outcome(status, history.message, metrics, history.environment, _conditions(history), inputs)


def _machine(environment: dict[str, Any]) -> str:
    threads = environment.get("threads")
    parts = environment.get("device"), environment.get("processor"), threads and count(threads, "thread")
    return ", ".join(filter(None, (*parts, "batched" * (environment.get("exact") is False))))


def _conditions(history: History) -> str:
    training = takewhile(lambda entry: entry["event"] != "trained", history.events)
    attempts = (entry for entry in training if entry["event"] == "started")
    found = (f"{_machine(one['environment'])}, a cohort of {one.get('cohort', 'unknown size')}" for one in attempts)
    return "; then ".join(dict.fromkeys(found))
