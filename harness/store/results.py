"""A recipe's runs beside what the store holds for them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.recipe import Run
from harness.store.diagnostics import later_metrics
from harness.store.history import History
from harness.store.record import Record
from harness.store.store import Store


@dataclass(frozen=True)
class Result:
    """What is known of one run. Only a finished run has `metrics`, under their names in results.csv."""

    run: Run
    status: str = "pending"
    run_id: str = ""
    message: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    protocol: str = ""
    uses_hidden_labels: bool = False
    eigenvalues: list[float] = field(default_factory=list)
    # Each finished epoch's metrics, by the number of epochs done. The last includes the final scores.
    curves: dict[int, dict[str, float]] = field(default_factory=dict)
    # `versions` (package to version), `device` and `threads`.
    environment: dict[str, Any] = field(default_factory=dict)
    # `fingerprint`, `split`, counts, and `caveats` (sentences to show beside the results).
    data: dict[str, Any] = field(default_factory=dict)
    weights: str = ""
    # The run's page, if it was sent to an MLflow server.
    url: str = ""
    # Whether the run is trained, but has yet to be scored in some way that the recipe asks for.
    needs_scoring: bool = False
    # False for a run of the first release, until a launch has found that its images are still read alike.
    is_data_checked: bool = True
    # Where its data and weights lay, if that was never where the recipe says.
    recorded_elsewhere: str = ""
    # A picture with two images of a class in each column, and those classes' names.
    heat_maps: tuple[Path, list[str]] | None = None
    # What has been noted in the run's journal, by name.
    notes: dict[str, Any] = field(default_factory=dict)
    # For a stale run that had finished: this result with what its earlier code gave, which a report may ask for.
    former: "Result | None" = None
    # Where the files for the diagnostics are.
    record: Record | None = field(default=None, compare=False)

    @property
    def is_shown_stale(self) -> bool:
        return self.status == "stale" and bool(self.metrics)

    @property
    def counts(self) -> bool:
        """Whether its numbers go into tables."""
        return self.status == "finished" or self.is_shown_stale


def read_results(runs: list[Run], store: Store) -> list[Result]:
    results, notes = [], store.plugin_notes()
    for run, record in zip(runs, store.match(runs), strict=True):
        if record is None:
            results.append(Result(run))
        elif notes.is_current(run, record):
            results.append(_result(run, History.of(record)))
        else:
            changed = next(iter(notes.changed_since(run, record)), "its code")
            message, then = f"{changed} has changed since it was trained", _result(run, History.of(record))
            former = replace(then, status="stale", message=message) if then.status == "finished" else None
            results.append(Result(run, "stale", record.run_id, message, former=former))
    return results


def _result(run: Run, history: History) -> Result:
    record, description = history.record, history.record.description
    wanted = run.scorings()
    status = history.status_for(wanted)
    scores = [history.scores[name] for name in wanted.values() if name in history.scores]
    curves = {entry["step"]: entry["metrics"] for entry in history.all("epoch")}
    metrics: dict[str, float] = {}
    if status == "finished":
        for entry in [*history.all("trained"), *scores]:
            metrics |= entry["metrics"]
        metrics |= later_metrics(record, wanted, metrics)
        curves[run.epochs] = curves.get(run.epochs, {}) | metrics
        if run.start and record.start:
            first = History.of(record.start).scores.get(run.start.scorings()["known"], {})
            metrics |= {f"{name}_start": value for name, value in first.get("metrics", {}).items() if "acc_" in name}
    tracker, delivery = next(reversed(record.deliveries().items()), ("", {}))
    shown = scores[0].get("heat_maps") if status == "finished" else None
    page = "/#/experiments/{experiment_id}/runs/{run_id}"
    return Result(
        run=run,
        status=status,
        run_id=record.run_id,
        message="" if status == "finished" else history.message,
        metrics=metrics,
        protocol="; ".join(dict.fromkeys(entry["protocol"] for entry in scores if entry["protocol"])),
        uses_hidden_labels=any(entry["uses_hidden_labels"] for entry in scores),
        eigenvalues=scores[0]["eigenvalues"] if status == "finished" else [],
        curves=curves,
        environment=history.environment,
        data=description["data"],
        weights=description["weights"],
        url=tracker.rstrip("/") + page.format(**delivery) if tracker.startswith("http") else "",
        needs_scoring=status != "diverged" and bool(history.last("trained")) and len(scores) < len(wanted),
        is_data_checked=not record.is_from_first_release or "is_data_checked" in description,
        recorded_elsewhere="" if run.location in description["locations"] else next(iter(description["locations"])),
        heat_maps=(record.heat_maps, description.get("heat_map_classes") or shown) if shown else None,
        notes=history.notes,
        record=record,
    )
