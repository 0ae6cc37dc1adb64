"""Tables of what is measured besides accuracy: K, the two stages, cost and geometry."""

import math
from collections.abc import Callable

from harness.published import PublishedK, PublishedOverhead, published_k, published_overhead, quoted_k_rows
from harness.recipe.schema import OWN_METRIC
from harness.reporting.analysis import Analysis, hidden_label_mark
from harness.reporting.cells import Cell
from harness.reporting.statistics import paired
from harness.reporting.tables import captions
from harness.reporting.tables.entries import leading_entry, mean_entry
from harness.reporting.tables.footnotes import Footnotes
from harness.reporting.tables.model import Entry, Group, Row, Table
from harness.reporting.tables.pivot import Line, Pivot, pivot
from harness.reporting.tables.quoted import published_row, quoted_block
from harness.reporting.wording import MISSING, listed


def k_table(analysis: Analysis) -> Table | None:
    cells = [cell for cell in analysis.main_cells if cell.run.evaluate.k != "known"]
    footnotes, layout, columns = Footnotes(), pivot(cells), ["K", "Error (%)", "True K"]

    def measured(cell: Cell) -> list[Entry]:
        true = listed(str(result.data["classes"]) for result in cell.results if "classes" in result.data)
        return [_first(cell, "k_estimated"), _mean(cell, "k_error"), Entry(true or MISSING)]

    def printed(figure: PublishedK) -> list[Entry]:
        return footnotes.entries(figure, figure.k_estimated, figure.error_percent, figure.k_true, style="g")

    blocks = _blocks(
        layout, measured, len(columns), lambda line: published_row(line, published_k, printed, len(columns))
    )
    blocks += filter(None, [quoted_block(layout, quoted_k_rows, printed, len(columns))])
    table = Table(
        "k-estimates", "Estimated number of classes", "", "Method", _groups(layout, columns), blocks, footnotes.notes
    )
    return _finished(table, cells, "The error is in percent of the true K.")


def stages_table(analysis: Analysis) -> Table | None:
    by_name = analysis.cell_of
    starts = {
        cell: by_name[start.cell] for cell in analysis.cells if (start := cell.run.start) and start.cell in by_name
    }
    layout = pivot(list(starts))

    def measured(cell: Cell) -> list[Entry]:
        costs = [_mean(stage, "seconds", ",.0f") for stage in (starts[cell], cell)]
        return [_mean(cell, "acc_all_start"), _first(cell, "acc_all"), *costs]

    columns = ["All at start", "All at end", "First stage (s)", "Second stage (s)"]
    blocks = _blocks(layout, measured, len(columns))
    table = Table("stages", "Methods with two stages", "", "Method", _groups(layout, columns), blocks)
    return _finished(table, list(starts), "Accuracy (%) with K known, and each stage's share of the time.")


def overhead_table(analysis: Analysis) -> Table | None:
    cells = [cell for cell in analysis.cells if cell.run.epochs and cell.run.train.profile]
    footnotes, layout = Footnotes(), pivot(cells)
    columns = ["Epoch (s)", "Peak memory (MB)", "Extra time (%)", "Regularizer's share (%)"]

    def measured(cell: Cell) -> list[Entry]:
        extra = Entry()
        if reference := analysis.references.get(cell):
            before = reference.values("epoch_seconds")
            gaps = paired(cell.values("epoch_seconds"), before)
            extra = mean_entry([100 * gap / before[seed] for seed, gap in gaps.items() if before[seed]], "+.1f")
        share = _mean(cell, "regularizer_share", ".2f") if cell.run.terms else Entry()
        return [_first(cell, "epoch_seconds", ".2f"), _mean(cell, "peak_memory_mb", ",.0f"), extra, share]

    def printed(figure: PublishedOverhead) -> list[Entry]:
        entries = footnotes.entries(figure, figure.epoch_seconds, figure.peak_memory_mb, style=",g")
        share = (
            [] if figure.svd_percent is None else [Entry(), Entry(f"{figure.svd_percent:g}", detail="of the backbone")]
        )
        return entries + share

    blocks = _blocks(
        layout, measured, len(columns), lambda line: published_row(line, published_overhead, printed, len(columns))
    )
    table = Table("overhead", "Overhead", "", "Method", _groups(layout, columns), blocks, footnotes.notes)
    devices = listed(filter(None, (result.environment.get("device") for cell in cells for result in cell.finished)))
    return _finished(
        table,
        cells,
        "Extra time is against the reference, paired by seed; the share is of one step.",
        f"Measured on {devices}." if devices else "",
        "Published costs are from the authors' own GPU." if footnotes.sources else "",
    )


def geometry_table(analysis: Analysis) -> Table | None:
    cells = analysis.main_cells if any(cell.values("vne") for cell in analysis.cells) else []
    layout, columns = pivot(cells), ["Entropy", "Log rank", "Frobenius"]

    def measured(cell: Cell) -> list[Entry]:
        log_rank = mean_entry([math.log(rank) for rank in cell.values("rank99").values() if rank > 0], ".2f")
        return [_first(cell, "vne", ".2f"), log_rank, _mean(cell, "frobenius", ".4f")]

    blocks = _blocks(layout, measured, len(columns))
    table = Table("geometry", "Geometry of the features", "", "Method", _groups(layout, columns), blocks)
    caption = (
        "Of the features' second-moment matrix: its von Neumann entropy, the log of the number of eigenvalues "
        "that reach 99% of their sum, and its squared Frobenius distance from isotropy."
    )
    return _finished(table, cells, caption)


def own_metrics_table(analysis: Analysis) -> Table | None:
    found = (name for cell in analysis.main_cells for result in cell.finished for name in result.metrics)
    names = list(dict.fromkeys(name for name in found if name.startswith(OWN_METRIC)))
    cells = analysis.main_cells if names else []
    layout, columns = pivot(cells), [name.removeprefix(OWN_METRIC) for name in names]

    def measured(cell: Cell) -> list[Entry]:
        return [_first(cell, names[0], ".4g"), *(_mean(cell, name, ".4g") for name in names[1:])]

    table = Table(
        "metrics", "Your own metrics", "", "Method", _groups(layout, columns), _blocks(layout, measured, len(names))
    )
    return _finished(table, cells, "They are computed on the unlabelled training images, after the last epoch.")


def measures_table(
    name: str, title: str, cells: list[Cell], columns: list[str], measured: Callable[[Cell], list[Entry]], text: str
) -> Table | None:
    layout = pivot(cells)
    table = Table(name, title, "", "Method", _groups(layout, columns), _blocks(layout, measured, len(columns)))
    return _finished(table, cells, text)


def _first(cell: Cell, metric: str, style: str = ".1f") -> Entry:
    return leading_entry(cell, metric, hidden_label_mark([cell]), style)


def _mean(cell: Cell, metric: str, style: str = ".1f") -> Entry:
    return mean_entry(cell.values(metric).values(), style)


def _groups(layout: Pivot, columns: list[str]) -> list[Group]:
    return [Group(title, columns) for title in layout.titles]


def _blocks(
    layout: Pivot,
    measured: Callable[[Cell], list[Entry]],
    width: int,
    under: Callable[[Line], list[Row]] = lambda _: [],
) -> list[list[Row]]:
    def rows(line: Line) -> list[Row]:
        entries = [entry for cell in line.cells for entry in (measured(cell) if cell else [Entry()] * width)]
        return [Row(line.label, entries), *under(line)]

    return [[row for line in block for row in rows(line)] for block in layout.blocks]


def _finished(table: Table, cells: list[Cell], *sentences: str) -> Table | None:
    return captions.captioned(table, cells, *sentences, captions.of_means(cells)) if cells else None
