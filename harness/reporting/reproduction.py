"""Whether our results agree with the published ones, given the spread of our seeds."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from harness.published import Published
from harness.published.departures import departures, published_but_for_savings
from harness.reporting.analysis import Scoring
from harness.reporting.cells import Cell
from harness.reporting.statistics import ALPHA, INCONCLUSIVE, Summary, summarise
from harness.reporting.tables.quoted import comparable_run

AGREES, HIGHER, LOWER, UNTESTED = "agrees", "higher", "lower", "untested"
# In points. Papers claim gains of this size, so a wider gap is no agreement, however much our seeds vary.
WIDEST_AGREEING_GAP = 1.5


@dataclass(frozen=True)
class Agreement:
    """The papers give no spread, so a published figure is taken for one more run of ours.

    It differs if it lies beyond `margin` from our mean: the 95% prediction interval, widened by the figure's rounding.
    """

    ours: Summary
    published: float
    margin: float | None

    @classmethod
    def of(cls, values: Collection[float], published: float, rounding: float) -> "Agreement | None":
        from scipy.special import stdtrit

        if (ours := summarise(values)) is None:
            return None
        if ours.sd is None:
            return cls(ours, published, None)
        spread = float(stdtrit(ours.n - 1, 1 - ALPHA / 2)) * ours.sd * math.sqrt(1 + 1 / ours.n)
        return cls(ours, published, spread + rounding)

    @property
    def gap(self) -> float:
        return self.ours.mean - self.published

    @property
    def verdict(self) -> str:
        if self.margin is None:
            return UNTESTED
        if abs(self.gap) > self.margin:
            return HIGHER if self.gap > 0 else LOWER
        return AGREES if abs(self.gap) <= WIDEST_AGREEING_GAP else INCONCLUSIVE


@dataclass(frozen=True, eq=False)
class Reproduction:
    """A cell beside its published figure. One that `is_delta` compares the cell's gain with the published gain."""

    cell: Cell
    figure: Published
    is_delta: bool
    agreements: dict[str, Agreement | None]
    departures: list[str]


def reproductions(scoring: Scoring, stated_departures: Collection[str] = ()) -> Iterator[Reproduction]:
    """`stated_departures` are those that only the recipe's author knows, such as a re-encoded copy of the images."""
    metrics = [f"acc_{part}{scoring.suffix}" for part in ("all", "old", "new")]
    figures = {
        cell: figure
        for cell in scoring.cells
        if cell.finished and comparable_run(cell)
        if (figure := published_but_for_savings(cell.run, bool(scoring.suffix)))
    }

    def printed(cell: Cell) -> dict[str, float]:
        values = zip(metrics, (figures[cell].all, figures[cell].old, figures[cell].new), strict=True)
        return {metric: value for metric, value in values if value is not None}

    for cell, figure in figures.items():
        theirs, rounding = printed(cell), 0.5 * 10**-figure.decimals
        differences = [*departures(cell.run, bool(scoring.suffix)), *stated_departures]
        scores = {metric: Agreement.of(cell.values(metric).values(), theirs[metric], rounding) for metric in theirs}
        yield Reproduction(cell, figure, False, scores, differences)
        if (reference := scoring.references.get(cell)) in figures:
            gains = {
                metric: Agreement.of(scoring.pairs(cell, metric).values(), theirs[metric] - before, 2 * rounding)
                for metric, before in printed(reference).items()
                if metric in theirs
            }
            yield Reproduction(cell, figure, True, gains, differences)
