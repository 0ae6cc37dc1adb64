"""How strongly each regularizer of a cell acted."""

from dataclasses import dataclass
from statistics import fmean

from harness.metrics.gradient_share import SHARE
from harness.recipe.runs import Term, logged_names
from harness.reporting.cells import Cell


@dataclass(frozen=True)
class Share:
    """`by_seed` has the mean over each run's epochs of what they logged as `metric`."""

    cell: Cell
    term: Term
    metric: str
    by_seed: list[float]

    @property
    def mean(self) -> float:
        return fmean(self.by_seed)

    @property
    def qualifier(self) -> str:
        return f", its term {self.metric.removeprefix(SHARE)}" * (len(self.cell.run.terms) > 1)

    @property
    def title(self) -> str:
        return self.cell.title() + self.qualifier


def shares_of(cell: Cell) -> list[Share]:
    metrics = (SHARE + name for name in logged_names(cell.run.terms))
    pairs = zip(cell.run.terms, metrics, strict=True)
    return [Share(cell, term, metric, [*found.values()]) for term, metric in pairs if (found := cell.values(metric))]
