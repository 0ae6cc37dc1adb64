"""Scoring a file from other code, and storing it as a run of a recipe."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import InputError, Problem
from harness.outside.features import GivenFeatures
from harness.outside.predictions import Predictions
from harness.outside.reading import read_given
from harness.outside.split_file import NamedSplit, one_run
from harness.recipe import Recipe, Run
from harness.recipe.components import built_in
from harness.reporting.added_seeds import with_added_seeds
from harness.store.arrays import save_arrays
from harness.store.diagnostics import DiagnosticFiles
from harness.store.history import History
from harness.store.imports import imported_names, imported_records, imported_runs
from harness.store.journal import Event, event
from harness.store.record import Record
from harness.store.results import Result, read_results
from harness.store.store import Store
from harness.tracking.connection import tracker_name
from harness.tracking.feeding import catch_up, set_aside_deleted_imports
from harness.utils.files import file_digest
from harness.utils.text import plain_name

log = logging.getLogger(__name__)
_LONGEST_NAME = 60
_CLUSTERING_OPTIONS = ("evaluate.restarts", "evaluate.k_max", "evaluate.k_estimator")


@dataclass(frozen=True)
class Import:
    """`replaces` allows the file to take the place of another with this name and seed."""

    file: Path
    name: str
    seed: int
    replaces: bool = False


def import_results(recipe: Recipe, store: Store, wanted: Import) -> Result:
    """Nothing is stored until the whole file has been scored."""
    runs = _runs(with_added_seeds(recipe, store), _spelt(wanted.name, recipe, store), wanted.seed)
    given, tracker = read_given(wanted.file), tracker_name()
    named = NamedSplit.of(runs[0])
    options = {key: run.settings[key] for run in recipe.runs for key in _CLUSTERING_OPTIONS if key in run.settings}
    scorer = Predictions(named, given) if given.features is None else GivenFeatures(named, given, options)
    about = {"recipe": recipe.name, "file": wanted.file.name, "sha256": file_digest(wanted.file)}
    about["kind"] = "predictions" if given.features is None else "features"
    data = named.summary()
    set_aside_deleted_imports(recipe, store)
    record = store.record_for(runs[0], data, "")
    earlier = record.description.get("imported") if record.is_described and record.journal_size() else None
    if earlier and earlier["sha256"] != about["sha256"] and not wanted.replaces:
        message = f"{runs[0].settings['method.name']} already has seed {wanted.seed}, from another {earlier['file']}"
        raise InputError(Problem(message, "Give another --name or --seed, or add --replace."))
    is_replaced = bool(earlier) and wanted.replaces
    events = _scored(runs, scorer, about, set() if is_replaced else set(History.of(record).scores))
    _warn_of_repeats(runs[0], about["sha256"], store)
    store.create()
    if is_replaced:
        store.set_aside(record)
        log.info("The earlier result has moved to %s.", store.folder / "deleted")
    store.plugin_notes().keep_at_launch(runs[:1])
    record = store.enrol(runs[0], recipe.name, data, "", None, tracker)
    _keep_diagnostics(DiagnosticFiles(record), runs, scorer)
    _keep(record, about, events)
    catch_up(store, [record])
    return read_results(runs[-1:], store)[0]


def _warn_of_repeats(run: Run, sha256: str, store: Store) -> None:
    """One result under several seeds has no spread, and so makes its intervals too narrow."""
    name = run.settings["method.name"]
    others = (record.description for record in imported_records(run.imported_into, store))
    seeds = {
        one["seed"] for one in others if (one["settings"]["method.name"], one["imported"]["sha256"]) == (name, sha256)
    }
    if seeds := seeds - {run.seed}:
        log.warning(
            "%s has this same file as seed %d. Unless its code has no randomness, give each seed a run of its own, or "
            "the intervals will be too narrow.",
            *(name, min(seeds)),
        )


def _spelt(name: str, recipe: Recipe, store: Store) -> str:
    """As its earlier seeds spell it, so that they stay one cell."""
    name = name.strip()
    if not (plain_name(name) and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise InputError(Problem(f"should be 1 to {_LONGEST_NAME} printable characters", key="--name"))
    methods = [*built_in("method").values(), *(run.method for run in recipe.runs)]
    if plain_name(name) in {plain_name(text) for method in methods for text in (method.portable_name, method.title)}:
        fix = f"Tell the two apart, as in {name}-official."
        raise InputError(Problem(f"'{name}' is already a method that the harness trains", fix, "--name"))
    return next((one for one in imported_names(recipe.name, store) if plain_name(one) == plain_name(name)), name)


def _runs(recipe: Recipe, name: str, seed: int) -> list[Run]:
    """They share one record, and differ only in how they are scored."""
    every = imported_runs(recipe, name)
    if not one_run(every, "dataset", "backbone").reader.facts["has_truth"]:
        raise InputError(Problem("this data has no ground truth to score against", key="dataset"))
    if not (runs := [run for run in every if run.seed == seed]):
        seeds = list(dict.fromkeys(run.seed for run in every))
        fix = "Add it to the recipe's seeds, or number your runs as the recipe does."
        raise InputError(Problem(f"is {seed}, and the recipe's seeds are {seeds}", fix, "--seed"))
    return runs


def _scored(runs: list[Run], scorer: Predictions | GivenFeatures, about: dict[str, Any], done: set[str]) -> list[Event]:
    events = []
    for run in runs:
        for kind, name in run.scorings().items():
            if name in done:
                continue
            done.add(name)
            if (fields := scorer.fields(run, kind)) is None:
                if kind == "estimated":
                    log.warning("Predictions count as made with K known. If K was estimated, add evaluate.k=estimated.")
                else:
                    log.warning("The %s is left out, since it needs features.", kind)
                continue
            protocol = f"imported {about['kind']}, " * (kind == "known") + fields["protocol"]
            fields = {"uses_hidden_labels": False} | fields | {"protocol": protocol}
            events.append(event("scored", step=0, scoring=name, **fields))
    return events


def _keep_diagnostics(files: DiagnosticFiles, runs: list[Run], scorer: Predictions | GivenFeatures) -> None:
    for kind, name in {pair for run in runs for pair in run.scorings().items()}:
        if confusion := scorer.confusions.get(kind):
            confusion.save(files.confusion(name))
    if isinstance(scorer, GivenFeatures) and (sample := scorer.feature_sample()):
        save_arrays(files.feature_sample, sample)


def _keep(record: Record, about: dict[str, Any], events: list[Event]) -> None:
    with record.lock():
        history = History.of(record)
        note = event("noted", notes={"imported": f"{about['file']}, SHA-256 {about['sha256'][:16]}"})
        record.append(*[note] * (not history.scores), *(one for one in events if one["scoring"] not in history.scores))
        record.describe(record.description | {"imported": about})
