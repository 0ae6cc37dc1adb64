"""How strongly each regularizer of a cell acted."""

from dataclasses import dataclass
from statistics import fmean

from harness.metrics.gradient_share import MEAN_SHARE
from harness.recipe.runs import Term, logged_names
from harness.reporting.cells import Cell


@dataclass(frozen=True)
class Share:
    """`by_seed` has the mean over each run's epochs. `name` is the one that the term is logged under."""

    cell: Cell
    term: Term
    name: str
    by_seed: list[float]

    @property
    def mean(self) -> float:
        return fmean(self.by_seed)

    @property
    def qualifier(self) -> str:
        return f", its term {self.name}" * (len(self.cell.run.terms) > 1)

    @property
    def title(self) -> str:
        return self.cell.title() + self.qualifier


def shares_of(cell: Cell) -> list[Share]:
    pairs = zip(cell.run.terms, logged_names(cell.run.terms), strict=True)
    return [Share(cell, term, name, [*own.values()]) for term, name in pairs if (own := cell.values(MEAN_SHARE + name))]
