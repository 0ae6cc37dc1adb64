"""Every Δ with its interval, on one scale."""

from collections.abc import Iterator

from harness.reporting.analysis import Analysis, Scoring, hidden_label_mark
from harness.reporting.figures.model import Chart, Forest, Interval
from harness.reporting.figures.selection import caption
from harness.reporting.figures.styles import Styles
from harness.reporting.grouping import even_parts, grouped
from harness.reporting.statistics import INCONCLUSIVE
from harness.reporting.wording import BEST_OF_SWEEP

_MOST_ROWS = 16


def forests(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    for scoring in analysis.scorings:
        groups = _intervals(scoring, styles)
        tests = [one.difference for _, intervals in groups for one in intervals if one.difference]
        if not tests:
            continue
        ends = [0, *(end for test in tests for end in (test.low, test.delta, test.high) if end is not None)]
        x_label, x_range = f"Δ All{scoring.qualifier} (points)", (min(ends), max(ends))
        panels = [
            Forest(title, x_label, part, x_range)
            for title, intervals in groups
            for part in even_parts(intervals, _MOST_ROWS)
        ]
        best = scoring.best_of_sweeps & scoring.references.keys()
        text = caption(
            scoring.cells,
            f"Differences from {scoring.reference_title}, paired by seed, with 95% t intervals.",
            "A filled dot is better or worse, and a hollow one inconclusive. One seed gives no interval.",
            f"{BEST_OF_SWEEP} The best of its sweep, chosen on hidden labels." * bool(best),
        )
        yield Chart(analysis.file_name("forest", scoring), f"Every Δ{scoring.qualifier}", text, panels)


def _intervals(scoring: Scoring, styles: Styles) -> list[tuple[str, list[Interval]]]:
    groups = []
    if len(scoring.effects) < len(scoring.references):
        overall = [
            Interval(
                f"{effect.title} {hidden_label_mark(effect.cells)}",
                styles.of(effect.planned[0]),
                effect.on_all,
                effect.verdict != INCONCLUSIVE,
            )
            for effect in scoring.effects
        ]
        groups.append(("Averaged over all cells", overall))
    for dataset, cells in grouped(scoring.references, lambda cell: cell.place["dataset"]).items():
        intervals = []
        for cell in cells:
            test = scoring.difference(cell, scoring.all)
            label = f"{cell.title(without=['dataset'])} {scoring.marks(cell)}"
            intervals.append(Interval(label, styles.of(cell), test, bool(test and test.verdict != INCONCLUSIVE)))
        groups.append((dataset, intervals))
    return groups
