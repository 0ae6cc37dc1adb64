"""Average ranks over the data sets, which no one data set's scale can dominate."""

from statistics import fmean

from harness.reporting.analysis import Scoring
from harness.reporting.cells import Cell, Place
from harness.reporting.grouping import grouped
from harness.reporting.statistics import critical_rank_gap, ranks
from harness.reporting.tables import captions
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.wording import listed, rounded
from harness.utils.text import count

_LEAST_RIVALS, _LEAST_DATA_SETS = 3, 2
_CAPTION = "Rows are ranked on each data set by mean All accuracy over {}. 1 is the best, and ties share their ranks."


def ranks_table(name: str, scoring: Scoring) -> Table | None:
    """Each backbone and task is ranked apart, in a block of its own."""
    means = {cell: summary.mean for cell in scoring.cells if (summary := cell.summary(scoring.all))}
    contests = [(cells, _complete(cells)) for cells in grouped(means, _contest).values()]
    contests = [(cells, rivals) for cells, rivals in contests if len(rivals) >= _LEAST_RIVALS]
    ranked = [cell for _, rivals in contests for rival in rivals for cell in rival.values()]
    if not ranked:
        return None
    datasets = {cell.place["dataset"]: cell.describe(cell.where("dataset".__eq__)) for cell in ranked}
    blocks = [_block(rivals, list(datasets), means, scoring) for _, rivals in contests]
    gaps = (f"{critical_rank_gap(len(rivals), len(rivals[0])):.2f}" for _, rivals in contests)
    of_gaps = f"By Nemenyi's test at 5%, two average ranks differ if they are more than {', then '.join(gaps)} apart."
    left_out = [cell.title(without=["dataset"]) for cells, _ in contests for cell in cells if cell not in ranked]
    notes = [f"Left out, for want of a result on every data set: {listed(left_out)}."] * bool(left_out)
    seeds = captions.seed_count(scoring.cells)
    short = {cell: found for cell in ranked if (found := len(cell.values(scoring.all))) < seeds}
    notes += [f"Fewer seeds: {listed(f'{cell.title()} has {n}' for cell, n in short.items())}."] * bool(short)
    groups = [Group("", [*datasets.values(), "Average rank"])]
    caption = _CAPTION.format(count(seeds, "seed"))
    table = Table(name, f"Average ranks{scoring.qualifier}", caption, "Method", groups, blocks, notes)
    return captions.captioned(table, ranked, of_gaps)


def _contest(cell: Cell) -> Place:
    return tuple(pair for pair in cell.contest if pair[0] != "dataset")


def _complete(cells: list[Cell]) -> list[dict[str, Cell]]:
    """The rivals that have a result on every data set, each with its cell on each."""
    datasets = {cell.place["dataset"] for cell in cells}
    rivals = grouped(cells, lambda cell: cell.where("dataset".__ne__)).values()
    found = ({cell.place["dataset"]: cell for cell in own} for own in rivals)
    return [rival for rival in found if len(rival) == len(datasets) >= _LEAST_DATA_SETS]


def _block(rivals: list[dict[str, Cell]], datasets: list[str], means: dict[Cell, float], scoring: Scoring) -> list[Row]:
    rank: dict[Cell, float] = {}
    for dataset in rivals[0]:
        cells = [rival[dataset] for rival in rivals]
        rank |= zip(cells, ranks([means[cell] for cell in cells]), strict=True)
    averages = [fmean(rank[cell] for cell in rival.values()) for rival in rivals]
    rows = []
    for average, rival in sorted(zip(averages, rivals, strict=True), key=lambda pair: pair[0]):
        own = map(rival.get, datasets)
        entries = [Entry(f"{rank[cell]:g}", marks=scoring.marks(cell)) if cell else Entry() for cell in own]
        entries.append(Entry(rounded(average, ".2f"), bold=average == min(averages)))
        rows.append(Row(next(iter(rival.values())).title(without=["dataset"]), entries))
    return rows
