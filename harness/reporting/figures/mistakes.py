"""The kinds of error, and the clusters' sizes against the classes'."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np
from matplotlib.axes import Axes

from harness.metrics.agreement import ERRORS
from harness.recipe.report_settings import DEFAULT_FIGURES
from harness.reporting.analysis import Analysis, Scoring
from harness.reporting.cells import Cell
from harness.reporting.diagnosed import confusions
from harness.reporting.figures.labels import fitted
from harness.reporting.figures.lines import Series, lines_panel
from harness.reporting.figures.model import Chart, Panel, Style
from harness.reporting.figures.selection import caption, of_bands
from harness.reporting.figures.sharing import SharedPanel, shared_panels
from harness.reporting.figures.styles import Styles
from harness.store.diagnostics import Confusion

OF_ERRORS = (
    "Each is a percentage of all the scored images, so the four add up to 100 less All. “Old as new” is an image "
    "of an old class in a cluster that is matched to a new class, or to none."
)
_ERROR_STYLES = dict(zip(ERRORS, map(Style, ("#0072b2", "#56b4e9", "#e69f00", "#d55e00")), strict=True))
_OF_MORE = "report.figures=all adds a map of the features, the classes that gain and lose most, and attention maps."
_TRUE_SIZES = "True sizes", Style("#b08d57", (1, 1.2))


def confusion(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    scoring = analysis.scorings[0]
    cells = [cell for cell in scoring.cells if cell.values(next(iter(ERRORS)) + scoring.suffix)]
    if cells:
        groups, left_out = shared_panels(cells, scoring.contrast, styles, 1)
        text = caption(cells, f"Mean errors{scoring.qualifier} over the seeds.", OF_ERRORS, left_out)
        yield Chart("confusion", "Confusion between old and new", text, [_bars(group, scoring) for group in groups])


def _bars(group: SharedPanel, scoring: Scoring) -> Panel:
    means = np.array(
        [[np.mean([*cell.values(name + scoring.suffix).values()]) for name in ERRORS] for cell in group.lines]
    )

    def plot(axes: Axes) -> None:
        rows, starts, widest = np.arange(len(means)), means.cumsum(1) - means, max(means.sum(1).max(), 1)
        for widths, lefts, style in zip(means.T, starts.T, _ERROR_STYLES.values(), strict=True):
            axes.barh(rows, widths, 0.42, lefts, color=style.colour)
            for row in rows[widths > widest / 11]:
                # The page would swap plain white for its own background.
                shade = "#fefefe" if style.colour in ("#0072b2", "#d55e00") else "#000000"
                axes.text(
                    lefts[row] + widths[row] / 2,
                    row,
                    f"{widths[row]:.1f}",
                    color=shade,
                    size=7,
                    ha="center",
                    va="center_baseline",
                )
        for row, (label, _) in enumerate(group.lines.values()):
            axes.text(0, row - 0.29, fitted(label, 46), size=8)
        axes.set(
            xlabel="Errors (% of the scored images)", xlim=(0, widest * 1.02), ylim=(len(rows) - 0.6, -0.7), yticks=[]
        )

    legend = {ERRORS[name]: style for name, style in _ERROR_STYLES.items()}
    return Panel(group.title, plot, legend, height=42 + 24 * len(means))


def sizes(analysis: Analysis, styles: Styles) -> Iterator[Chart]:
    scoring = analysis.scorings[0]
    found = {cell: [*own.values()] for cell in scoring.cells if (own := confusions(cell, scoring))}
    if not found:
        return
    groups, left_out = shared_panels(list(found), scoring.contrast, styles, 2)
    panels = [_sizes_panel(group, found, is_new) for group in groups for is_new in (False, True)]
    panels = [panel for panel in panels if panel.has_data]
    is_default = analysis.recipe.report.figures == DEFAULT_FIGURES
    text = (
        f"The scored images in each cluster{scoring.qualifier}, largest first, beside those in each class. A cluster "
        "is old if it is matched to an old class. A fall to zero shows classes that were left without a cluster."
    )
    text = caption(list(found), text, of_bands(list(found)), left_out, _OF_MORE * is_default)
    yield Chart("sizes", "Cluster sizes against true sizes", text, panels, columns=2)


def _sizes_panel(group: SharedPanel, found: dict[Cell, list[Confusion]], is_new: bool) -> Panel:
    true = _by_rank(*_TRUE_SIZES, [_sizes(one, is_new, of_classes=True) for one in found[next(iter(group.lines))]])
    series = [
        _by_rank(label, style, [_sizes(one, is_new, of_classes=False) for one in found[cell]], len(true.x))
        for cell, (label, style) in group.lines.items()
    ]
    title = f"{group.title}: {'new' if is_new else 'old'} classes"
    return lines_panel(title, "Rank by size", "Images", [*series, true])


def _sizes(confusion: Confusion, is_new: bool, of_classes: bool) -> list[float]:
    truth, answers, images = np.array(confusion.counts).T
    groups = truth if of_classes else answers
    counted = np.bincount(groups, images * ((groups >= confusion.known_classes) == is_new))
    return sorted(counted[counted > 0].tolist(), reverse=True)


def _by_rank(label: str, style: Style, seeds: list[list[float]], at_least: int = 0) -> Series:
    """Sorting comes before averaging, since each seed leaves other classes empty."""
    table = np.array([*zip_longest([0.0] * at_least, *seeds, fillvalue=0.0)]).reshape(-1, len(seeds) + 1)[:, 1:]
    sds = table.std(1, ddof=1).tolist() if len(seeds) > 1 and len(table) else []
    return Series(label, style, range(1, len(table) + 1), table.mean(1).tolist(), sds)
