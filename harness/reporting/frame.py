"""results.csv and comparisons.csv, as data frames."""

from operator import itemgetter
from typing import Any

import pandas as pd

from harness.recipe import Run
from harness.recipe.imported import IMPORTED
from harness.recipe.report_settings import COMPONENTS
from harness.recipe.selectors import spelt
from harness.reporting.analysis import ACCURACIES, ESTIMATED_K, TASK_AWARE, Analysis
from harness.reporting.grouping import grouped, varying
from harness.reporting.paths import without_folders
from harness.reporting.settings import Settings, cell_settings, component_names
from harness.reporting.settling import settling_cell
from harness.store.results import Result

_DIAGNOSTICS = ("vne", "rank99", "frobenius", "final_loss", "seconds")
_STATISTICS = ("metric", "n", "delta", "ci_low", "ci_high", "p", "p_holm", "verdict", "detectable")
_SETTLING = ("more_seeds", "more_seconds")
# These differ with the component's name, and say something new only where they differ under one name.
_IMPLIED_BY = {"dataset.root": "dataset"} | {f"{name}.name": name for name in COMPONENTS}


def results_frame(results: list[Result]) -> pd.DataFrame:
    """A row per run, with numbers unrounded."""
    keys, settings = _setting_columns([result.run for result in results])
    found = [name for result in results for name in result.metrics if not name.startswith("eigenvalue_")]
    metrics = list(dict.fromkeys([*ACCURACIES, *(name for name in found if "acc_" in name), *_DIAGNOSTICS, *found]))
    rows = [
        {"run_id": result.run_id, "seed": result.run.seed, "status": result.status}
        | settings[result.run.cell]
        | result.metrics
        | {
            "protocol": result.protocol,
            "uses_hidden_labels": result.uses_hidden_labels or result.run.is_tuned_by_oracle,
        }
        | {"message": without_folders(result.message)}
        for result in results
    ]
    columns = ["run_id", "seed", "status", *keys, *metrics, "protocol", "uses_hidden_labels", "message"]
    return _frame(rows, columns, numbers=metrics)


def comparisons_frame(analysis: Analysis) -> pd.DataFrame:
    """A row per compared cell and accuracy. A cell with no finished pair has n = 0."""
    keys, settings = _setting_columns([result.run for result in analysis.results])
    scorings = [analysis.scoring("", analysis.cells), *(one for one in analysis.scorings if one.suffix == ESTIMATED_K)]
    rows, against = [], analysis.recipe.report.against
    for scoring in scorings:
        for cell, reference in scoring.references.items():
            hidden = cell.uses_hidden_labels or reference.uses_hidden_labels
            names = [*ACCURACIES, *[TASK_AWARE] * (cell.run.dataset.task == "ncd")]
            for metric in (name + scoring.suffix for name in names):
                row = settings[cell.run.cell] | {"metric": metric, "n": 0, "uses_hidden_labels": hidden}
                row["stale"] = cell.is_stale or reference.is_stale
                row |= {IMPORTED: True} if reference.run.imported_into else {}
                row["against"] = reference.run.regularizer_name if isinstance(against, str) else spelt(against)
                if test := scoring.difference(cell, metric):
                    row |= {"n": test.n, "delta": test.delta, "ci_low": test.low, "ci_high": test.high, "p": test.p}
                    row |= {"verdict": test.verdict, "detectable": test.detectable, "first_pairs": test.first_pairs}
                    row["p_holm"] = scoring.p_holm[cell] if metric == scoring.all else None
                    if more := settling_cell(analysis, cell, test):
                        row |= dict(zip(_SETTLING, (more.seeds, more.seconds), strict=True))
                rows.append(row)
    numbers = [name for name in _STATISTICS if name not in ("metric", "n", "verdict")]
    last = ["uses_hidden_labels", *_SETTLING, *["stale"] * analysis.recipe.report.stale]
    last += ["first_pairs"] * bool(analysis.recipe.seed_rule)
    return _frame(rows, [*keys, *_STATISTICS, "against", *last], [*numbers, "more_seconds"])


def _setting_columns(runs: list[Run]) -> tuple[list[str], dict[str, Settings]]:
    """The three names and every other setting that varies, and each cell's values of them."""
    settings = cell_settings(runs)
    for run in runs:
        settings[run.cell] |= component_names(run)
    cells = list(settings.values())
    left_out = set()
    for key, name in _IMPLIED_BY.items():
        if key not in varying(grouped(cells, itemgetter(name)).values()):
            left_out.add(key)
    keys = list(
        dict.fromkeys([*COMPONENTS, *(key for key in varying([cells], count_absent=True) if key not in left_out)])
    )
    return keys, {cell: {key: values.get(key) for key in keys} for cell, values in settings.items()}


def _frame(rows: list[dict[str, Any]], columns: list[str], numbers: list[str]) -> pd.DataFrame:
    """A whole-numbered setting stays whole where some runs do not have it."""
    frame = pd.DataFrame(rows, columns=columns)
    whole = [key for key in columns if {type(row.get(key)) for row in rows} == {int, type(None)}]
    return frame.astype(dict.fromkeys(whole, "Int64") | dict.fromkeys(numbers, float))
