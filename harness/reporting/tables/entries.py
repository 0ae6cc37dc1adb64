"""Means and differences as entries of a table."""

from collections.abc import Collection
from dataclasses import replace

from harness.reporting.cells import Cell, unfinished
from harness.reporting.statistics import BETTER, INCONCLUSIVE, WORSE, Difference, summarise
from harness.reporting.tables.model import Entry
from harness.reporting.wording import MISSING, rounded, signed
from harness.utils.text import count

ARROWS = {BETTER: "▲", WORSE: "▼", INCONCLUSIVE: ""}


def mean_entry(values: Collection[float], style: str = ".1f") -> Entry:
    summary = summarise(values)
    if summary is None:
        return Entry(MISSING)
    return Entry(
        rounded(summary.mean, style),
        "" if summary.sd is None else f"± {rounded(summary.sd, style.lstrip('+'))}",
    )


def leading_entry(cell: Cell, metric: str, marks: str, style: str = ".1f") -> Entry:
    """A cell's first entry in its row, which also accounts for the seeds that are missing."""
    values = cell.values(metric)
    gaps = [unfinished(cell.results), f"{cell.not_imported} not imported" * bool(cell.not_imported)]
    if unscored := len(cell.finished) - len(values):
        gaps.append(f"{unscored} not scored")
    if values and any(gaps):
        gaps.insert(0, count(len(values), "seed"))
    return replace(mean_entry(values.values(), style), marks=marks, detail=", ".join(filter(None, gaps)))


def delta_entry(difference: Difference | None, seeds: int, with_remark: bool = False) -> Entry:
    """Says how many pairs it has where that is fewer than `seeds`."""
    if difference is None:
        return Entry(MISSING)
    return Entry(
        signed(difference.delta),
        spread=f"(n={difference.n})" if 1 < difference.n < seeds else "",
        marks=ARROWS[difference.verdict],
        detail=interval(difference) or "one seed" * (with_remark or seeds > 1),
        remark=difference.verdict if with_remark and difference.n > 1 else "",
        verdict=difference.verdict,
    )


def interval(difference: Difference) -> str:
    if difference.low is None or difference.high is None:
        return ""
    return f"[{signed(difference.low)}, {signed(difference.high)}]"


def verdict_in_words(difference: Difference) -> str:
    if difference.n == 1:
        return "one seed: no interval"
    if difference.verdict == INCONCLUSIVE and difference.detectable:
        return f"inconclusive; could detect {signed(difference.detectable).removeprefix('+')}"
    return difference.verdict
