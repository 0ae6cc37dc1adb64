"""Tables that help to explain a result: NMI and ARI, the kinds of error, and the regularizers' gradient shares."""

from collections.abc import Iterator
from dataclasses import replace

from harness.metrics.agreement import ERRORS
from harness.metrics.gradient_share import imbalance
from harness.reporting.analysis import Analysis, hidden_label_mark
from harness.reporting.cells import Cell
from harness.reporting.figures.mistakes import OF_ERRORS
from harness.reporting.shares import shares_of
from harness.reporting.tables.entries import leading_entry, mean_entry
from harness.reporting.tables.measures import measures_table
from harness.reporting.tables.model import Entry, Table

_OF_AGREEMENT = "Normalised mutual information and the adjusted Rand index (%) of the scored images"
_OF_SHARES = (
    "The length of each regularizer's weighted gradient at the features, in percent of that of the method's own, "
    "averaged over the epochs."
)


def diagnostic_tables(analysis: Analysis) -> Iterator[Table | None]:
    for scoring in analysis.scorings:
        for stem, title, columns, text in (
            ("nmi-ari", "NMI and ARI", {"nmi": "NMI", "ari": "ARI"}, f"{_OF_AGREEMENT}{scoring.qualifier}."),
            ("confusion", "Confusion between old and new", ERRORS, f"Errors{scoring.qualifier}. {OF_ERRORS}"),
        ):
            headings = {name + scoring.suffix: heading for name, heading in columns.items()}
            yield _of_metrics(
                analysis.file_name(stem, scoring), title + scoring.qualifier, scoring.cells, headings, text
            )
    yield _of_shares([cell for cell in analysis.cells if shares_of(cell)])


def _of_metrics(name: str, title: str, cells: list[Cell], headings: dict[str, str], text: str) -> Table | None:
    first, *others = headings

    def measured(cell: Cell) -> list[Entry]:
        rest = [mean_entry(cell.values(metric).values()) for metric in others]
        return [leading_entry(cell, first, hidden_label_mark([cell])), *rest]

    shown = cells if any(cell.values(first) for cell in cells) else []
    return measures_table(name, title, shown, [*headings.values()], measured, text)


def _of_shares(cells: list[Cell]) -> Table | None:
    most = max((len(shares_of(cell)) for cell in cells), default=1)

    def measured(cell: Cell) -> list[Entry]:
        entries = [
            replace(mean_entry([100 * seed for seed in share.by_seed], ",.2f"), detail=imbalance(share.mean))
            for share in shares_of(cell)
        ]
        return entries + [Entry()] * (most - len(entries))

    columns = ["Share (%)"] if most == 1 else [f"Term {place + 1} (%)" for place in range(most)]
    return measures_table("shares", "Gradient shares", cells, columns, measured, _OF_SHARES)
