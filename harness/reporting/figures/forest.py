"""Every Δ with its interval, on one scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes

from harness.reporting.analysis import Analysis, Scoring, hidden_label_mark
from harness.reporting.figures.labels import fitted
from harness.reporting.figures.model import FAINT, INK, PAPER, Chart, Panel
from harness.reporting.figures.selection import caption
from harness.reporting.figures.styles import Styles
from harness.reporting.grouping import even_parts, grouped
from harness.reporting.statistics import INCONCLUSIVE, Difference
from harness.reporting.tables.captions import of_first_seeds, of_references
from harness.reporting.wording import BEST_OF_SWEEP

_MOST_ROWS = 16


@dataclass(frozen=True)
class _Interval:
    label: str
    colour: str
    difference: Difference | None
    conclusive: bool


def forests(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    for scoring in analysis.scorings:
        groups = _intervals(scoring, styles)
        tests = [one.difference for _, intervals in groups for one in intervals if one.difference]
        if not tests:
            continue
        ends = [0, *(end for test in tests for end in (test.low, test.delta, test.high) if end is not None)]
        x_label, x_range = f"Δ All{scoring.qualifier} (points)", (min(ends), max(ends))
        panels = [
            _panel(title, x_label, part, x_range)
            for title, intervals in groups
            for part in even_parts(intervals, _MOST_ROWS)
        ]
        best = scoring.best_of_sweeps & scoring.references.keys()
        text = caption(
            scoring.cells,
            f"Differences from {of_references(scoring)}, paired by seed, with 95% t intervals."
            + of_first_seeds(scoring),
            "A filled dot is better or worse, and a hollow one inconclusive. One seed gives no interval.",
            f"{BEST_OF_SWEEP} The best of its sweep, chosen on hidden labels." * bool(best),
        )
        yield Chart(analysis.file_name("forest", scoring), f"Every Δ{scoring.qualifier}", text, panels)


def _panel(title: str, x_label: str, intervals: Sequence[_Interval], x_range: tuple[float, float]) -> Panel:
    """Each label lies above its interval, so that the panel is as narrow as any other."""

    def plot(axes: Axes) -> None:
        axes.set(xlabel=x_label, yticks=[], ylim=(len(intervals) - 0.55, -0.65))
        axes.update_datalim([(end, 0) for end in x_range])
        axes.axvline(0, color=FAINT, linewidth=0.6)
        axes.plot([0] * len(intervals), range(len(intervals)), "|", color=INK, markersize=8, markeredgewidth=0.6)
        for row, one in enumerate(intervals):
            test = one.difference
            label = fitted(one.label + ("" if test else " (no finished pair)"), 56)
            axes.text(0, row - 0.25, label, size=7.5, transform=axes.get_yaxis_transform(), in_layout=False)
            if test and test.low is not None and test.high is not None:
                axes.plot([test.low, test.high], [row, row], color=one.colour)
            if test:
                fill = one.colour if one.conclusive else PAPER
                axes.plot(test.delta, row, "o", color=one.colour, markerfacecolor=fill)

    return Panel(title, plot, height=37 + 22 * len(intervals))


def _intervals(scoring: Scoring, styles: Styles) -> list[tuple[str, list[_Interval]]]:
    groups = []
    if len(scoring.effects) < len(scoring.references):
        overall = [
            _Interval(
                f"{effect.title} {hidden_label_mark(effect.cells)}",
                styles.of(effect.planned[0]).colour,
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
            conclusive = bool(test and test.verdict != INCONCLUSIVE)
            intervals.append(_Interval(label, styles.of(cell).colour, test, conclusive))
        groups.append((dataset, intervals))
    return groups
