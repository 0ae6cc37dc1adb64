"""Looking up the papers' figures for a run. A run whose settings are not the paper's has none."""

import csv
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from harness.published.flags import NOTES
from harness.published.matching import DINOV2, Cell, accuracy_cell, cost_cell
from harness.published.rapl import Row, is_row_of, variant_of
from harness.recipe import Run
from harness.recipe.components import built_in

_PAPERS = {
    "bia": "BIA",
    "rapl_supplement": "RAPL supplement",
    "seal": "SEAL",
    "hypcd": "HypCD",
    "nc_gcd": "NC-GCD",
    "dccl": "DCCL's README",
}
# Our methods whose GCD form the BIA paper quotes under another name.
_QUOTED_AS = {"rankstats": "rankstats_plus", "uno": "uno_plus"}
# The methods that a paper quotes from others.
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
    "maskcov": "MaskCOV",
    "spare": "SPARE",
    "debgcd": "DebGCD",
    "mu_gcd": "μGCD",
    "cipr": "CiPR",
    "seal": "SEAL",
    "hyp_gcd": "Hyp-GCD",
    "hyp_simgcd": "Hyp-SimGCD",
    "hyp_selex": "Hyp-SelEx",
    "rlcd": "RLCD",
    "nc_gcd": "NC-GCD",
}


@dataclass(frozen=True)
class Published:
    """Accuracy in percent. `method` is its title in tables; `notes` has a footnote for each flag."""

    method: str
    all: float
    old: float | None
    new: float | None
    source: str
    notes: tuple[str, ...]
    decimals: int = 1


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
    if run.dataset.task != "gcd":
        rows = [row for row in read_table("accuracy", "rapl_supplement") if is_row_of(row, run, row["method"])]
    elif cell := accuracy_cell(run, estimated_k):
        cell = replace(cell, method=_QUOTED_AS.get(cell.method, cell.method))
        rows = _accuracies(cell, estimated_k).get(cell, [])
        rows = [row for row in rows if not row.get("registers") or run.backbone.name == DINOV2]
    else:
        return None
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
    if run.dataset.task != "gcd":
        quoted = [row for row in read_table("accuracy", "rapl_supplement") if row["method"] in _QUOTED]
        return [_accuracy([row]) for row in quoted if is_row_of(row, run, "rapl")]
    cell = None if run.dataset.is_scored_on_test else accuracy_cell(run, estimated_k)
    return [_accuracy(rows) for rows in _quoted(_accuracies(cell, estimated_k), cell)]


def _accuracies(cell: Cell | None, estimated_k: bool) -> dict[Cell | None, list[Row]]:
    return _by_cell("dinov2" if cell and cell.is_dinov2 else "accuracy", estimated_k)


def quoted_k_rows(run: Run) -> list[PublishedK]:
    return [_k_estimate(rows) for rows in _quoted(_by_cell("k_estimates"), accuracy_cell(run, estimated_k=True))]


def _quoted(table: dict[Cell | None, list[Row]], cell: Cell | None) -> list[list[Row]]:
    if cell is None or not cell.is_standard:
        return []
    return [rows for method in _QUOTED if (rows := table.get(Cell(cell.dataset, method, is_dinov2=cell.is_dinov2)))]


@cache
def read_table(name: str, paper: str | None = None) -> list[Row]:
    """One paper's rows of one CSV file, or those of every paper on GCD."""
    with Path(__file__).with_name(f"{name}.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row for row in rows if (row["paper"] == paper if paper else row["paper"] != "rapl_supplement")]


@cache
def _by_cell(name: str, estimated_k: bool = False) -> dict[Cell | None, list[Row]]:
    cells: dict[Cell | None, list[Row]] = {}
    for row in read_table(name):
        if (row.get("k_known") == "false") == estimated_k:
            cells.setdefault(cell_of(row), []).append(row)
    return cells


def cell_of(row: Row) -> Cell:
    """Table A5 names no method or data set; we measure it with SimGCD on CUB."""
    variant = variant_of(row)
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
        "registers" in row,
    )


def _accuracy(rows: list[Row]) -> Published:
    row = rows[0]
    old, new = (float(row[part]) if row[part] else None for part in ("old", "new"))
    decimals = 2 if row["paper"] == "rapl_supplement" else 1
    return Published(_title(row), float(row["all"]), old, new, _source(row), _notes(rows), decimals)


def _k_estimate(rows: list[Row]) -> PublishedK:
    row = rows[0]
    k_true, k_estimated = int(row["k_true"]), int(row["k_estimated"])
    return PublishedK(_title(row), k_true, k_estimated, float(row["error_pct"]), _source(row), _notes(rows))


def _title(row: Row) -> str:
    return _QUOTED.get(row["method"]) or built_in("method")[row["method"]].title


def _source(row: Row) -> str:
    return " Table ".join(filter(None, (_PAPERS[row["paper"]], row["table"])))


def _notes(rows: list[Row]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(NOTES[flag] for row in rows for flag in row["flag"].split(";") if flag))
