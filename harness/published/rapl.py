"""The recipe of each row that the RAPL paper's supplement prints."""

from typing import Any

from harness.published.matching import has_settings_of
from harness.recipe import Run

Row = dict[str, str]
# What stands for a loss set's missing or replaced term.
_WITHOUT: dict[str, dict[str, Any]] = {"cra": {"cra_weight": 0}, "reg": {"reg_weight": 0}, "pcl": {"contrast": "vcl"}}


def variant_of(row: Row) -> dict[str, str]:
    return dict(pair.split("=") for pair in row.get("variant", "").split(";") if pair)


def is_row_of(row: Row, run: Run, method: str) -> bool:
    """Whether the run is `method` in the row's setting."""
    variant = variant_of(row)
    if (row["dataset"], variant["task"], method) != (run.reader.name, run.dataset.task, run.method.name):
        return False
    dataset: dict[str, Any] = {"name": row["dataset"], "task": variant["task"]}
    dataset |= {"known_classes": int(variant["old_classes"])} if "old_classes" in variant else {}
    settings: dict[str, Any] = {"name": method}
    for term in _WITHOUT.keys() - variant.get("losses", "cra+reg+pcl").split("+"):
        settings |= _WITHOUT[term]
    return has_settings_of(run, {"dataset": dataset, "method": settings})
