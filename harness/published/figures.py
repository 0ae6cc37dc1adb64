"""Looking up the BIA paper's figures for a run. A run whose settings are not the paper's has none."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.published.flags import NOTES
from harness.published.matching import Cell, accuracy_cell, cost_cell
from harness.recipe import Run
from harness.recipe.components import built_in

Row = dict[str, str]
# The methods that the tables quote and the harness does not run.
_QUOTED = {
    "rankstats_plus": "RankStats+",
    "uno_plus": "UNO+",
    "orca": "ORCA",
    "protogcd": "ProtoGCD",
    "promptcal": "PromptCAL",
    "activegcd": "ActiveGCD",
    "pim": "PIM",
    "gpc": "GPC",
    "dccl": "DCCL",
}


@dataclass(frozen=True)
class Published:
    """Accuracy in percent. `method` is its title in tables; `notes` has a footnote for each flag."""

    method: str
    all: float
    old: float
    new: float
    source: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class PublishedK:
    """An estimate of the number of classes, with its error in percent as printed."""

    method: str
    k_true: int
    k_estimated: int
    error_percent: float
    source: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class PublishedOverhead:
    """Costs on the authors' GPU, None where not printed. `svd_percent` is of the backbone's time, not a step's."""

    epoch_seconds: float | None
    peak_memory_mb: float | None
    svd_percent: float | None
    source: str
    notes: tuple[str, ...]


def published_for(run: Run, estimated_k: bool = False) -> Published | None:
    """A result that several tables print comes from the first, with the flags of all."""
    rows = _by_cell("accuracy", estimated_k).get(accuracy_cell(run, estimated_k))
    return _accuracy(rows) if rows else None


def published_k(run: Run) -> PublishedK | None:
    rows = _by_cell("k_estimates").get(accuracy_cell(run, estimated_k=True))
    return _k_estimate(rows) if rows else None


def published_overhead(run: Run) -> PublishedOverhead | None:
    rows = _by_cell("overhead").get(cost_cell(run))
    if not rows:
        return None
    values = {row["metric"]: float(row["value"]) for row in rows}
    tables = sorted({row["table"] for row in rows})
    return PublishedOverhead(
        values.get("time_per_epoch_s"),
        values.get("peak_gpu_memory_mb"),
        values.get("svd_time_pct_of_backbone"),
        f"BIA Table{'s' * (len(tables) > 1)} {' and '.join(tables)}",
        _notes(rows),
    )


def quoted_rows(run: Run, estimated_k: bool = False) -> list[Published]:
    """The methods that the tables only quote, on the run's data set, if the run has the main tables' settings."""
    return [_accuracy(rows) for rows in _quoted(_by_cell("accuracy", estimated_k), accuracy_cell(run, estimated_k))]


def quoted_k_rows(run: Run) -> list[PublishedK]:
    return [_k_estimate(rows) for rows in _quoted(_by_cell("k_estimates"), accuracy_cell(run, estimated_k=True))]


def _quoted(table: dict[Cell | None, list[Row]], cell: Cell | None) -> list[list[Row]]:
    if cell is None or not cell.is_standard:
        return []
    return [rows for method in _QUOTED if (rows := table.get(Cell(cell.dataset, method)))]


@cache
def read_table(name: str) -> list[Row]:
    """The BIA paper's rows of one CSV file."""
    with Path(__file__).with_name(f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if row["paper"] == "bia"]


@cache
def _by_cell(name: str, estimated_k: bool = False) -> dict[Cell | None, list[Row]]:
    cells: dict[Cell | None, list[Row]] = {}
    for row in read_table(name):
        if (row.get("k_known") == "false") == estimated_k:
            cells.setdefault(cell_of(row), []).append(row)
    return cells


def cell_of(row: Row) -> Cell:
    """Table A5 names no method or data set; we measure it with SimGCD on CUB."""
    variant = dict(pair.split("=") for pair in row.get("variant", "").split(";") if pair)
    return Cell(
        row["dataset"] or "cub",
        row["method"] or "simgcd",
        row["regularizer"],
        int(row.get("batch_size") or Cell.batch_size),
        float(row.get("label_noise") or Cell.label_noise),
        float(row.get("imbalance") or Cell.imbalance),
        row.get("features") or Cell.features,
        float(variant.get("mu", Cell.variance)),
        float(variant.get("nu", Cell.covariance)),
    )


def _accuracy(rows: list[Row]) -> Published:
    row = rows[0]
    return Published(_title(row), float(row["all"]), float(row["old"]), float(row["new"]), _source(row), _notes(rows))


def _k_estimate(rows: list[Row]) -> PublishedK:
    row = rows[0]
    k_true, k_estimated = int(row["k_true"]), int(row["k_estimated"])
    return PublishedK(_title(row), k_true, k_estimated, float(row["error_pct"]), _source(row), _notes(rows))


def _title(row: Row) -> str:
    return _QUOTED.get(row["method"]) or built_in("method")[row["method"]].title


def _source(row: Row) -> str:
    return f"BIA Table {row['table']}"


def _notes(rows: list[Row]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(NOTES[flag] for row in rows for flag in row["flag"].split(";") if flag))
